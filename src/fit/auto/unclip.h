#pragma once

#include "noise/noise.h"

/* Clipping biases a local mean away from the limit. This moves each clipped value beyond the limit
 * by as much as it is expected to have lost, which makes the noise's mean zero again. */
dp_status dp_unclip(dp_image *image, const dp_noise *noise, dp_error *error);
