/* The network of the method `auto`: a three-level U-Net with no normalization. */
#pragma once

#include "graph/graph.h"

enum {
    DP_SMALL_LEVELS = 3,
    DP_SMALL_MULTIPLE = 4, /* of the input's side */
    DP_SMALL_FEATURES = 2, /* inputs for each output: the detail and the local mean */
};

typedef struct dp_small_shape {
    int channels;
    int widths[DP_SMALL_LEVELS];
} dp_small_shape;

void dp_small_network(dp_graph *graph, const dp_small_shape *shape, int batch, int side);

void dp_small_initialize(const dp_graph *graph, uint64_t key, float *parameters);
