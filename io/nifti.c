/* NIfTI-1 and NIfTI-2 in one file, plain or gzip. libnifti2 lends its header structs and geometry;
 * its reader is not used, since it turns NaN into 0 and may open a neighbouring file. */
#include "format.h"
#include "geometry.h"

#include <nifti2_io.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

enum { EXTENDER = 4, LONGEST_HEADER = 256 << 20 };

static const struct {
    int code;
    dp_type type;
    int samples;
} types[] = {
    {DT_UINT8, DP_UINT8, 1},     {DT_INT8, DP_INT8, 1},     {DT_UINT16, DP_UINT16, 1},
    {DT_INT16, DP_INT16, 1},     {DT_UINT32, DP_UINT32, 1}, {DT_INT32, DP_INT32, 1},
    {DT_UINT64, DP_UINT64, 1},   {DT_INT64, DP_INT64, 1},   {DT_FLOAT32, DP_FLOAT32, 1},
    {DT_FLOAT64, DP_FLOAT64, 1}, {DT_RGB24, DP_UINT8, 3},   {DT_RGBA32, DP_UINT8, 4},
};

typedef union any_header {
    int32_t size;
    nifti_1_header one;
    nifti_2_header two;
} any_header;

/* Copies the fields that are used here between the two versions, which name them alike. */
#define COPY_FIELDS(to, from)                                                                      \
    do {                                                                                           \
        for (int i = 0; i < 8; i++) {                                                              \
            (to).dim[i] = (from).dim[i];                                                           \
            (to).pixdim[i] = (from).pixdim[i];                                                     \
        }                                                                                          \
        for (int i = 0; i < 4; i++) {                                                              \
            (to).srow_x[i] = (from).srow_x[i];                                                     \
            (to).srow_y[i] = (from).srow_y[i];                                                     \
            (to).srow_z[i] = (from).srow_z[i];                                                     \
        }                                                                                          \
        (to).datatype = (from).datatype, (to).bitpix = (from).bitpix;                              \
        (to).scl_slope = (from).scl_slope, (to).scl_inter = (from).scl_inter;                      \
        (to).qform_code = (from).qform_code, (to).sform_code = (from).sform_code;                  \
        (to).quatern_b = (from).quatern_b, (to).qoffset_x = (from).qoffset_x;                      \
        (to).quatern_c = (from).quatern_c, (to).qoffset_y = (from).qoffset_y;                      \
        (to).quatern_d = (from).quatern_d, (to).qoffset_z = (from).qoffset_z;                      \
        (to).xyzt_units = (uint8_t)(from).xyzt_units;                                              \
    } while (0)

typedef struct nifti_file {
    gzFile stream;
    bool swapped;
    uint8_t *prefix; /* the header and extensions, as in the file */
    int64_t offset;  /* of the data */
} nifti_file;

/* NIfTI's x and y point the other way from DICOM's. */
static const double TO_PATIENT[3] = {-1, -1, 1};

/* ---- Reading ---- */

static gzFile open_stream(FILE *file, const char *mode) {
    int descriptor = dup(fileno(file));
    gzFile stream = gzdopen(descriptor, mode);
    if (stream)
        gzbuffer(stream, 1 << 18);
    else if (descriptor >= 0)
        close(descriptor);
    return stream;
}

static dp_status read_stream(gzFile stream, void *bytes, size_t size, dp_error *error) {
    int code;
    if (gzfread(bytes, 1, size, stream) == size)
        return DP_OK;
    gzerror(stream, &code);
    return dp_fail_damaged(error,
                           code == Z_DATA_ERROR ? "its gzip data is corrupt" : "it ends too soon");
}

/* Gives either version's fields as NIfTI-2's, in this machine's byte order. */
static dp_status read_header(nifti_file *file, any_header *raw, nifti_2_header *header,
                             dp_error *error) {
    DP_TRY(read_stream(file->stream, raw, sizeof raw->size, error));
    file->swapped = (raw->size & 0xffff) == 0;
    size_t size = file->swapped ? __builtin_bswap32(raw->size) : (uint32_t)raw->size;
    if (size != sizeof raw->one && size != sizeof raw->two)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "it is a gzip file that holds no NIfTI image; unpack it first");
    DP_TRY(read_stream(file->stream, &raw->size + 1, size - sizeof raw->size, error));
    any_header own = *raw;
    bool first = size == sizeof raw->one;
    if (memcmp(first ? own.one.magic : own.two.magic, first ? "n+1" : "n+2", 4) != 0)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "a .hdr and .img pair (Analyze or NIfTI) is not supported; save it as .nii");
    if (file->swapped)
        swap_nifti_header(&own, first ? 1 : 2);
    double offset = first ? own.one.vox_offset : (double)own.two.vox_offset;
    if (!(offset >= 0 && offset <= LONGEST_HEADER))
        return dp_fail_damaged(error, "its data offset is impossible");
    file->offset = (int64_t)fmax(offset, (double)size + EXTENDER);
    if (first)
        COPY_FIELDS(*header, own.one);
    else
        *header = own.two;
    header->sizeof_hdr = (int)size;
    return DP_OK;
}

static dp_geometry read_geometry(const nifti_2_header *header) {
    int unit = XYZT_TO_SPACE(header->xyzt_units);
    double mm = unit == NIFTI_UNITS_METER ? 1e3 : unit == NIFTI_UNITS_MICRON ? 1e-3 : 1;
    dp_geometry geometry = {0};
    for (int axis = 0; axis < 3; axis++)
        geometry.spacing[axis] =
            isfinite(header->pixdim[axis + 1]) ? fabs(header->pixdim[axis + 1]) * mm : 0;
    if (header->sform_code <= 0 && header->qform_code <= 0)
        return geometry;
    nifti_dmat44 affine = nifti_quatern_to_dmat44(
        header->quatern_b, header->quatern_c, header->quatern_d, header->qoffset_x,
        header->qoffset_y, header->qoffset_z, header->pixdim[1], header->pixdim[2],
        header->pixdim[3], header->pixdim[0]);
    for (int i = 0; i < 4 && header->sform_code > 0; i++) {
        affine.m[0][i] = header->srow_x[i];
        affine.m[1][i] = header->srow_y[i];
        affine.m[2][i] = header->srow_z[i];
    }
    for (int i = 0; i < 3; i++) {
        for (int axis = 0; axis < 3; axis++)
            geometry.steps[axis][i] = affine.m[i][axis] * TO_PATIENT[i] * mm;
        geometry.origin[i] = affine.m[i][3] * TO_PATIENT[i] * mm;
    }
    dp_measure_geometry(&geometry);
    return geometry;
}

static dp_status add_series(dp_input *input, const nifti_2_header *header, dp_series **series,
                            dp_error *error) {
    int found = 0;
    while (found < DP_COUNT(types) && types[found].code != header->datatype)
        found++;
    if (found == DP_COUNT(types))
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "its data type, %s, is not supported; save real numbers of up to 64 bits",
                       nifti_datatype_string(header->datatype));
    if (header->dim[0] < 1 || header->dim[0] > 7)
        return dp_fail_damaged(error, "its count of dimensions is impossible");
    int64_t sizes[7]; /* slowest first */
    for (int axis = 1; axis <= 7; axis++)
        sizes[7 - axis] = axis <= header->dim[0] ? header->dim[axis] : 1;
    dp_claim claim = {1, 1, sizes[5], sizes[6], types[found].samples, types[found].type};
    DP_TRY(dp_add_series(input, &claim, series, error));
    DP_TRY(dp_set_stack(*series, 5, sizes, 4, error));
    dp_series_info *info = &(*series)->info;
    if (claim.samples == 1 && isfinite(header->scl_slope) && header->scl_slope != 0) {
        info->slope = header->scl_slope;
        info->intercept = isfinite(header->scl_inter) ? header->scl_inter : 0;
    }
    info->geometry = read_geometry(header);
    return DP_OK;
}

static dp_status open_nifti(dp_input *input, dp_error *error) {
    nifti_file *file = input->state = dp_arena_alloc(&input->arena, 1, sizeof *file);
    lseek(fileno(input->file), 0, SEEK_SET);
    if (!file || !(file->stream = open_stream(input->file, "rb")))
        return dp_fail_memory(error);
    any_header raw = {0};
    nifti_2_header header = {0};
    dp_series *series;
    DP_TRY(read_header(file, &raw, &header, error));
    DP_TRY(add_series(input, &header, &series, error));
    series->spooled = !gzdirect(file->stream);
    int64_t expected = (int64_t)dp_source_bytes(series) * dp_plane_count(series);
    if (!series->spooled && input->size - file->offset < expected)
        return dp_fail_truncated(error, input->size - file->offset, expected);
    if ((file->offset + expected) / DP_DEFLATE_RATIO > input->size)
        return dp_fail_damaged(error, "it is too short for the size it claims");

    if (!(file->prefix = dp_arena_alloc(&input->arena, file->offset, 1)))
        return dp_fail_memory(error);
    memcpy(file->prefix, &raw, header.sizeof_hdr);
    return read_stream(file->stream, file->prefix + header.sizeof_hdr,
                       file->offset - header.sizeof_hdr, error);
}

/* The checksum comes last, and is checked only on reading past the data. */
static dp_status check_end(gzFile stream, dp_error *error) {
    char rest[4096];
    int code;
    gzread(stream, rest, sizeof rest);
    gzerror(stream, &code);
    return code == Z_OK ? DP_OK : dp_fail_damaged(error, "its gzip checksum is missing or wrong");
}

static dp_status read_nifti(const dp_series *series, int plane, void *samples, dp_error *error) {
    const nifti_file *file = series->input->state;
    size_t bytes = dp_source_bytes(series), size = dp_type_size(series->info.type);
    DP_TRY(series->spooled ? read_stream(file->stream, samples, bytes, error)
                           : dp_read_at(series->input->file, file->offset + plane * (int64_t)bytes,
                                        samples, bytes, error));
    if (file->swapped)
        dp_swap_bytes(samples, bytes / size, size);
    return series->spooled && plane + 1 == dp_plane_count(series) ? check_end(file->stream, error)
                                                                  : DP_OK;
}

static void close_nifti(dp_input *input) { gzclose(((nifti_file *)input->state)->stream); }

/* ---- Writing ---- */

static int type_code(const dp_sink *sink) {
    for (int i = 0; i < DP_COUNT(types); i++)
        if (types[i].type == sink->type && types[i].samples == dp_sink_samples(sink))
            return types[i].code;
    return DT_UNKNOWN;
}

static dp_status check_nifti(dp_sink *sink, dp_error *error) {
    if (type_code(sink) == DT_UNKNOWN)
        return dp_fail(
            error, DP_ERROR_ARGUMENT,
            "NIfTI holds several channels only as 8-bit RGB or RGBA; write .tif or .npy");
    sink->compressed = dp_ends_with(sink->path, ".gz");
    if (sink->series->info.geometry.uneven)
        sink->note = "the slices are unevenly spaced, which NIfTI cannot express: it has the first "
                     "gap throughout; write a DICOM folder to keep each position";
    return DP_OK;
}

/* dcm2niix stores DICOM's rows bottom first, and tools downstream expect that. */
static bool flips_rows(const dp_sink *sink) { return dp_is_dicom(sink->series->input); }

static void write_geometry(const dp_sink *sink, nifti_2_header *header) {
    const dp_geometry *geometry = &sink->series->info.geometry;
    for (int axis = 0; axis < 3; axis++)
        header->pixdim[axis + 1] = geometry->spacing[axis] > 0 ? geometry->spacing[axis] : 1;
    header->xyzt_units = geometry->spacing[0] > 0 ? NIFTI_UNITS_MM : 0;
    if (!geometry->placed)
        return;
    double normal[3], flip = flips_rows(sink), last_row = sink->series->info.height - 1;
    dp_normal(geometry->steps[0], geometry->steps[1], normal);
    nifti_dmat44 sheared = {0}, square = {0}; /* the qform cannot hold a gantry's tilt */
    for (int i = 0; i < 3; i++) {
        double row[4] = {geometry->steps[0][i], geometry->steps[1][i] * (1 - 2 * flip),
                         geometry->steps[2][i],
                         geometry->origin[i] + flip * last_row * geometry->steps[1][i]};
        for (int j = 0; j < 4; j++)
            square.m[i][j] = sheared.m[i][j] = row[j] * TO_PATIENT[i];
        square.m[i][2] = normal[i] * dp_dot(normal, geometry->steps[2]) * TO_PATIENT[i];
    }
    for (int j = 0; j < 4; j++) {
        header->srow_x[j] = sheared.m[0][j];
        header->srow_y[j] = sheared.m[1][j];
        header->srow_z[j] = sheared.m[2][j];
    }
    double q[7];
    nifti_dmat44_to_quatern(square, q, q + 1, q + 2, q + 3, q + 4, q + 5, NULL, NULL, NULL, q + 6);
    header->quatern_b = q[0], header->quatern_c = q[1], header->quatern_d = q[2];
    header->qoffset_x = q[3], header->qoffset_y = q[4], header->qoffset_z = q[5];
    header->pixdim[0] = q[6];
    header->qform_code = header->sform_code = NIFTI_XFORM_SCANNER_ANAT;
}

/* NIfTI-1, which every tool reads, unless a size is too large for it. */
static size_t make_header(const dp_sink *sink, any_header *made) {
    const dp_series_info *info = &sink->series->info;
    nifti_2_header header = {
        .sizeof_hdr = sizeof header,
        .magic = {'n', '+', '2', 0, '\r', '\n', 26, '\n'},
        .datatype = (int16_t)type_code(sink),
        .bitpix = (int16_t)(8 * dp_type_size(sink->type) * dp_sink_samples(sink)),
        .dim = {3 + (info->volumes > 1), info->width, info->height, info->slices, info->volumes, 1,
                1, 1},
        .pixdim = {1, 1, 1, 1, 1, 1, 1, 1},
        .vox_offset = sizeof header + EXTENDER,
        .scl_slope = sink->scaled ? info->slope : 1,
        .scl_inter = sink->scaled ? info->intercept : 0,
    };
    write_geometry(sink, &header);
    if (dp_max(dp_max(info->width, info->height), dp_max(info->slices, info->volumes)) >
        INT16_MAX) {
        made->two = header;
        return sizeof made->two;
    }
    made->one = (nifti_1_header){
        .sizeof_hdr = sizeof made->one, .vox_offset = sizeof made->one + EXTENDER, .magic = "n+1"};
    COPY_FIELDS(made->one, header);
    return sizeof made->one;
}

static dp_status put(dp_sink *sink, const void *bytes, size_t size, dp_error *error) {
    return gzfwrite(bytes, 1, size, sink->state) == size ? DP_OK
                                                         : dp_fail_system(error, "write it");
}

static dp_status begin_nifti(dp_sink *sink, int plane, dp_error *error) {
    (void)plane;
    /* Noisy data gains little from slower levels. T is zlib's way to write no gzip at all. */
    if (!(sink->state = open_stream(sink->file, sink->compressed ? "wb1" : "wbT")))
        return dp_fail_memory(error);
    if (sink->native) {
        const nifti_file *source = sink->series->input->state;
        return put(sink, source->prefix, source->offset, error);
    }
    any_header header;
    DP_TRY(put(sink, &header, make_header(sink, &header), error));
    return put(sink, (char[EXTENDER]){0}, EXTENDER, error);
}

static dp_status write_nifti(dp_sink *sink, int plane, void *samples, dp_error *error) {
    (void)plane;
    size_t bytes = dp_sink_bytes(sink), size = dp_type_size(sink->type);
    if (sink->native && ((const nifti_file *)sink->series->input->state)->swapped)
        dp_swap_bytes(samples, bytes / size, size);
    size_t piece = flips_rows(sink) ? bytes / sink->series->info.height : bytes;
    for (size_t end = bytes; end > 0; end -= piece)
        DP_TRY(put(sink, (char *)samples + end - piece, piece, error));
    return DP_OK;
}

static dp_status finish_nifti(dp_sink *sink, dp_error *error) {
    int code = gzclose(sink->state);
    sink->state = NULL;
    return code == Z_OK ? DP_OK : dp_fail_system(error, "write it");
}

static void release_nifti(dp_sink *sink) { gzclose(sink->state); }

const dp_codec dp_nifti_codec = {.open = open_nifti,
                                 .read = read_nifti,
                                 .close = close_nifti,
                                 .check = check_nifti,
                                 .begin = begin_nifti,
                                 .write = write_nifti,
                                 .finish = finish_nifti,
                                 .release = release_nifti};
