/* What the network works on: a slice or a part of one, with its noise. */
#pragma once

#include "noise/noise.h"

typedef struct dp_sheet {
    dp_window place; /* in the slice */
    int channels;
    bool stacked;           /* the channels are the slice and two neighbours, not colours */
    const float *planes[3]; /* NaN where there is no measurement; NULL for a missing neighbour */
    int pitch;              /* from one pixel to the next in a plane */
    const dp_noise *noise;  /* NULL for white noise of the deviation `sigma` */
    float sigma;            /* this slice's typical noise */
    float centre, scale;    /* the scan's typical value and noise */
} dp_sheet;

/* The channels that belong to the slice itself. */
static inline int dp_own_channels(const dp_sheet *sheet) {
    return sheet->stacked ? 1 : sheet->channels;
}

/* Makes the sheet read `pixels`, whose channels are interleaved. */
void dp_sheet_point_at(dp_sheet *sheet, const float *pixels);

/* Copies a window, in the slice's coordinates, with interleaved channels and NaN off the sheet. */
void dp_sheet_gather(const dp_sheet *sheet, dp_window window, float *pixels);
