/* A model of an image's noise, found from that image alone, and fresh noise like it.
 *
 * The deviation at a pixel is a smooth map, or a function of the clean signal there. The spectrum
 * is one for the image, with a share for each direction that varies from place to place.
 * A model's size does not grow with the image, and it keeps no pointer to the pixels. Functions
 * that take it as const allocate nothing unless they return a status, and are safe in any thread.
 */
#pragma once

#include <deepprior.h>

enum { DP_NOISE_BANDS = 6, DP_NOISE_MAX_WINDOW = 128 };

typedef struct dp_noise dp_noise;

typedef struct dp_noise_summary {
    float sigma;           /* the typical deviation on the object; 0 if there is no noise */
    float lowest, highest; /* where the noisy values were clipped; infinite if they were not */
    float bands[DP_NOISE_BANDS]; /* share of the variance in equal rings of frequency */
    bool coloured;               /* the spectrum is not flat */
    float channel_correlation;   /* the mean over pairs of channels; 0 for grey */
} dp_noise_summary;

/* A rectangle of pixels. It may reach outside the image, where the maps keep their edge values. */
typedef struct dp_window {
    int top, left, height, width;
} dp_window;

dp_status dp_noise_estimate(const dp_image *image, int threads, dp_noise **noise, dp_error *error);

/* White noise of a known deviation (before any clipping). Still finds the object and the clipping.
 */
dp_status dp_noise_white(const dp_image *image, double sigma, dp_noise **noise, dp_error *error);

/* The model for another slice of the same scan, at a fraction of the cost: it has its own maps, and
 * borrows the spectrum of `scan_noise`, which must outlive it. One thread. */
dp_status dp_noise_follow(const dp_noise *scan_noise, const dp_image *slice, dp_noise **noise,
                          dp_error *error);

/* Accepts NULL. */
void dp_noise_destroy(dp_noise *noise);

dp_noise_summary dp_noise_summarize(const dp_noise *noise);

/* How unlike two spectra are, from 0 to 1. Above DP_NOISE_UNLIKE they are different kinds. */
float dp_noise_distance(const dp_noise_summary *a, const dp_noise_summary *b);
#define DP_NOISE_UNLIKE 0.15F

/* Below, `signal` is the caller's best guess of the clean image in the window, with interleaved
 * channels, in the image's units: a first result, or the noisy image blurred a little. It may hold
 * NaN. If it is NULL, a coarse local mean stands in. */

/* The deviation before clipping at each pixel: one value, the root mean square over channels. */
void dp_noise_levels(const dp_noise *noise, dp_window window, const float *signal, float *levels);

/* Fresh noise for the window, in the image's units and orientation, with interleaved channels, of
 * mean zero and not clipped. A function of `key`. Sides are at most DP_NOISE_MAX_WINDOW. */
void dp_noise_draw(const dp_noise *noise, uint64_t key, dp_window window, const float *signal,
                   float *values);

/* How much a crop centred on this pixel is worth fitting: 1 on the object and in its cavities,
 * a little in the air around it, 0 where the image is constant or not finite. */
float dp_noise_weight(const dp_noise *noise, int y, int x);

/* The correlation, from 0 to 1, between the noise of `slice`, whose model this is, and that of a
 * neighbouring slice. Fine structure that they share raises it, so it errs high. */
dp_status dp_noise_slice_correlation(const dp_noise *noise, const dp_image *slice,
                                     const dp_image *neighbour, double *correlation,
                                     dp_error *error);
