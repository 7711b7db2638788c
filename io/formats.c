/* The table of formats. */
#include "format.h"

#include <ctype.h>
#include <string.h>

#define HAS(head, offset, magic) (memcmp((head) + (offset), magic, sizeof(magic) - 1) == 0)

/* With no preamble, a data set starts with a low element of group 2 or 8, in either byte order.
 * Two capitals follow for its type, or else a short length. */
static bool is_dicom(const uint8_t *head) {
    bool typed = isupper(head[4]) && isupper(head[5]);
    bool meta = HAS(head, 0, "\2\0") && head[3] == 0 && typed;
    bool little = HAS(head, 0, "\x08\0") && head[3] == 0 && (typed || HAS(head, 5, "\0\0\0"));
    bool big = HAS(head, 0, "\0\x08\0") && typed;
    return HAS(head, 128, "DICM") || HAS(head, 0, "DICM") || meta || little || big;
}

static bool is_nifti(const uint8_t *head) {
    return HAS(head, 0, "\x1f\x8b") || HAS(head, 0, "\x5c\x01\0\0") ||
           HAS(head, 0, "\0\0\x01\x5c") || HAS(head, 0, "\x1c\x02\0\0") ||
           HAS(head, 0, "\0\0\x02\x1c");
}

static bool is_tiff(const uint8_t *head) {
    return HAS(head, 0, "II*\0") || HAS(head, 0, "MM\0*") || HAS(head, 0, "II+\0") ||
           HAS(head, 0, "MM\0+");
}

static bool is_npy(const uint8_t *head) { return HAS(head, 0, "\x93NUMPY"); }
static bool is_png(const uint8_t *head) { return HAS(head, 0, "\x89PNG"); }
static bool is_jpeg(const uint8_t *head) { return HAS(head, 0, "\xff\xd8\xff"); }

#define TYPE(name) (1u << DP_##name)
#define INTEGERS                                                                                   \
    (TYPE(UINT8) | TYPE(INT8) | TYPE(UINT16) | TYPE(INT16) | TYPE(UINT32) | TYPE(INT32) |          \
     TYPE(UINT64) | TYPE(INT64))

/* The build defines each DP_..._CODEC as its codec's address, or NULL. DICOM comes before TIFF,
 * since a DICOM preamble may hold a TIFF header. */
const dp_format dp_formats[] = {
    {"NPY",
     {".npy"},
     is_npy,
     &dp_npy_codec,
     .types = ~0U,
     .alpha = true,
     .stacks = true,
     .any_shape = true},
    {"DICOM",
     {".dcm", ".dicom", ".ima"},
     is_dicom,
     DP_DICOM_CODEC,
     "DCMTK and OpenJPEG",
     .types = TYPE(UINT8) | TYPE(UINT16) | TYPE(INT16),
     .folders = true},
    {"NIfTI",
     {".nii", ".nii.gz"},
     is_nifti,
     DP_NIFTI_CODEC,
     "libnifti2 and zlib",
     .types = INTEGERS | TYPE(FLOAT32) | TYPE(FLOAT64),
     .alpha = true,
     .stacks = true,
     .scales = true},
    {"TIFF",
     {".tif", ".tiff", ".btf"},
     is_tiff,
     DP_TIFF_CODEC,
     "libtiff",
     .types = INTEGERS | TYPE(FLOAT16) | TYPE(FLOAT32) | TYPE(FLOAT64),
     .alpha = true,
     .stacks = true,
     .several_series = true,
     .folders = true,
     .keeps_names = true},
    {"PNG",
     {".png"},
     is_png,
     DP_PNG_CODEC,
     "libpng",
     .types = TYPE(UINT8) | TYPE(UINT16),
     .alpha = true},
    {"JPEG", {".jpg", ".jpeg"}, is_jpeg, DP_JPEG_CODEC, "libjpeg", .types = TYPE(UINT8)},
};
const int dp_format_count = DP_COUNT(dp_formats);

const dp_format *dp_format_of_content(const uint8_t *head) {
    for (int f = 0; f < dp_format_count; f++)
        if (dp_formats[f].recognise(head))
            return &dp_formats[f];
    return NULL;
}

static size_t suffix_length(const dp_format *format, const char *path) {
    for (const char *const *suffix = format->suffixes; *suffix; suffix++)
        if (dp_ends_with(path, *suffix))
            return strlen(*suffix);
    return 0;
}

const dp_format *dp_format_of_name(const char *path) {
    for (int f = 0; f < dp_format_count; f++)
        if (suffix_length(&dp_formats[f], path))
            return &dp_formats[f];
    return NULL;
}

size_t dp_suffix_length(const char *path) {
    const dp_format *format = dp_format_of_name(path);
    return format ? suffix_length(format, path) : 0;
}

dp_status dp_require_codec(const dp_format *format, dp_error *error) {
    if (format->codec)
        return DP_OK;
    return dp_fail(error, DP_ERROR_UNSUPPORTED, "this build lacks %s; install %s and build again",
                   format->name, format->library);
}
