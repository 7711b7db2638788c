/* What the parts of the TIFF format share. */
#pragma once

#include "io/format.h"

#include <tiffio.h>

typedef struct dp_tiff {
    TIFF *tiff;
    const char *path;
    char problem[160]; /* libtiff's first complaint, or empty */
    bool cut;          /* libtiff passed over missing data */
    bool measured;     /* from ImageJ or OME, where a palette only shows the values */
    int pages;         /* written so far */
} dp_tiff;

/* With a `descriptor` other than -1, uses that and leaves `path` alone. `file` must not move. */
dp_status dp_tiff_open(dp_tiff *file, const char *path, int descriptor, const char *mode,
                       dp_error *error);

typedef struct dp_tiff_page {
    dp_claim claim;    /* as read: a palette is expanded, odd depths are unpacked */
    int bits, samples; /* as stored */
    dp_type stored_type;
    uint16_t photometric, compression;
    bool planar, palette;
} dp_tiff_page;

/* A series' `state`, unless it is a folder's. */
typedef struct dp_tiff_stack {
    dp_list offsets; /* of each page's directory, as uint64_t */
    int64_t raw;     /* if not 0, all the planes lie here, under the first page's directory */
} dp_tiff_stack;

/* Makes a plane's page the current one of the input's open file. */
dp_status dp_tiff_select(const dp_series *series, int plane, dp_tiff **file, dp_tiff_page *page,
                         dp_error *error);
dp_status dp_tiff_describe(dp_tiff *file, dp_tiff_page *page, dp_error *error);
dp_status dp_tiff_read_page(dp_tiff *file, const dp_tiff_page *page, void *samples,
                            dp_error *error);

/* The current page's description; "" if it has none. */
const char *dp_tiff_description(TIFF *tiff);

/* What ImageJ, OME or tifffile say of a stack in its first page's description. */
typedef struct dp_tiff_axes {
    int rank, z;                /* rank 0: nothing */
    int64_t sizes[DP_MAX_AXES]; /* slowest first */
    double planes;
} dp_tiff_axes;

bool dp_is_imagej(const char *description);
bool dp_is_ome(const char *description);
dp_tiff_axes dp_tiff_find_axes(const char *description, const dp_tiff_page *page);
void dp_tiff_find_spacing(TIFF *tiff, double spacing[3]);

dp_status dp_tiff_check(dp_sink *sink, dp_error *error);
dp_status dp_tiff_begin(dp_sink *sink, int plane, dp_error *error);
dp_status dp_tiff_write(dp_sink *sink, int plane, void *samples, dp_error *error);
void dp_tiff_release(dp_sink *sink);
