#include <deepprior.h>

const char *dp_version(void) { return DP_VERSION; }
