/* Runs of stored samples to and from doubles. Strides count samples. */
#pragma once

#include "io.h"

/* Long enough for fast loops, short enough for the stack. */
enum { DP_RUN = 1024 };

size_t dp_type_size(dp_type type);
static inline bool dp_type_is_float(dp_type type) { return type >= DP_FLOAT16; }
bool dp_type_is_signed(dp_type type);

/* By NumPy's letter for the kind (b, u, i or f) and the size in bytes. */
bool dp_find_type(char kind, size_t size, dp_type *type);
char dp_type_kind(dp_type type);

/* What an integer type holds in `bits` bits (0: all of them); infinite for floats. */
void dp_type_range(dp_type type, int bits, double *lowest, double *highest);

void dp_load_samples(dp_type type, const void *samples, size_t stride, size_t count,
                     double *values);

/* For an integer type the values must be whole and in range. */
void dp_store_samples(dp_type type, const double *values, size_t count, void *samples,
                      size_t stride);

void dp_swap_bytes(void *samples, size_t count, size_t size);

/* From one plane per channel. */
void dp_interleave(const void *planar, size_t pixels, int channels, size_t size, void *samples);
