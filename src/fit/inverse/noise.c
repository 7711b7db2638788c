/* Blurred images and sinograms are smooth, so their high differences are nearly all noise. The
 * estimator for images will not do: it needs flat patches, and sparse views are unlike each other.
 */
#include "fit/inverse/noise.h"

#include "base/random.h"
#include "noise/fft.h"
#include "operator/operator.h"

#include <math.h>
#include <stdlib.h>

enum { TAPS = 5, PATCH = 32, BINS = PATCH * PATCH, MOST_ACROSS = 24, ENOUGH_PATCHES = 48 };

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

static double read_white(const dp_operator *op, const float *data, int planes, float *scratch) {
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

typedef struct spectrum {
    double power[BINS]; /* sums; each patch of white noise adds its variance */
    int patches;
} spectrum;

static void add_patch(spectrum *sums, const dp_fft *fft, const float *corner, size_t width) {
    float re[BINS], im[BINS] = {0}, turned_re[BINS], turned_im[BINS], taper[PATCH], mean = 0;
    for (int i = 0; i < BINS; i++)
        mean += (re[i] = corner[i / PATCH * width + i % PATCH]) / BINS;
    if (isnan(mean))
        return;
    for (int i = 0; i < PATCH; i++) /* Hann's, with squares that add up to 1 */
        taper[i] = (float)(pow(sin(DP_PI * (i + 0.5) / PATCH), 2) / sqrt(0.375 * PATCH));
    for (int i = 0; i < BINS; i++)
        re[i] = (re[i] - mean) * taper[i / PATCH] * taper[i % PATCH];
    dp_fft_columns(fft, re, im, PATCH, PATCH);
    for (int i = 0; i < BINS; i++) {
        turned_re[i] = re[i % PATCH * PATCH + i / PATCH];
        turned_im[i] = im[i % PATCH * PATCH + i / PATCH];
    }
    dp_fft_columns(fft, turned_re, turned_im, PATCH, PATCH);
    for (int i = 0; i < BINS; i++)
        sums->power[i] += turned_re[i] * turned_re[i] + turned_im[i] * turned_im[i];
    sums->patches++;
}

static void add_plane(spectrum *sums, const dp_operator *op, const float *plane) {
    dp_fft fft;
    dp_fft_init(&fft);
    int down = dp_max(PATCH / 2, op->data_height / MOST_ACROSS);
    int across = dp_max(PATCH / 2, op->data_width / MOST_ACROSS);
    for (int y = 0; y + PATCH <= op->data_height; y += down)
        for (int x = 0; x + PATCH <= op->data_width; x += across)
            add_patch(sums, &fft, plane + (size_t)y * op->data_width + x, op->data_width);
}

typedef struct band {
    double power, gain;
} band;

/* Over the frequencies whose power the blur scales by `least_gain` to ten times that; NaN if there
 * are none. */
static band mean_band(const spectrum *data, const spectrum *gain, double least_gain) {
    band sum = {0, 0};
    double count = 0;
    for (int i = 1; i < BINS; i++) {
        double own = gain->power[i] / gain->patches;
        if (own > least_gain && own <= 10 * least_gain)
            sum.power += data->power[i] / data->patches, sum.gain += own, count++;
    }
    return (band){sum.power / count, sum.gain / count};
}

/* The noise of a CT slice or a JPEG is smooth too, and differences miss it. What matters is its
 * level at the frequencies that the blur has all but removed, which are amplified most. */
static double read_where_blurred_away(const dp_solver *s) {
    const dp_operator *op = s->op;
    spectrum data = {0}, gain = {0};
    for (int c = 0; c < s->channels; c++)
        add_plane(&data, op, s->data + c * dp_operator_measurements(op));
    for (int draw = 0; data.patches && gain.patches < ENOUGH_PATCHES; draw++) {
        dp_fill_normal(s->pull, dp_operator_pixels(op), dp_random(0, draw), 0);
        op->forward(op->context, s->pull, s->measured);
        add_plane(&gain, op, s->measured);
    }
    band faint = mean_band(&data, &gain, 1e-3), strong = mean_band(&data, &gain, 1e-2);
    /* The image itself has no more power in the fainter band than in the other. */
    double leak = faint.gain / strong.gain;
    return sqrt(fmax((faint.power - leak * strong.power) / (1 - leak), 0));
}

double dp_read_data_noise(const dp_solver *s) {
    if (s->op->kind == DP_OPERATOR_MASK || s->op->kind == DP_OPERATOR_DOWNSAMPLE)
        return 0;
    double white = read_white(s->op, s->data, s->channels, s->data_dual);
    return s->op->kind == DP_OPERATOR_BLUR ? fmax(white, read_where_blurred_away(s)) : white;
}
