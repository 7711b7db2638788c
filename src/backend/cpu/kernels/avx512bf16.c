#ifdef __x86_64__
#define KERNELS dp_kernels_avx512bf16
#define KERNELS_NAME "avx512bf16"
#include "backend/cpu/kernels/template.h"
#endif
