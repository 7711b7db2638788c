#ifdef __x86_64__
#define KERNELS dp_kernels_avx2
#define KERNELS_NAME "avx2"
#include "backend/cpu/kernels/template.h"
#endif
