/* Blurred images and sinograms are smooth, so their high differences are nearly all noise. The
 * estimator for images will not do: it needs flat patches, and sparse views are unlike each other.
 */
#include "fit/inverse/noise.h"

#include <math.h>
#include <stdlib.h>

enum { TAPS = 5 };

static const float DIFFERENCE[TAPS] = {1, -4, 6, -4, 1};
static const double DIFFERENCE_SQUARES = 70, MEDIAN_OF_NORMAL = 0.6745;

static int by_value(const void *a, const void *b) {
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

/* NaN where the data are missing, or constant, as padding and clipped values are. */
static float difference_at(const float *corner, size_t width, int rows) {
    float sum = 0;
    bool varies = false;
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < TAPS; x++) {
            float change = corner[y * width + x] - corner[0];
            sum += (rows > 1 ? DIFFERENCE[y] : 1) * DIFFERENCE[x] * change;
            varies |= change != 0;
        }
    return varies ? fabsf(sum) : NAN;
}

double dp_read_data_noise(const dp_operator *op, const float *data, int planes, float *scratch) {
    if (op->kind == DP_OPERATOR_MASK || op->kind == DP_OPERATOR_DOWNSAMPLE)
        return 0;
    int rows = op->kind == DP_OPERATOR_BLUR && op->data_height >= TAPS ? TAPS : 1;
    size_t count = 0, width = op->data_width;
    for (int plane = 0; plane < planes; plane++, data += op->data_height * width)
        for (int y = 0; y + rows <= op->data_height; y++)
            for (size_t x = 0; x + TAPS <= width; x++) {
                scratch[count] = difference_at(data + y * width + x, width, rows);
                count += !isnan(scratch[count]);
            }
    if (!count)
        return 0;
    qsort(scratch, count, sizeof *scratch, by_value);
    double gain = rows > 1 ? DIFFERENCE_SQUARES : sqrt(DIFFERENCE_SQUARES);
    return scratch[count / 2] / gain / MEDIAN_OF_NORMAL;
}
