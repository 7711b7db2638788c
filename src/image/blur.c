#include "image/blur.h"

#include "base/numbers.h"

#include <math.h>

static const float TAPS[5] = {1 / 16.F, 4 / 16.F, 6 / 16.F, 4 / 16.F, 1 / 16.F};

static void weigh_lines(const float *const lines[5], int count, float *restrict sum) {
    const float *a = lines[0], *b = lines[1], *c = lines[2], *d = lines[3], *e = lines[4];
    for (int i = 0; i < count; i++)
        sum[i] = TAPS[0] * a[i] + TAPS[1] * b[i] + TAPS[2] * c[i] + TAPS[3] * d[i] + TAPS[4] * e[i];
}

static float blur_beside_gap(const dp_image *image, const float *const lines[5], int index) {
    int x = index / image->channels, channel = index % image->channels;
    float sum = 0, weight = 0;
    for (int i = 0; i < 5; i++)
        for (int j = 0; j < 5; j++) {
            float value =
                lines[i][dp_clamp(x + j - 2, 0, image->width - 1) * image->channels + channel];
            if (!isnan(value)) {
                sum += TAPS[i] * TAPS[j] * value;
                weight += TAPS[i] * TAPS[j];
            }
        }
    return sum / weight;
}

void dp_blur(const dp_image *image, float *blurred, float *row) {
    int channels = image->channels, count = image->width * channels, edge = 2 * channels;
    for (int y = 0; y < image->height; y++) {
        const float *lines[5], *shifts[5];
        for (int i = 0; i < 5; i++) {
            lines[i] = image->pixels + (size_t)dp_clamp(y + i - 2, 0, image->height - 1) * count;
            shifts[i] = row + (size_t)i * channels;
        }
        weigh_lines(lines, count, row + edge);
        for (int i = 0; i < edge; i++) {
            row[edge - 1 - i] = row[edge - 1 - i + channels];
            row[edge + count + i] = row[edge + count + i - channels];
        }
        float *out = blurred + (size_t)y * count;
        weigh_lines(shifts, count, out);

        int spoilt = 0;
        for (int i = 0; i < count; i++)
            spoilt |= (isnan(out[i]) != 0) & (isnan(lines[2][i]) == 0);
        for (int i = 0; spoilt && i < count; i++)
            if (isnan(out[i]) && !isnan(lines[2][i]))
                out[i] = blur_beside_gap(image, lines, i);
    }
}
