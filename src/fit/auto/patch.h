/* Turns a square of pixels into the network's inputs, and says what its outputs mean:
 *
 *     clean = base + unit x output
 *
 * The inputs are in units of the noise and bounded, and what exceeds the bound goes round the
 * network in `base`. So contrast of any size neither costs precision nor upsets the fit. */
#pragma once

#include "fit/auto/sheet.h"

enum { DP_ORIENTATIONS = 8 };

typedef struct dp_patch {
    int side, channels;
    float *pixels; /* the caller fills these */
    float *base;
    float *units;    /* one for each pixel */
    float *features; /* DP_SMALL_FEATURES for each value; zeros where a pixel is NaN */
    float *scratch;  /* as large as `pixels`; the caller's between calls */
} dp_patch;

/* Returns false if memory ran out. Release with dp_free(patch->pixels). */
bool dp_patch_allocate(dp_patch *patch, int side, int channels);

/* `window` is where the pixels lie in the sheet's slice. */
void dp_patch_encode(dp_patch *patch, const dp_sheet *sheet, dp_window window);

/* Blurs the pixels into `base`, and returns that as the signal on which the noise depends. */
const float *dp_patch_signal(dp_patch *patch, const dp_sheet *sheet);

/* Pixel (y, x) of a square lies at start + y x down + x x right when the square is turned. */
typedef struct dp_turn {
    ptrdiff_t start, down, right;
} dp_turn;

/* One of the square's DP_ORIENTATIONS symmetries. */
dp_turn dp_turn_of(int side, int orientation);

/* Copies a square with `depth` values for each pixel, turning it. */
void dp_copy_turned(const float *from, int side, int depth, int orientation, float *to);
