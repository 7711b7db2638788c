/* Reads and writes image files and folders, slice by slice.
 *
 * An input holds one or more series, a series one or more volumes of one shape, and each volume is
 * one dp_scan of physical values. Every error message names its file. */
#pragma once

#include "atomic.h"

#include <deepprior.h>

/* ---- Reading ---- */

typedef enum dp_type {
    DP_BOOL,
    DP_UINT8,
    DP_INT8,
    DP_UINT16,
    DP_INT16,
    DP_UINT32,
    DP_INT32,
    DP_UINT64,
    DP_INT64,
    DP_FLOAT16,
    DP_FLOAT32,
    DP_FLOAT64,
    DP_LONG_DOUBLE,
} dp_type;

/* As NumPy spells it: "uint8". */
const char *dp_type_name(dp_type type);

typedef struct dp_geometry {
    double spacing[3];  /* between columns, rows and slices, in mm; 0 where unknown */
    bool placed;        /* whether the rest is known */
    double origin[3];   /* the first pixel's centre, in DICOM's patient axes (LPS) */
    double steps[3][3]; /* the move to the next column, row and (from the first) slice */
    double thickness;   /* of a slice; 0 if unknown */
    double tilt;        /* degrees between the slices' normal and the stack */
    bool uneven;        /* the gaps between slices differ */
} dp_geometry;

/* Holds no patient details. */
typedef struct dp_series_info {
    const char *format; /* "DICOM", "NPY", ... */
    int number;         /* from 1, for dp_read_options.series */
    int volumes, slices, height, width;
    int channels; /* 1 or 3; three equal channels count as 1 */
    bool alpha;   /* never part of a scan; copied to the output */
    dp_type type; /* as stored */
    int bits;
    double slope, intercept; /* physical = stored x slope + intercept, for the first slice */
    double minimum, maximum; /* of the finite physical values; NaN if there are none */
    char modality[17];       /* "CT", or empty */
    dp_geometry geometry;
} dp_series_info;

/* All zeros is the default. */
typedef struct dp_read_options {
    const char *axes; /* an NPY array's axes, such as "ZYX"; other formats name their own */
    int series;       /* only the series of this number; 0: all */
    bool lists;       /* an NPY array of one axis is a column of pixels */
} dp_read_options;

typedef struct dp_input dp_input;

/* Opens a file or a folder and decodes all of it once, so that damage shows here. `options` may be
 * NULL. A folder with neither DICOM images nor TIFF slices is DP_ERROR_UNSUPPORTED. */
dp_status dp_input_open(const char *path, const dp_read_options *options, dp_input **result,
                        dp_error *error);

/* An input of one float32 image, with no file behind it. `image` must outlive it. */
dp_status dp_input_from_image(const dp_image *image, dp_input **result, dp_error *error);

/* Inputs that stand for the first series of `source`, which must outlive them, in an output of
 * another size: its pixels repeated `factor` times each way, with their type and geometry; or
 * slices of float32 zeros. Close them whatever these return. */
dp_status dp_input_enlarged(const dp_input *source, int factor, dp_input **result, dp_error *error);
dp_status dp_input_blank(const dp_input *source, int height, int width, dp_input **result,
                         dp_error *error);

int dp_input_series_count(const dp_input *input);
const dp_series_info *dp_input_series(const dp_input *input, int series);

/* What was left out, each as "path: reason"; NULL past the last. */
const char *dp_input_skipped(const dp_input *input, int index);

/* The ending that keeps this input's format (".png", ".nii.gz"); "" for a folder. */
const char *dp_input_suffix(const dp_input *input);

/* A volume of the series at `index`, only for reading. Valid until the input is closed. */
dp_scan dp_input_scan(dp_input *input, int index, int volume);

void dp_input_close(dp_input *input);

/* ---- Writing ---- */

/* All zeros is the default. What the fields point to must outlive the output. */
typedef struct dp_write_options {
    dp_overwrite overwrite;         /* the output's own input is protected in any case */
    double window_low, window_high; /* if they differ: write 8 bits, these as 0 and 255 */
    bool window_only_if_needed; /* use the window only where the format cannot hold the values */
    const char *label;          /* one word for DICOM's series description: "denoised" */
    const char *recipe; /* the options that decide the pixels: DICOM's new UIDs derive from it */
} dp_write_options;

typedef struct dp_output dp_output;

/* The length of the format's ending in `path` (7 for "a.nii.gz"); 0 if it names no format. */
size_t dp_suffix_length(const char *path);

/* Checks that `path` can be written and can hold `input`, and creates nothing yet. The name's
 * ending picks the format; with none, a folder gives a folder and a DICOM file a DICOM file.
 * `input` must outlive the output. */
dp_status dp_output_create(const char *path, dp_input *input, const dp_write_options *options,
                           dp_output **result, dp_error *error);

/* How many of the input's series to write. Fewer than it has only for a TIFF file with pages of
 * several sizes going to another format; dp_input_skipped then lists the rest. */
int dp_output_series_count(const dp_output *output);

/* A scan that reads the input and writes the output. Write the series, their volumes and their
 * slices in order. A pixel written as it was read keeps its stored value exactly. */
dp_scan dp_output_scan(dp_output *output, int series, int volume);

/* Writes every slice unchanged, in place of the scans. */
dp_status dp_output_copy(dp_output *output, dp_error *error);

/* Gives the complete output its name. */
dp_status dp_output_commit(dp_output *output, dp_error *error);

/* How many pixels so far lay outside what the output's type or window holds. */
size_t dp_output_clamped(const dp_output *output);

/* What the user should know of this output, or NULL. */
const char *dp_output_note(const dp_output *output);

/* Removes whatever was not committed. Accepts NULL, as dp_input_close does. */
void dp_output_close(dp_output *output);
