/* Each node by its definition, in double. */
#pragma once

#include "graph/graph.h"

typedef struct dp_reference_tensor {
    dp_shape shape;
    double *values, *gradient;
} dp_reference_tensor;

typedef struct dp_reference_node {
    const dp_node *node;
    dp_reference_tensor inputs[2], output, weight, bias;
    uint64_t key;
} dp_reference_node;

/* Both add to what is there: forward to the output's values, backward to the gradients of the
 * inputs and the parameters. */
void dp_reference_run_node(const dp_reference_node *node, bool backward);
