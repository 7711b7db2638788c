#include "base/random.h"

void dp_fill_normal(float *values, size_t count, uint64_t key, uint32_t first) {
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = dp_normal(key, first + (uint32_t)i);
}
