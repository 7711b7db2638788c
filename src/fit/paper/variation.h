/* The total-variation term of the paper's fit. */
#pragma once

#include "backend/engine.h"

/* DP_BACKWARD for the squared error from `target` plus `weight` times the output's total variation.
 * Rows of the engine's output lie `pitch` floats apart. Its loss stays the squared error alone. */
void dp_backward_with_variation(dp_engine *engine, const dp_step *step, const dp_image *target,
                                size_t pitch, float weight);
