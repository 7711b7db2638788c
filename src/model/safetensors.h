/* The safetensors format, for tensors of 32-bit floats and one text entry, "format". */
#pragma once

#include <deepprior.h>

enum { DP_MAX_TENSORS = 64, DP_MAX_RANK = 4, DP_NAME_SIZE = 48 };

typedef struct dp_tensor {
    char name[DP_NAME_SIZE];
    int rank;
    size_t shape[DP_MAX_RANK];
    const void *data; /* may be unaligned */
} dp_tensor;

typedef struct dp_tensor_set {
    char format[DP_NAME_SIZE];
    int count;
    dp_tensor tensors[DP_MAX_TENSORS];
} dp_tensor_set;

/* Names must need no escapes in JSON. Release `*bytes` with dp_free. */
dp_status dp_safetensors_write(const dp_tensor_set *set, void **bytes, size_t *size,
                               dp_error *error);

/* The tensors point into `bytes`, and lie wholly inside it. */
dp_status dp_safetensors_parse(const void *bytes, size_t size, dp_tensor_set *set, dp_error *error);

/* NULL if there is none of that name. */
const dp_tensor *dp_find_tensor(const dp_tensor_set *set, const char *name);

/* In bytes; SIZE_MAX on overflow. */
size_t dp_tensor_size(const dp_tensor *tensor);
