#include "fit/auto/patch.h"

#include "base/memory.h"
#include "image/blur.h"
#include "model/small.h"

#include <math.h>
#include <string.h>

/* The bounds are in deviations of the noise. */
static const float DETAIL_BOUND = 12;
static const float MEAN_BOUND = 40;
static const float MEAN_GAIN = 0.2F;

bool dp_patch_allocate(dp_patch *patch, int side, int channels) {
    size_t values = (size_t)side * side * channels;
    *patch = (dp_patch){side, channels, .pixels = dp_alloc(values, 6 * sizeof(float))};
    if (!patch->pixels)
        return false;
    patch->base = patch->pixels + values;
    patch->scratch = patch->base + values;
    patch->units = patch->scratch + values;
    patch->features = patch->units + values;
    return true;
}

/* Close to x while that is small, and never beyond the bound. NaN gives 0. */
static inline float squash(float x, float bound) {
    float huge = 1000 * bound;
    x = x > huge ? huge : x;
    x = x < -huge ? -huge : x;
    x = isnan(x) ? 0 : x;
    return bound * x / sqrtf(bound * bound + x * x);
}

const float *dp_patch_signal(dp_patch *patch, const dp_sheet *sheet) {
    dp_image image = {patch->side, patch->side, patch->channels, patch->pixels};
    dp_blur(&image, patch->base, patch->features);
    if (!sheet->stacked)
        return patch->base;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)patch->side * patch->side; i++)
        patch->features[i] = patch->base[3 * i];
    return patch->features;
}

static inline void encode_values(const dp_patch *patch, const dp_sheet *sheet, int channels) {
    const float *restrict pixels = patch->pixels, *restrict units = patch->units;
    float *restrict base = patch->base, *restrict features = patch->features;
    float centre = sheet->centre, mean_scale = 1 / sheet->scale;

    ptrdiff_t count = (ptrdiff_t)patch->side * patch->side;
#pragma omp simd
    for (ptrdiff_t p = 0; p < count; p++)
        for (ptrdiff_t i = p * channels; i < (p + 1) * channels; i++) {
            float detail = squash((pixels[i] - base[i]) / units[p], DETAIL_BOUND);
            features[DP_SMALL_FEATURES * i] = detail;
            features[DP_SMALL_FEATURES * i + 1] =
                MEAN_GAIN * squash((base[i] - centre) * mean_scale, MEAN_BOUND);
            base[i] = pixels[i] - units[p] * detail;
        }
}

void dp_patch_encode(dp_patch *patch, const dp_sheet *sheet, dp_window window) {
    const float *signal = dp_patch_signal(patch, sheet);
    if (sheet->noise)
        dp_noise_levels(sheet->noise, window, signal, patch->units);
    /* Halfway from the typical level to the local one, so that the network learns to read the level
     * for itself, and copes where the map is wrong. */
    float sigma = sheet->sigma, least = 0.01F * sigma;
    for (int i = 0; i < patch->side * patch->side; i++) {
        float level = patch->units[i] > least ? patch->units[i] : least;
        patch->units[i] = sheet->noise ? sigma * sqrtf(level / sigma) : sigma;
    }
    if (patch->channels == 1)
        encode_values(patch, sheet, 1);
    else
        encode_values(patch, sheet, 3);
}

dp_turn dp_turn_of(int side, int orientation) {
    dp_turn turn = {0, side, 1};
    if (orientation & 4)
        turn = (dp_turn){0, 1, side};
    if (orientation & 1) {
        turn.start += (side - 1) * turn.right;
        turn.right = -turn.right;
    }
    if (orientation & 2) {
        turn.start += (side - 1) * turn.down;
        turn.down = -turn.down;
    }
    return turn;
}

static inline void copy_turned(const float *from, int side, int depth, dp_turn turn, float *to) {
    for (int y = 0; y < side; y++)
        for (int x = 0; x < side; x++, from += depth)
            memcpy(to + (turn.start + y * turn.down + x * turn.right) * depth, from,
                   depth * sizeof *to);
}

void dp_copy_turned(const float *from, int side, int depth, int orientation, float *to) {
    dp_turn turn = dp_turn_of(side, orientation);
    /* A constant depth spares grey images a call to memcpy for each pixel. */
    if (depth == 1)
        copy_turned(from, side, 1, turn, to);
    else if (depth == 2)
        copy_turned(from, side, 2, turn, to);
    else
        copy_turned(from, side, depth, turn, to);
}
