/* Vectors in patient space. */
#pragma once

#include "io.h"

#include <math.h>

static inline double dp_dot(const double a[3], const double b[3]) {
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

static inline double dp_length(const double a[3]) { return sqrt(dp_dot(a, a)); }

/* The unit vector at right angles to both; zero if there is none. */
static inline void dp_normal(const double a[3], const double b[3], double normal[3]) {
    for (int i = 0; i < 3; i++)
        normal[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
    double length = dp_length(normal);
    for (int i = 0; i < 3; i++)
        normal[i] = length > 0 ? normal[i] / length : 0;
}

/* Sets what follows from a placed geometry's steps. */
void dp_measure_geometry(dp_geometry *geometry);
