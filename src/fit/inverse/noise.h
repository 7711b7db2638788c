#pragma once

#include "fit/inverse/solver.h"

/* The deviation of the noise in the solver's data; 0 if they are taken as exact. Call it before
 * dp_solver_start, as it uses the solver's arrays. */
double dp_read_data_noise(const dp_solver *solver);
