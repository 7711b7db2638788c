/* Applies the network to a sheet of any size, in tiles that overlap enough to leave no seam. */
#pragma once

#include "backend/engine.h"
#include "fit/auto/sheet.h"
#include "model/small.h"

typedef struct dp_tiler dp_tiler;

typedef struct dp_pass {
    const dp_sheet *sheet;
    int first_orientation, orientations;
    int channels;  /* how many of the sheet's to keep */
    float *result; /* as large as the sheet */

} dp_pass;

/* For sheets as large as the scan's slices, or smaller. */
dp_status dp_tiler_create(const dp_small_shape *shape, const dp_scan *scan,
                          const dp_options *options, dp_tiler **tiler, dp_error *error);

/* Accepts NULL. */
void dp_tiler_destroy(dp_tiler *tiler);

void dp_tiler_load(dp_tiler *tiler, const float *parameters);

/* One of its engines, for the record. */
const dp_engine *dp_tiler_engine(const dp_tiler *tiler);

int dp_tiler_count(const dp_tiler *tiler, const dp_sheet *sheet);

/* Does `count` tiles, from tile `first` on. */
void dp_tiler_run(dp_tiler *tiler, const dp_pass *pass, int first, int count);
