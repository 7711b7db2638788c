#define LINE_KERNELS dp_lines_generic
#include "operator/kernels/template.h"
