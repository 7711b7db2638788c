#ifdef __x86_64__
#define KERNELS dp_kernels_avx512
#define KERNELS_NAME "avx512"
#include "backend/cpu/kernels/template.h"
#endif
