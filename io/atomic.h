/* Outputs that appear whole or not at all. Each is written under a hidden name beside its own, and
 * the next run to the same name clears what a killed one left. */
#pragma once

#include <deepprior.h>
#include <limits.h>
#include <stdio.h>

typedef struct dp_overwrite {
    bool force;                /* replace an existing output */
    const char *const *inputs; /* files and folders that are never replaced */
    int input_count;
} dp_overwrite;

typedef struct dp_atomic {
    FILE *file; /* write here; NULL for a folder */
    char path[PATH_MAX], partial[PATH_MAX];
    int lock;
    bool open, force, folder;
} dp_atomic;

/* Whether dp_atomic_open would succeed. Leaves nothing behind. */
dp_status dp_atomic_check(const char *path, const dp_overwrite *overwrite, dp_error *error);

dp_status dp_atomic_open(dp_atomic *atomic, const char *path, const dp_overwrite *overwrite,
                         dp_error *error);

/* The caller fills the folder `atomic->partial`. An existing folder is replaced only if it holds
 * nothing but files whose names `replaceable` accepts. */
dp_status dp_atomic_open_folder(dp_atomic *atomic, const char *path, const dp_overwrite *overwrite,
                                bool (*replaceable)(const char *name), dp_error *error);

dp_status dp_atomic_require_space(const dp_atomic *atomic, double bytes, dp_error *error);

/* Reports any earlier failed write to `file`, so callers need not check each. Ends the atomic,
 * whatever it returns. */
dp_status dp_atomic_commit(dp_atomic *atomic, dp_error *error);

/* Does nothing to an atomic that is zeroed or ended. */
void dp_atomic_discard(dp_atomic *atomic);
