/* The autoencoder of Ulyanov et al. as Sapienza et al. run it, and their initializations. */
#pragma once

#include "graph/graph.h"

enum { DP_PAPER_WIDTH = 128, DP_PAPER_LEVELS = 5, DP_PAPER_CODE_CHANNELS = 3 };

typedef struct dp_paper_net {
    int height, width; /* multiples of 2^levels */
    int outputs;
    int channels, levels;
    float jitter; /* deviation of the fresh noise on the code */
} dp_paper_net;

void dp_build_paper_net(dp_graph *graph, dp_paper_net net);

/* The code's digits choose for convolution weights, convolution biases, norm weights and norm
 * biases: 1 PyTorch's default, 2 uniform in [-1, 1], 3 and 4 Gaussian with deviation 0.01 and
 * 0.001. */
void dp_initialize_by_code(const dp_graph *graph, int code, uint64_t key, float *parameters);
