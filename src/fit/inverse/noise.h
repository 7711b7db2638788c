#pragma once

#include <deepprior.h>

/* The deviation of white noise in `planes` planes of the operator's data, which may hold NaN; 0 if
 * they are taken as exact. `scratch` is as large as the data. */
double dp_read_data_noise(const dp_operator *op, const float *data, int planes, float *scratch);
