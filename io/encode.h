/* Between stored samples and physical values. */
#pragma once

#include "format.h"

/* One channel of up to DP_RUN pixels from `first` on, as physical values (alpha as stored).
 * Returns how many. */
size_t dp_load_run(const dp_series *series, int plane, const void *samples, size_t first,
                   int channel, double *values);

double dp_full_alpha(dp_type type, int bits);

typedef struct dp_encoder {
    dp_sink sink;
    bool windowed;
} dp_encoder;

/* Chooses how `format` is to hold the series, or says why it cannot. The sink comes with its
 * series, options and path. */
dp_status dp_plan_encoder(dp_encoder *encoder, const dp_format *format, dp_error *error);

/* Makes the sink's plane from the source's and from `pixels`, a slice of its dp_scan (NULL:
 * unchanged). Returns how many pixels were clamped. */
size_t dp_encode_plane(const dp_encoder *encoder, int plane, const void *source,
                       const float *pixels, void *target);
