#pragma once

#include <stdint.h>

/* A hash of a file's bytes, or of the names and bytes of all files under a folder; 0 if there are
 * none. It tells accidental changes, not forgeries. */
uint64_t fingerprint(const char *path);
