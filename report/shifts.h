/* What denoising did to the mean, in each kind of tissue or band of values, over a whole volume. */
#pragma once

#include "report/record.h"

enum { DP_BANDS = 5 };

typedef struct dp_change {
    double count, before, change, squared_change; /* sums over values */
} dp_change;

typedef struct dp_band {
    char name[48];
    double low, high;
    dp_change sums;
} dp_band;

typedef struct dp_shifts {
    dp_band bands[DP_BANDS];
    dp_change all;
} dp_shifts;

/* Tissues if the values are in HU; else equal bands from `lowest` to `highest`. */
dp_shifts dp_shifts_start(bool hounsfield, double lowest, double highest);

/* Returns the slice's own sums. */
dp_change dp_shifts_add(dp_shifts *shifts, const dp_image *before, const float *after);

/* A list with a row for everything, and one for each band that is present. */
cJSON *dp_shifts_record(const dp_shifts *shifts);
