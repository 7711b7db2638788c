/* Every allocation of the library goes through here. */
#pragma once

#include <deepprior.h>

enum { DP_ALIGNMENT = 64 };

/* Zeroed and aligned; NULL on failure or overflow. Release with dp_free. */
void *dp_alloc(size_t count, size_t size);

/* Fails if the machine has less than `bytes` of memory. Linux grants larger
 * requests and kills the process later, so ask before a large one. */
dp_status dp_require_memory(size_t bytes, dp_error *error);
