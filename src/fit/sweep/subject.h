/* One image of a sweep, ready to be fitted. */
#pragma once

#include "fit/paper/units.h"

typedef struct dp_subject {
    dp_image noisy, truth; /* in the image's units; the truth's pixels may be NULL */
    dp_units units;
    double data_range;
} dp_subject;

/* Release the subject even after a failure. */
dp_status dp_subject_prepare(dp_subject *subject, const dp_sweep_image *source,
                             const dp_sweep_options *options, dp_error *error);

void dp_subject_release(dp_subject *subject);
