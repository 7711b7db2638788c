#pragma once

#include <deepprior.h>

/* Fails unless the shape is within the library's limits. */
dp_status dp_check_shape(int slices, int height, int width, int channels, dp_error *error);

/* Checks the shape, and that there are pixels. */
dp_status dp_check_image(const dp_image *image, dp_error *error);

static inline size_t dp_image_values(const dp_image *image) {
    return (size_t)image->height * image->width * image->channels;
}
