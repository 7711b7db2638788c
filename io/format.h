/* What a format offers, and what the layer above offers it.
 *
 * A format moves planes: one slice's stored samples, interleaved, in the machine's byte order.
 * Scaling, rounding and naming the file in a message are done above it, once for all formats. */
#pragma once

#include "base/error.h"
#include "base/numbers.h"
#include "io.h"
#include "samples.h"
#include "support.h"

enum {
    DP_MAX_AXES = 8,
    DP_MAX_PLANES = 1000000, /* in all the volumes of a series */
    DP_DEFLATE_RATIO = 1032, /* the most that deflate can compress */
};

/* physical = stored x slope + intercept */
typedef struct dp_scale {
    double slope, intercept;
} dp_scale;

typedef struct dp_series {
    dp_series_info info;
    dp_input *input;
    int colours; /* stored: 1 or 3 */

    /* The file's planes as an array, slowest axis first, and for each volume's slices in turn their
     * index in it. `order` is NULL where the two agree. */
    int rank, stack[DP_MAX_AXES];
    int *order;

    const char *path;   /* its file, or the first of them */
    const char **files; /* one for each plane; NULL if all are in `path` */
    const char *name;   /* of its subfolder, where a folder of several series is written */
    dp_scale *scales;   /* one for each plane; NULL if `info` holds for all */
    double *positions;  /* as in dp_scan */
    int orientation;    /* as in EXIF; 0 if not given */
    bool inverted;      /* low values are shown white */
    bool spooled;       /* slow to decode: planes are read once, in order, into a scratch file */
    void *state;        /* the format's */

    /* Found by decoding. */
    bool opaque;
    int64_t spool_offset;
    struct dp_volume *volumes;
} dp_series;

/* One file being written. */
typedef struct dp_sink {
    const dp_series *series;
    const dp_write_options *options;
    const char *path; /* the output's name, for its ending */
    bool native;      /* same format, type and layout as the source: keep its header */
    dp_type type;
    int colours;
    bool alpha;
    bool scaled;     /* samples are stored values under the source's scale, not physical ones */
    bool compressed; /* so its size is not known in advance; set by `check`, as is `note` */
    const char *note;

    FILE *file;  /* failed writes are reported above */
    int planes;  /* of this series, in this file */
    void *state; /* the format's */
} dp_sink;

typedef struct dp_codec {
    /* Add series from the headers of `input->path`, or of a folder's `files`. */
    dp_status (*open)(dp_input *input, dp_error *error);
    dp_status (*open_folder)(dp_input *input, const char **files, int count, dp_error *error);
    dp_status (*read)(const dp_series *series, int plane, void *samples, dp_error *error);
    void (*close)(dp_input *input); /* optional, as is all that follows but `write` */

    dp_status (*check)(dp_sink *sink, dp_error *error);
    dp_status (*begin)(dp_sink *sink, int plane, dp_error *error);
    /* May overwrite `samples`. */
    dp_status (*write)(dp_sink *sink, int plane, void *samples, dp_error *error);
    dp_status (*finish)(dp_sink *sink, dp_error *error);
    void (*release)(dp_sink *sink); /* after `begin`, whatever happened */
} dp_codec;

typedef struct dp_format {
    const char *name;
    const char *suffixes[4];
    bool (*recognise)(const uint8_t *head); /* DP_HEAD_SIZE bytes, zero past the file's end */
    const dp_codec *codec;                  /* NULL if this build lacks `library` */
    const char *library;

    unsigned types;      /* bit t: holds dp_type t */
    bool alpha;          /* holds it */
    bool stacks;         /* holds several slices of any source */
    bool several_series; /* in one file */
    bool scales;         /* holds one slope and intercept */
    bool any_shape;      /* takes the source's planes in their stored order */
    bool folders;        /* a folder of its files is an input */
    bool keeps_names;    /* of the files, from folder to folder; else they are numbered */
} dp_format;

enum { DP_HEAD_SIZE = 352 };

extern const dp_format dp_formats[];
extern const int dp_format_count;
extern const dp_codec dp_npy_codec, dp_png_codec, dp_jpeg_codec, dp_tiff_codec, dp_nifti_codec,
    dp_dicom_codec;

/* NULL if there is none. */
const dp_format *dp_format_of_content(const uint8_t *head);
const dp_format *dp_format_of_name(const char *path);
dp_status dp_require_codec(const dp_format *format, dp_error *error);

struct dp_input {
    dp_arena arena;
    const char *path; /* NULL for an image in memory */
    const char *axes;
    bool lists;
    const dp_format *format;
    bool folder;
    FILE *file; /* `path`, unless a folder */
    int64_t size;
    void *state; /* the format's */

    dp_list series;  /* of dp_series */
    dp_list skipped; /* of strings */
    FILE *spool;
    void *plane; /* the last one read */
    const dp_series *plane_series;
    int plane_index;
};

/* A shape as a header claims it. */
typedef struct dp_claim {
    int64_t volumes, slices, height, width;
    int samples; /* grey, grey and alpha, colour, or colour and alpha: 1 to 4 */
    dp_type type;
} dp_claim;

dp_status dp_check_claim(const dp_claim *claim, dp_error *error);

/* Checks the claim against the limits, and adds a series with the defaults of a plain image. */
dp_status dp_add_series(dp_input *input, const dp_claim *claim, dp_series **added, dp_error *error);

/* For planes stored as an array of these sizes, whose axis `z` (-1: none) runs through a volume.
 * Sets `rank`, `stack`, `order` and the counts of volumes and slices. */
dp_status dp_set_stack(dp_series *series, int rank, const int64_t *sizes, int z, dp_error *error);

dp_status dp_skip(dp_input *input, const char *path, const char *reason, dp_error *error);

/* Decodes every plane once, and completes each series' description. */
dp_status dp_survey_input(dp_input *input, dp_error *error);

/* Finds a folder's format and series. */
dp_status dp_open_folder(dp_input *input, dp_error *error);

/* `*samples` is valid until the input's next read. */
dp_status dp_read_plane(const dp_series *series, int plane, const void **samples, dp_error *error);

/* One volume's slice as the floats of a dp_scan. */
dp_status dp_read_slice(const dp_series *series, int volume, int slice, float *pixels,
                        dp_error *error);

static inline dp_series *dp_series_at(const dp_input *input, int index) {
    return input->series.items[index];
}

static inline bool dp_is_dicom(const dp_input *input) {
    return input->format == dp_format_of_name(".dcm");
}

static inline int dp_plane_count(const dp_series *series) {
    return series->info.volumes * series->info.slices;
}

static inline int dp_stored_plane(const dp_series *series, int volume, int slice) {
    int plane = volume * series->info.slices + slice;
    return series->order ? series->order[plane] : plane;
}

static inline const char *dp_plane_path(const dp_series *series, int plane) {
    return series->files ? series->files[plane] : series->path;
}

static inline dp_scale dp_plane_scale(const dp_series *series, int plane) {
    return series->scales ? series->scales[plane]
                          : (dp_scale){series->info.slope, series->info.intercept};
}

static inline size_t dp_pixel_count(const dp_series *series) {
    return (size_t)series->info.height * (size_t)series->info.width;
}

static inline int dp_source_samples(const dp_series *series) {
    return series->colours + series->info.alpha;
}

static inline size_t dp_source_bytes(const dp_series *series) {
    return dp_pixel_count(series) * dp_source_samples(series) * dp_type_size(series->info.type);
}

static inline int dp_sink_samples(const dp_sink *sink) { return sink->colours + sink->alpha; }

static inline size_t dp_sink_bytes(const dp_sink *sink) {
    return dp_pixel_count(sink->series) * dp_sink_samples(sink) * dp_type_size(sink->type);
}
