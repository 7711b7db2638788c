/* Finds the pixels that hold no measurement. */
#pragma once

#include <deepprior.h>

/* Sets `missing` to 1 at each pixel that is padding or has a value that is not finite, and to 0
 * elsewhere. Padding is a solid region of one value that reaches the border: scanners' tags for it
 * cannot be trusted. A constant image has none. */
dp_status dp_find_missing(const dp_image *image, uint8_t *missing, dp_error *error);
