/* Follows the image x that minimises
 *
 *     |A x - y|^2 / (2 slack)  +  |x - prior|^2 / 2  +  smoothing TV(x)
 *
 * while the prior and the weights drift, by Chambolle and Pock's primal-dual iteration.
 * Images are one plane after another, of the operator's shape. */
#pragma once

#include <deepprior.h>

typedef struct dp_solver_weights {
    float slack, smoothing;
    float pace; /* how far an iteration moves x towards the prior */
} dp_solver_weights;

typedef struct dp_solver {
    const dp_operator *op;
    int channels, threads;
    float *data; /* y: the caller's to fill before dp_solver_start; NaN takes no part */
    float *image, *prior;
    float lowest, highest; /* bounds on x */
    size_t measured_count; /* of the data that take part */
    double squared_misfit; /* the sum over A x - y, as of the last iteration */
    double variation;      /* the mean length of x's gradient, likewise */

    double squared_norm; /* of A */
    dp_solver_weights weights;
    float *ahead, *pull;
    float *right_flow, *down_flow; /* TV's dual */
    float *flat_data, *measured, *data_dual;
    float *row_sums, *lengths;
} dp_solver;

/* Close it whatever this returns. */
dp_status dp_solver_open(dp_solver *solver, const dp_operator *op, int channels, int threads,
                         dp_error *error);

/* Marks as NaN the data that are not finite, or that the operator leaves blank. */
void dp_solver_drop_unmeasured(dp_solver *solver);

/* Starts from the flat image that best explains the data. Returns false if nothing was measured. */
bool dp_solver_start(dp_solver *solver);

void dp_solver_iterate(dp_solver *solver, dp_solver_weights weights);

void dp_solver_close(dp_solver *solver);
