/* The noise's variance in a set of patches, read from the quietest of them. */
#pragma once

#include "noise/model.h"

typedef struct dp_group {
    float variance; /* in the survey's unit; 0 if the set is empty, or made of edges */
    float error;    /* the variance's relative standard error */
    float evidence; /* independent patches read */
    float tilt;     /* probe over gauge: 1 for noise alone */
    float mean;
} dp_group;

/* Of the patches whose means lie in [lowest, highest). Uses the survey's first map. */
dp_group dp_read_range(const dp_survey *survey, const dp_noise_kind *kind, float lowest,
                       float highest);

/* Of a rectangle of the grid. Uses the survey's first map. */
dp_group dp_read_area(const dp_survey *survey, const dp_noise_kind *kind, dp_window area);

static inline bool dp_group_is_readable(dp_group group) {
    return group.variance > 0 && group.evidence >= 3;
}

/* Texture raises the probe more than the gauge, so a tilt near 1 bounds its share of the reading.
 */
static inline bool dp_group_is_noise(dp_group group, float most_tilt) {
    return dp_group_is_readable(group) && group.tilt < most_tilt && group.tilt > 0.7F;
}

/* The relative standard error of one patch's gauge on noise alone. */
float dp_gauge_error(const dp_survey *survey, const dp_noise_kind *kind);
