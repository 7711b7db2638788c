/* What the parts of the DICOM format share. */
#pragma once

#include "dcmtk.h"
#include "io/format.h"
#include "tags.h"

typedef enum dp_colour_model {
    DP_MONOCHROME2,
    DP_MONOCHROME1,
    DP_RGB,
    DP_YCBCR,
    DP_YCBCR_422,
    DP_PALETTE,
} dp_colour_model;

/* An open file. Every colour model is read as RGB. */
typedef struct dp_dicom_image {
    dp_dataset *dataset;
    dp_item *root;
    dp_pixel_data pixels;
    dp_claim claim; /* of the planes as read; its slices are the frames */
    int bits;       /* of them too */

    dp_colour_model model;
    dp_type stored_type;
    int stored_samples, stored_bits;
    bool planar;
} dp_dicom_image;

/* Release `image->dataset`, also after a failure. */
dp_status dp_dicom_open(const char *path, dp_dicom_image *image, dp_error *error);
dp_status dp_dicom_read_frame(const dp_dicom_image *image, int frame, void *samples,
                              dp_error *error);

/* The element's first number, or `otherwise`. */
static inline double dp_item_number(dp_item *item, dp_tag tag, double otherwise) {
    double number;
    return dp_item_numbers(item, tag, 0, 1, &number) ? number : otherwise;
}

/* A whole number from 0 to INT_MAX, or `otherwise`. */
static inline int dp_item_count(dp_item *item, dp_tag tag, int otherwise) {
    double number = dp_item_number(item, tag, -1);
    return number >= 0 && number <= INT_MAX ? (int)number : otherwise;
}

/* What a compressed frame says of itself. */
typedef struct dp_stream_header {
    int64_t height, width;
    int samples, bits;
} dp_stream_header;

bool dp_jpeg_header(const uint8_t *stream, size_t size, dp_stream_header *header);

/* DCMTK has the wrong default thresholds for JPEG-LS under 8 bits. For a stream that relies on
 * them, makes a segment that states the right ones and returns its place; else returns 0. */
enum { DP_JPEG_LS_PRESET_SIZE = 20 };
size_t dp_jpeg_ls_preset(const uint8_t *stream, size_t size,
                         uint8_t preset[DP_JPEG_LS_PRESET_SIZE]);

bool dp_jpeg2000_header(const uint8_t *stream, size_t size, dp_stream_header *header);

/* Into interleaved samples of `type`. */
dp_status dp_jpeg2000_decode(const uint8_t *bytes, size_t size, const dp_stream_header *shape,
                             dp_type type, void *samples, dp_error *error);

/* A 128-bit FNV-1a hash, from which new UIDs are made. */
typedef struct dp_digest {
    uint64_t high, low;
} dp_digest;

void dp_digest_add(dp_digest *digest, const void *bytes, size_t size);

/* A series' `state` is a dp_digest of its members' UIDs, or NULL for a series in one file. */
dp_status dp_dicom_add_file(dp_input *input, dp_error *error);
dp_status dp_dicom_add_folder(dp_input *input, const char **files, int count, dp_error *error);

dp_status dp_dicom_check(dp_sink *sink, dp_error *error);
dp_status dp_dicom_write(dp_sink *sink, int plane, void *samples, dp_error *error);
dp_status dp_dicom_finish(dp_sink *sink, dp_error *error);
void dp_dicom_release(dp_sink *sink);
