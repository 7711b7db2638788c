#pragma once

#include <deepprior.h>

static inline size_t dp_operator_pixels(const dp_operator *op) {
    return (size_t)op->height * op->width;
}

static inline size_t dp_operator_measurements(const dp_operator *op) {
    return (size_t)op->data_height * op->data_width;
}

/* The image less its margin, without pixels. */
static inline dp_image dp_result_shape(const dp_operator *op, int channels) {
    return (dp_image){op->height - 2 * op->margin, op->width - 2 * op->margin, channels, NULL};
}

/* Checks the functions and both shapes. */
dp_status dp_check_operator(const dp_operator *op, dp_error *error);

/* A context of `size` bytes that ends in `floats` more floats; dp_operator_release frees it. */
dp_status dp_allocate_context(dp_operator *op, size_t size, size_t floats, dp_error *error);

/* Between one of the interleaved channels of `count` pixels and a plane. */
void dp_take_channel(const float *pixels, size_t count, int channels, int channel, float *plane);
void dp_put_channel(const float *plane, size_t count, int channels, int channel, float *pixels);
