#include "base/error.h"
#include "base/random.h"
#include "image/shape.h"

#include <math.h>

/* Keeps this noise independent of what a fit draws from the same seed. */
static const uint64_t STREAM = 0x6164646564U;

dp_status dp_add_noise(dp_image *image, double sigma, uint64_t seed, dp_error *error) {
    dp_status status = dp_check_image(image, error);
    if (status)
        return status;
    if (!(sigma >= 0 && isfinite(sigma)))
        return dp_fail(error, DP_ERROR_ARGUMENT, "sigma must be 0 or more, not %g", sigma);
    uint64_t key = dp_random(seed, STREAM);
    size_t count = dp_image_values(image);
    for (size_t i = 0; i < count; i++)
        image->pixels[i] += (float)sigma * dp_normal(key, (uint32_t)i);
    return DP_OK;
}
