/* Parts of images as text for a page. */
#pragma once

#include <deepprior.h>

/* `height` x `width` pixels, each the mean of a square of side `bin`. */
typedef struct dp_region {
    int top, left, height, width, bin;
} dp_region;

/* The whole image, with neither side longer than `side`. */
dp_region dp_overview(int height, int width, int side);

void dp_extract(const dp_image *image, dp_region part, float *values);

/* Base64 of big-endian levels of 8 or 16 bits, filled up with zeros. The highest level stands for a
 * value that is not finite, and the one below it for `high`. Release the text with free. */
char *dp_encode_levels(const float *values, size_t count, int bits, double low, double high);
