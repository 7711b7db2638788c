/* Evaluates the model's maps at pixels, and draws noise from its fields. */
#include "noise/model.h"

#include "base/random.h"

#include <string.h>

/* Directions change slowly, so a square of this side shares one mix of them. */
enum { TILE = 8 };

/* A position between two neighbouring patches' centres. */
typedef struct between {
    int first, second;
    float along;
} between;

static float clamp(float x, float highest) { return x > 0 ? (x < highest ? x : highest) : 0; }

static between locate(int pixel, int spacing, float step, int count) {
    float centre = (float)((DP_PATCH - 1) * spacing) / 2;
    float position = clamp(((float)pixel - centre) / step, (float)(count - 1));
    int first = (int)position;
    return (between){first, dp_min(first + 1, count - 1), position - (float)first};
}

static between locate_row(const dp_noise *noise, int y) {
    return locate(y, noise->grid.spacing, noise->grid.row_step, noise->grid.rows);
}

static between locate_column(const dp_noise *noise, int x) {
    return locate(x, noise->grid.spacing, noise->grid.column_step, noise->grid.columns);
}

static inline float mix(float a, float b, float along) { return a + along * (b - a); }

static inline float sample(const dp_noise *noise, const float *map, int stride, between row,
                           between column) {
    const float *above = &map[row.first * noise->grid.columns * stride];
    const float *below = &map[row.second * noise->grid.columns * stride];
    int left = column.first * stride, right = column.second * stride;
    return mix(mix(above[left], above[right], column.along),
               mix(below[left], below[right], column.along), row.along);
}

float dp_curve_at(const dp_curve *curve, float signal) {
    if (curve->per_unit == 0)
        return 1;
    float position = clamp((signal - curve->first) * curve->per_unit, DP_CURVE_POINTS - 1);
    int point = dp_min((int)position, DP_CURVE_POINTS - 2);
    return mix(curve->factors[point], curve->factors[point + 1], position - (float)point);
}

/* One channel's deviation before mixing. `signal` may be NULL. */
static inline float level_at(const dp_noise *noise, between row, between column,
                             const float *signal, size_t index) {
    float level = sample(noise, noise->levels, 1, row, column);
    if (noise->curve.per_unit == 0)
        return level;
    float value = signal ? signal[index] : sample(noise, noise->means, 1, row, column);
    return level * dp_curve_at(&noise->curve, value);
}

void dp_noise_levels(const dp_noise *noise, dp_window window, const float *signal, float *levels) {
    int channels = signal && noise->curve.per_unit > 0 ? noise->channels : 1;
    size_t pixel = 0;
    for (int y = 0; y < window.height; y++) {
        between row = locate_row(noise, window.top + y);
        for (int x = 0; x < window.width; x++, pixel++) {
            between column = locate_column(noise, window.left + x);
            float level = level_at(noise, row, column, signal, pixel * channels);
            for (int c = 1; c < channels; c++)
                level = hypotf(level, level_at(noise, row, column, signal, pixel * channels + c));
            levels[pixel] = channels > 1 ? level / sqrtf((float)channels) : level;
        }
    }
}

float dp_noise_weight(const dp_noise *noise, int y, int x) {
    between row = locate_row(noise, y), column = locate_column(noise, x);
    return sample(noise, noise->weights, 1, row, column);
}

typedef float tile_row[DP_NOISE_MAX_WINDOW / TILE][DP_DIRECTIONS];

static void sample_amplitudes(const dp_noise *noise, dp_window window, int y, tile_row amplitudes) {
    between row = locate_row(noise, window.top + y + TILE / 2);
    for (int x = 0; x < window.width; x += TILE) {
        between column = locate_column(noise, window.left + x + TILE / 2);
        for (int d = 0; d < DP_DIRECTIONS; d++)
            amplitudes[x / TILE][d] =
                sample(noise, &noise->amplitudes[d], DP_DIRECTIONS, row, column);
    }
}

/* One row of noise of variance 1, from a window into each field at a place that `key` picks. */
static void mix_fields(const float *fields, uint64_t key, int y, int width, tile_row amplitudes,
                       float *values) {
    const float *rows[DP_DIRECTIONS];
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        uint64_t place = dp_random(key, d);
        size_t row = (size_t)d * DP_FIELD + ((place >> 32) + y) % DP_FIELD;
        rows[d] = &fields[row * DP_FIELD_STRIDE + place % DP_FIELD];
    }
    for (int x = 0; x < width; x += TILE) {
        float sums[TILE] = {0};
        for (int d = 0; d < DP_DIRECTIONS; d++) {
#pragma omp simd
            for (int k = 0; k < TILE; k++)
                sums[k] += amplitudes[x / TILE][d] * rows[d][x + k];
        }
        memcpy(&values[x], sums, sizeof sums);
    }
}

void dp_noise_draw(const dp_noise *noise, uint64_t key, dp_window window, const float *signal,
                   float *values) {
    int channels = noise->channels;
    between columns[DP_NOISE_MAX_WINDOW];
    for (int x = 0; x < window.width; x++)
        columns[x] = locate_column(noise, window.left + x);
    tile_row amplitudes;
    for (int y = 0; y < window.height; y++) {
        if (y % TILE == 0)
            sample_amplitudes(noise, window, y, amplitudes);
        between row = locate_row(noise, window.top + y);
        float independent[3][DP_NOISE_MAX_WINDOW];
        for (int c = 0; c < channels; c++) {
            mix_fields(noise->kind.fields, dp_random(key, c), y, window.width, amplitudes,
                       independent[c]);
            for (int x = 0; x < window.width; x++) {
                size_t i = ((size_t)y * window.width + x) * channels + c;
                float value = 0;
                for (int k = 0; k <= c; k++)
                    value += noise->kind.mixing[c][k] * independent[k][x];
                values[i] = value * level_at(noise, row, columns[x], signal, i);
            }
        }
    }
}
