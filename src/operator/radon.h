/* The projector's state, which filtered back-projection shares. */
#pragma once

#include "operator/lines.h"

typedef struct dp_view_angle {
    double radians, cos, sin;
} dp_view_angle;

typedef struct dp_radon {
    dp_operator op;
    dp_line_compute compute;
    double centre, spacing; /* the detector at the axis, and their distance there */
    double divergence;      /* one over the source's distance */
    int reach;              /* detectors to a pixel, at most */
    dp_lines rows, columns, views;
    dp_lines sums;     /* one a thread */
    float *lengths;    /* of each ray from one row or column to the next */
    const float *from; /* of the pass under way */
    float *to;
    dp_view_angle angles[];
} dp_radon;

/* From the pixels of a row, or of a column if `across`, to the detectors of a view. Its denominator
 * is the distance from the source along the central ray, over that of the axis. */
dp_line_map dp_map_to_detectors(const dp_radon *radon, int view, bool across, int line);

/* The tangent of the angle between a detector's ray and the central one. */
static inline double dp_ray_tangent(const dp_radon *radon, double detector) {
    return (detector - radon->centre) * radon->spacing * radon->divergence;
}

/* Filtered back-projection with the ramp filter; zero outside the circle that the detector spans.
 * Channels are interleaved. Data that are not finite are interpolated from their neighbours. */
dp_status dp_back_project_filtered(dp_radon *radon, const float *data, int channels, float *image,
                                   dp_error *error);
