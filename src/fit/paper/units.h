/* Brings an image into the range of the network's sigmoid. */
#pragma once

#include <deepprior.h>

/* Of the values that are not NaN; lowest > highest if there are none. */
typedef struct dp_range {
    double lowest, highest;
} dp_range;

dp_range dp_range_of(const dp_image *image);

/* value = offset + scale * what the network draws */
typedef struct dp_units {
    double offset, scale;
} dp_units;

/* As in the paper for 8 bits, and for floats within their noise of [0, 1]. Anything else goes well
 * inside the sigmoid's range. */
dp_units dp_choose_units(const dp_image *image, bool eight_bit, double sigma);
