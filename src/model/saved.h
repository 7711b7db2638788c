/* A fitted network of the method `auto`, as a file. */
#pragma once

#include "model/small.h"
#include "noise/noise.h"

typedef struct dp_model {
    dp_small_shape shape;
    bool stacked;           /* its channels are a slice and two neighbours, not colours */
    dp_noise_summary noise; /* that it was fitted to; the clipping is not saved */
    float *parameters;
} dp_model;

/* Release `*bytes` with dp_free. */
dp_status dp_model_save(const dp_model *model, void **bytes, size_t *size, dp_error *error);

/* Release `model->parameters` with dp_free. */
dp_status dp_model_load(const void *bytes, size_t size, dp_model *model, dp_error *error);
