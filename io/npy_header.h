/* The header of NumPy's .npy format, versions 1 to 3. */
#pragma once

#include "format.h"

typedef struct dp_npy_header {
    dp_type type;
    bool swapped, fortran;
    int rank;
    int64_t shape[DP_MAX_AXES + 3];
    int64_t offset; /* of the data */
} dp_npy_header;

dp_status dp_read_npy_header(FILE *file, dp_npy_header *header, dp_error *error);
void dp_write_npy_header(FILE *file, const dp_npy_header *header);
