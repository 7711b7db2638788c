#pragma once

#include <deepprior.h>

/* A 5 x 5 binomial blur that repeats the edges. NaN pixels stay NaN and add nothing to their
 * neighbours. `row` is scratch for (width + 4) x channels floats. */
void dp_blur(const dp_image *image, float *blurred, float *row);
