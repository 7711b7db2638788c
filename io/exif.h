/* The orientation in an EXIF block, which is a small TIFF file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { DP_EXIF_SIZE = 26 };

/* 1 to 8; 0 if there is none. */
int dp_exif_orientation(const uint8_t *exif, size_t size);

/* A block that holds only the orientation. */
void dp_make_exif(int orientation, uint8_t exif[DP_EXIF_SIZE]);
