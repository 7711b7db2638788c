/* DCMTK from C. Functions that read an item accept NULL for one that is absent. */
#pragma once

#include <deepprior.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dp_dataset dp_dataset;
typedef struct dp_item dp_item; /* the data set itself, or an item of a sequence in it */
typedef uint32_t dp_tag;        /* group << 16 | element */

typedef enum dp_encoding {
    DP_ENCODING_NATIVE,
    DP_ENCODING_RLE,
    DP_ENCODING_JPEG, /* JPEG-LS too */
    DP_ENCODING_JPEG_2000,
} dp_encoding;

typedef struct dp_pixel_data {
    dp_tag tag;
    dp_encoding encoding;
    bool lossy;
    bool big_endian_words; /* 16-bit words are swapped on reading, wider samples are not */
    int64_t size;          /* as stored */
} dp_pixel_data;

/* Parses a file that holds an image. Large values stay on disk until asked for.
 * DP_ERROR_UNSUPPORTED means a sound file that is no image or needs a missing codec. */
dp_status dp_dataset_load(const char *path, dp_dataset **dataset, dp_pixel_data *pixels,
                          dp_error *error);
dp_dataset *dp_dataset_create(void);
void dp_dataset_free(dp_dataset *dataset);
dp_item *dp_dataset_root(dp_dataset *dataset);

dp_status dp_dataset_native_bytes(dp_dataset *dataset, int64_t offset, void *bytes, size_t size,
                                  dp_error *error);

/* A compressed frame's fragments, joined. Valid until the next call. */
dp_status dp_dataset_stream(dp_dataset *dataset, int frame, int frames, const uint8_t **stream,
                            size_t *size, dp_error *error);

/* Adds an even count of bytes to a frame's first fragment, after dp_dataset_stream. */
dp_status dp_dataset_insert(dp_dataset *dataset, int frame, size_t place, const uint8_t *bytes,
                            size_t size, dp_error *error);

/* Decodes RLE or JPEG, after dp_dataset_stream. `size` must be even. `*rgb` tells whether the
 * codec has already turned YCbCr into RGB. */
dp_status dp_dataset_decode(dp_dataset *dataset, int frame, void *bytes, size_t size, bool *rgb,
                            dp_error *error);

/* Write explicit little-endian DICOM around pixel data that the caller streams in between: first
 * the file meta and all that comes before it, then all that comes after. The first takes the data
 * set apart, after which it is good only for the second. */
dp_status dp_dataset_write_head(dp_dataset *dataset, FILE *file, dp_error *error);
dp_status dp_dataset_write_tail(dp_dataset *dataset, FILE *file, dp_error *error);

/* All values, with their backslashes; "" if absent. Valid until the element changes. */
const char *dp_item_text(dp_item *item, dp_tag tag);

/* Whether the element has `count` finite numbers from index `first` on. */
bool dp_item_numbers(dp_item *item, dp_tag tag, int first, int count, double *numbers);

/* NULL if absent. */
const uint16_t *dp_item_words(dp_item *item, dp_tag tag, size_t *count);
dp_item *dp_item_child(dp_item *item, dp_tag sequence, int index);

/* These fail only for lack of memory. dp_item_set_child replaces a sequence by one empty item. */
bool dp_item_set(dp_item *item, dp_tag tag, const char *text);
dp_item *dp_item_set_child(dp_item *item, dp_tag sequence);
void dp_item_remove(dp_item *item, dp_tag tag);

#ifdef __cplusplus
}
#endif
