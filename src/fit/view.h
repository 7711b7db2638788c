/* Stands between the caller's scan and a method, as dp_job describes. */
#pragma once

#include <deepprior.h>

typedef struct dp_scan_view {
    dp_scan source;
    int channels; /* that the method sees */
    float keep_noise;
    dp_image slice; /* as the source gave it */
    uint8_t *missing;
    int held; /* which slice that is, or -1 */
} dp_scan_view;

/* Fills `seen`, whose callbacks point to `view`. Close the view even after a failure. */
dp_status dp_scan_view_open(dp_scan_view *view, const dp_scan *source, double keep_noise,
                            dp_scan *seen, dp_error *error);

void dp_scan_view_close(dp_scan_view *view);
