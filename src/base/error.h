#pragma once

#include <deepprior.h>

/* Fills `error`, if not NULL. */
__attribute__((format(printf, 3, 4))) void dp_set_error(dp_error *error, dp_status status,
                                                        const char *format, ...);

/* For `return dp_fail(...)`. A macro, so that static analysis sees the status come back. */
#define dp_fail(error, status, ...) (dp_set_error(error, status, __VA_ARGS__), (status))

#define dp_fail_memory(error)                                                                      \
    dp_fail(error, DP_ERROR_MEMORY, "out of memory; close other programs or use a smaller image")
