/* Evaluates the model's maps at pixels, and draws noise from its fields. */
#include "noise/model.h"

#include "base/random.h"

#include <string.h>

/* Directions change slowly, so a square of side TILE shares one mix of them. */
enum { TILE = 8, WIDEST = DP_NOISE_MAX_WINDOW };

/* A position between two neighbouring patches' centres. */
typedef struct between {
    int first, second;
    float along;
} between;

static between locate(int pixel, int spacing, float step, int count) {
    float centre = (float)((DP_PATCH - 1) * spacing) / 2;
    float position = dp_clamp_position(((float)pixel - centre) / step, (float)(count - 1));
    int first = (int)position;
    return (between){first, dp_min(first + 1, count - 1), position - (float)first};
}

static between locate_row(const dp_noise *noise, int y) {
    return locate(y, noise->grid.spacing, noise->grid.row_step, noise->grid.rows);
}

static between locate_column(const dp_noise *noise, int x) {
    return locate(x, noise->grid.spacing, noise->grid.column_step, noise->grid.columns);
}

/* Of a map that holds `stride` values for each patch. */
static inline float sample(const dp_noise *noise, const float *map, int stride, between row,
                           between column) {
    const float *above = &map[row.first * noise->grid.columns * stride];
    const float *below = &map[row.second * noise->grid.columns * stride];
    int left = column.first * stride, right = column.second * stride;
    return dp_mix(dp_mix(above[left], above[right], column.along),
                  dp_mix(below[left], below[right], column.along), row.along);
}

float dp_noise_weight(const dp_noise *noise, int y, int x) {
    return sample(noise, noise->weights, 1, locate_row(noise, y), locate_column(noise, x));
}

/* Walks down a strip of a map. It interpolates along a row of patches only once, which leaves one
 * vector operation for each row of pixels. */
typedef struct strip {
    const float *map;
    int width, patch_row;
    between columns[WIDEST];
    float above[WIDEST], below[WIDEST];
} strip;

static void open_strip(const dp_noise *noise, int left, int width, strip *s) {
    *s = (strip){.map = noise->curve.per_unit > 0 ? noise->means : noise->levels,
                 .width = width,
                 .patch_row = -1};
    for (int x = 0; x < width; x++)
        s->columns[x] = locate_column(noise, left + x);
}

static void sample_strip(const dp_noise *noise, strip *s, int y, float *values) {
    between row = locate_row(noise, y);
    if (row.first != s->patch_row) {
        const float *above = &s->map[row.first * noise->grid.columns];
        const float *below = &s->map[row.second * noise->grid.columns];
        for (int x = 0; x < s->width; x++) {
            between column = s->columns[x];
            s->above[x] = dp_mix(above[column.first], above[column.second], column.along);
            s->below[x] = dp_mix(below[column.first], below[column.second], column.along);
        }
        s->patch_row = row.first;
    }
    for (int x = 0; x < s->width; x++)
        values[x] = dp_mix(s->above[x], s->below[x], row.along);
}

/* One channel's deviations in a row of the strip. `signal` is that row's, or NULL. */
static void row_levels(const dp_noise *noise, strip *s, int y, const float *signal, int channel,
                       float *levels) {
    sample_strip(noise, s, y, levels);
    if (noise->curve.per_unit > 0)
        for (int x = 0; x < s->width; x++)
            levels[x] = noise->levels[0] *
                        dp_curve_at(&noise->curve,
                                    signal ? signal[x * noise->channels + channel] : levels[x]);
}

void dp_noise_levels(const dp_noise *noise, dp_window window, const float *signal, float *levels) {
    bool by_channel = signal && noise->curve.per_unit > 0 && noise->channels == 3;
    for (int left = 0; left < window.width; left += WIDEST) {
        strip s;
        open_strip(noise, window.left + left, dp_min(window.width - left, WIDEST), &s);
        for (int y = 0; y < window.height; y++) {
            size_t start = (size_t)y * window.width + left;
            const float *row = signal ? &signal[start * noise->channels] : NULL;
            float *first = &levels[start], others[2][WIDEST];
            row_levels(noise, &s, window.top + y, row, 0, first);
            if (!by_channel)
                continue;
            row_levels(noise, &s, window.top + y, row, 1, others[0]);
            row_levels(noise, &s, window.top + y, row, 2, others[1]);
            for (int x = 0; x < s.width; x++) {
                double a = first[x], b = others[0][x], c = others[1][x];
                first[x] = (float)sqrt((a * a + b * b + c * c) / 3);
            }
        }
    }
}

typedef float tile_row[WIDEST / TILE][DP_DIRECTIONS];

static void sample_amplitudes(const dp_noise *noise, dp_window window, int y, tile_row amplitudes) {
    between row = locate_row(noise, window.top + y + TILE / 2);
    for (int x = 0; x < window.width; x += TILE) {
        between column = locate_column(noise, window.left + x + TILE / 2);
        for (int d = 0; d < DP_DIRECTIONS; d++)
            amplitudes[x / TILE][d] =
                sample(noise, &noise->amplitudes[d], DP_DIRECTIONS, row, column);
    }
}

/* One row of noise of variance 1, from a window into each field at a random place. */
static void mix_fields(const float *fields, const uint64_t *places, int y, int width,
                       tile_row amplitudes, float *values) {
    const float *rows[DP_DIRECTIONS];
    for (int d = 0; d < DP_DIRECTIONS; d++) {
        size_t row = (size_t)d * DP_FIELD + ((places[d] >> 32) + y) % DP_FIELD;
        rows[d] = &fields[row * DP_FIELD_STRIDE + places[d] % DP_FIELD];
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
    int channels = noise->channels, width = window.width;
    uint64_t places[3][DP_DIRECTIONS];
    for (int c = 0; c < channels; c++)
        for (int d = 0; d < DP_DIRECTIONS; d++)
            places[c][d] = dp_random(key, c * DP_DIRECTIONS + d);
    strip s;
    open_strip(noise, window.left, width, &s);
    tile_row amplitudes;
    for (int y = 0; y < window.height; y++) {
        if (y % TILE == 0)
            sample_amplitudes(noise, window, y, amplitudes);
        int start = y * width * channels;
        float independent[3][WIDEST], levels[WIDEST], mixed[WIDEST];
        for (int c = 0; c < channels; c++) {
            mix_fields(noise->kind.fields, places[c], y, width, amplitudes, independent[c]);
            row_levels(noise, &s, window.top + y, signal ? &signal[start] : NULL, c, levels);
            memset(mixed, 0, width * sizeof *mixed);
            for (int k = 0; k <= c; k++)
                dp_add_scaled(mixed, independent[k], noise->kind.mixing[c][k], width);
            for (int x = 0; x < width; x++)
                values[start + x * channels + c] = mixed[x] * levels[x];
        }
    }
}
