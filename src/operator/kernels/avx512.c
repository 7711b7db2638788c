#ifdef __x86_64__
#define LINE_KERNELS dp_lines_avx512
#include "operator/kernels/template.h"
#endif
