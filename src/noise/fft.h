/* A Fourier transform of many columns at once, which vectorises across them. It is inline so that
 * each caller's sizes are constants. */
#pragma once

#include "base/numbers.h"

#include <math.h>

enum { DP_FFT_MAX = 128 };

typedef struct dp_fft {
    float cos[DP_FFT_MAX / 2], sin[DP_FFT_MAX / 2];
} dp_fft;

static inline void dp_fft_init(dp_fft *fft) {
    for (int i = 0; i < DP_FFT_MAX / 2; i++) {
        fft->cos[i] = (float)cos(2 * DP_PI * i / DP_FFT_MAX);
        fft->sin[i] = (float)-sin(2 * DP_PI * i / DP_FFT_MAX);
    }
}

/* The row where dp_fft_columns leaves a frequency; also the frequency that it leaves in a row. */
static inline int dp_fft_row(int frequency, int size) {
    int row = 0;
    for (int bit = 1; bit < size; bit *= 2)
        row = 2 * row + ((frequency & bit) != 0);
    return row;
}

/* From -size / 2 up to size / 2, exclusive. */
static inline int dp_fft_signed(int frequency, int size) {
    return frequency < size / 2 ? frequency : frequency - size;
}

/* In place, on `size` rows of `width` values; `size` is a power of 2. */
__attribute__((always_inline)) static inline void
dp_fft_columns(const dp_fft *fft, float *restrict re, float *restrict im, int size, int width) {
    for (int half = size / 2, turn = DP_FFT_MAX / size; half > 0; half /= 2, turn *= 2)
        for (int k = 0; k < half; k++) {
            float c = fft->cos[k * turn], s = fft->sin[k * turn];
            for (int row = k; row < size; row += 2 * half) {
                int a = row * width, b = (row + half) * width;
#pragma omp simd
                for (int x = 0; x < width; x++) {
                    float dr = re[a + x] - re[b + x], di = im[a + x] - im[b + x];
                    re[a + x] += re[b + x];
                    im[a + x] += im[b + x];
                    re[b + x] = dr * c - di * s;
                    im[b + x] = dr * s + di * c;
                }
            }
        }
}
