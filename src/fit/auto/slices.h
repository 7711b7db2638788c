/* Streams a scan's slices, each with its noise, holding a few at a time. */
#pragma once

#include "fit/auto/sheet.h"

enum { DP_MAX_KEPT = 32, DP_MAX_GAP = 3 };

typedef struct dp_held_slice {
    int index;
    dp_image image;
    const dp_noise *noise;
    dp_noise *owned; /* the same, unless it is kept for good */
} dp_held_slice;

typedef struct dp_slices {
    const dp_scan *scan;
    const dp_options *options;
    int reference;       /* the slice whose noise stands for the scan's */
    dp_noise *noise;     /* of that slice; NULL if the scan shows none */
    float centre, sigma; /* typical of that slice */
    int gap;             /* from a slice to the neighbours it is stacked with; 0: none */
    bool stacked;        /* sheets have planes for neighbours, even where there are none */
    dp_held_slice held[2 * DP_MAX_GAP + 1];
    dp_noise *kept[DP_MAX_KEPT];
    int kept_count;
} dp_slices;

/* Finds the scan's noise. Close it even after a failure. */
dp_status dp_slices_open(dp_slices *slices, const dp_scan *scan, const dp_options *options,
                         dp_error *error);

void dp_slices_close(dp_slices *slices);

/* Stacks each slice with the nearest neighbours whose noise is their own, if they show the same
 * structure. Sets `gap` and `stacked`. */
dp_status dp_slices_stack(dp_slices *slices, dp_error *error);

/* The sheet lasts until the next call. With `keep` (at most DP_MAX_KEPT times) its noise lasts
 * until the slices are closed. */
dp_status dp_slices_sheet(dp_slices *slices, int index, bool keep, dp_sheet *sheet,
                          dp_error *error);
