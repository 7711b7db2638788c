/* An image's patches on a grid of bounded size, and the tools to pool what they say. */
#pragma once

#include "noise/patch.h"

typedef struct dp_grid {
    int rows, columns;
    int spacing;                 /* of the pixels that a patch samples */
    float row_step, column_step; /* in pixels; the first patch is at the image's corner */
} dp_grid;

static inline int dp_grid_count(dp_grid grid) { return grid.rows * grid.columns; }

/* What a patch reads once its spectrum is divided by the noise's. On noise alone the probe and the
 * gauge both read the variance. Clipping is allowed for throughout. */
typedef struct dp_reading {
    float probe, gauge;               /* in the rings where structure shows most, and least */
    float pooled_probe, pooled_gauge; /* with the eight neighbours */
    float directions[DP_DIRECTIONS];  /* of mean 1; only for coloured noise */
    float normality, slope_normality; /* as the patch's */
    float kept;                       /* share of the variance that clipping left */
    float trust;                      /* near 1 if it looks like noise alone; 0 if not usable */
} dp_reading;

enum { DP_MOST_PATCHES = 128 /* along a side */, DP_SURVEY_MAPS = 4 };

typedef struct dp_survey {
    const dp_image *image;
    dp_grid grid;
    int count, usable, blank;
    bool small; /* up to 128 x 128 samples: patches then overlap more */
    float unit; /* a typical step between pixels, so that powers are near 1 in any units */
    dp_analyser analyser;
    dp_patch *patches;
    dp_reading *readings;
    float *maps[DP_SURVEY_MAPS]; /* for callers' use; the functions below leave them alone */
    int *list;                   /* of patches, likewise */
    float *scratch;
} dp_survey;

static inline void dp_add_scaled(float *restrict sum, const float *restrict values, float scale,
                                 int count) {
    for (int i = 0; i < count; i++)
        sum[i] += scale * values[i];
}

/* NULL if memory is short. `image` must outlive it. */
dp_survey *dp_survey_create(const dp_image *image, int spacing, int threads);
void dp_survey_destroy(dp_survey *survey);

/* Loads a patch from `image`, which has the shape of the surveyed one. */
void dp_survey_load(const dp_survey *survey, const dp_image *image, int patch, dp_pixels *pixels);

/* Lists the usable patches among one and its eight neighbours, and returns how many. */
int dp_survey_neighbours(const dp_survey *survey, int patch, int neighbours[9]);

/* The weighted sum of the patches' spectra. */
void dp_survey_sum_power(const dp_survey *survey, const float *weights, float *power);

/* How many independent patches `count` overlapping ones are worth. */
float dp_survey_independent(const dp_survey *survey, float count);

/* The value of this rank, from 0. Reorders `values`, of which none is NaN. */
float dp_select_rank(float *values, int count, int rank);

/* The median power in each ring. */
void dp_median_rings(const dp_analyser *analyser, const float *power, float *rings);

/* The quantile of a map's values that are not NaN; NaN if there is none. */
float dp_survey_quantile(const dp_survey *survey, const float *map, float share);
float dp_survey_quantile_of(const dp_survey *survey, const float *values, int count, float share);

/* Fills and returns the first map: each usable patch's mean, and NaN for the others. */
float *dp_survey_means(const dp_survey *survey);

/* Blurs a map in place with a Gaussian of this deviation in patches; outside it is zero. */
void dp_survey_blur(const dp_survey *survey, float *map, float deviation);
