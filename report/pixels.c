#include "report/pixels.h"

#include "base/numbers.h"

#include <math.h>
#include <stdlib.h>

dp_region dp_overview(int height, int width, int side) {
    int bin = dp_ceil_div(dp_max(height, width), side);
    return (dp_region){0, 0, dp_ceil_div(height, bin), dp_ceil_div(width, bin), bin};
}

static float bin_mean(const dp_image *image, int channel, int top, int left, int bin) {
    double sum = 0, count = 0;
    for (int y = top; y < dp_min(top + bin, image->height); y++)
        for (int x = left; x < dp_min(left + bin, image->width); x++, count++)
            sum += image->pixels[((size_t)y * image->width + x) * image->channels + channel];
    return (float)(sum / count);
}

void dp_extract(const dp_image *image, dp_region part, float *values) {
    for (int y = 0; y < part.height; y++)
        for (int x = 0; x < part.width; x++)
            for (int c = 0; c < image->channels; c++)
                *values++ =
                    bin_mean(image, c, part.top + y * part.bin, part.left + x * part.bin, part.bin);
}

static unsigned level_of(float value, unsigned missing, double low, double high) {
    if (!isfinite(value))
        return missing;
    double level = high > low ? (value - low) / (high - low) * (missing - 1) : 0;
    return (unsigned)fmin(fmax(level + 0.5, 0), missing - 1);
}

/* 48 bits make eight digits. */
char *dp_encode_levels(const float *values, size_t count, int bits, double low, double high) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t group = 48 / bits;
    char *text = calloc((count + group - 1) / group * 8 + 1, 1), *digit = text;
    for (size_t i = 0; text && i < count; i += group) {
        uint64_t word = 0;
        for (size_t j = i; j < i + group; j++)
            word =
                word << bits | (j < count ? level_of(values[j], (1U << bits) - 1, low, high) : 0);
        for (int shift = 42; shift >= 0; shift -= 6)
            *digit++ = DIGITS[word >> shift & 63];
    }
    return text;
}
