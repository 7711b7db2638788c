#define KERNELS dp_kernels_generic
#define KERNELS_NAME "generic"
#include "backend/cpu/kernels/template.h"
