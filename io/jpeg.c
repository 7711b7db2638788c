/* JPEG, through libjpeg. Pixels stay as stored, and the orientation tag goes with them. */
#include "exif.h"
#include "format.h"

#include <jpeglib.h>

#include <jerror.h>
#include <setjmp.h>
#include <string.h>

enum { QUALITY = 98, MOST_SCANS = 500 };
static const char exif_name[6] = "Exif\0";

typedef struct jpeg_trap {
    struct jpeg_error_mgr manager;
    jmp_buf jump;
    char problem[JMSG_LENGTH_MAX];
} jpeg_trap;

typedef struct jpeg_file {
    struct jpeg_decompress_struct decoder;
    struct jpeg_progress_mgr progress;
    jpeg_trap trap;
} jpeg_file;

static void on_error(j_common_ptr codec) {
    jpeg_trap *trap = (jpeg_trap *)codec->err;
    codec->err->format_message(codec, trap->problem);
    longjmp(trap->jump, 1);
}

/* libjpeg only warns of missing or corrupt data, and makes up the pixels. */
static void on_message(j_common_ptr codec, int level) {
    int code = codec->err->msg_code;
    bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                    code == JWRN_NOT_SEQUENTIAL || code == JWRN_ADOBE_XFORM;
    if (level < 0 && !harmless)
        on_error(codec);
}

/* A few bytes can ask for a pass over the whole image, again and again. */
static void limit_scans(j_common_ptr codec) {
    if (((j_decompress_ptr)codec)->input_scan_number > MOST_SCANS)
        ERREXIT1(codec, JERR_BAD_PROG_SCRIPT, MOST_SCANS);
}

static struct jpeg_error_mgr *set_trap(jpeg_trap *trap) {
    jpeg_std_error(&trap->manager);
    trap->manager.error_exit = on_error;
    trap->manager.emit_message = on_message;
    return &trap->manager;
}

static dp_status fail_decoding(const jpeg_trap *trap, dp_error *error) {
    int code = trap->manager.msg_code;
    if (code == JERR_BAD_PRECISION || code == JERR_SOF_UNSUPPORTED)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "12-bit and lossless JPEG files are not supported; save it as TIFF");
    return code == JERR_OUT_OF_MEMORY ? dp_fail_memory(error)
                                      : dp_fail_damaged(error, trap->problem);
}

/* ---- Reading ---- */

static bool marker_starts(jpeg_saved_marker_ptr marker, const char *name, size_t size) {
    return marker->data_length >= size && memcmp(marker->data, name, size) == 0;
}

/* The decoder's own copies of the markers end with the decoding. */
static dp_status keep_markers(dp_series *series, jpeg_saved_marker_ptr marker, dp_error *error) {
    jpeg_saved_marker_ptr first = NULL, *next = &first;
    for (; marker; marker = marker->next) {
        if (marker_starts(marker, "MPF", 4)) /* points to further pictures, which are not kept */
            continue;
        if (marker_starts(marker, exif_name, sizeof exif_name))
            series->orientation = dp_exif_orientation(marker->data + sizeof exif_name,
                                                      marker->data_length - sizeof exif_name);
        jpeg_saved_marker_ptr copy =
            dp_arena_alloc(&series->input->arena, 1, sizeof *copy + marker->data_length);
        if (!copy)
            return dp_fail_memory(error);
        copy->marker = marker->marker;
        copy->data_length = marker->data_length;
        copy->data = memcpy(copy + 1, marker->data, marker->data_length);
        *next = copy;
        next = &copy->next;
    }
    series->state = first;
    return DP_OK;
}

static dp_status read_header(dp_input *input, jpeg_file *file, dp_error *error) {
    j_decompress_ptr decoder = &file->decoder;
    jpeg_create_decompress(decoder);
    file->progress.progress_monitor = limit_scans;
    decoder->progress = &file->progress;
    jpeg_stdio_src(decoder, input->file);
    jpeg_save_markers(decoder, JPEG_APP0 + 1, 0xffff); /* EXIF and XMP */
    jpeg_save_markers(decoder, JPEG_APP0 + 2, 0xffff); /* the colour profile */
    jpeg_save_markers(decoder, JPEG_COM, 0xffff);
    jpeg_read_header(decoder, TRUE);
    if (decoder->num_components != 1 && decoder->num_components != 3)
        return dp_fail(error, DP_ERROR_UNSUPPORTED, "CMYK JPEG is not supported; save it as RGB");
    dp_claim claim = {
        1, 1, decoder->image_height, decoder->image_width, decoder->num_components, DP_UINT8};
    dp_series *series;
    DP_TRY(dp_add_series(input, &claim, &series, error));
    /* Huffman coding takes at least a bit for each block of 64 pixels. */
    if (!decoder->arith_code && (int64_t)dp_pixel_count(series) / 512 > input->size)
        return dp_fail_damaged(error, "it is too short for the size it claims");
    return keep_markers(series, decoder->marker_list, error);
}

static dp_status open_jpeg(dp_input *input, dp_error *error) {
    jpeg_file *file = input->state = dp_arena_alloc(&input->arena, 1, sizeof *file);
    if (!file)
        return dp_fail_memory(error);
    file->decoder.err = set_trap(&file->trap);
    if (setjmp(file->trap.jump))
        return fail_decoding(&file->trap, error);
    return read_header(input, file, error);
}

/* Called once: an input keeps its last plane. */
static dp_status read_jpeg(const dp_series *series, int plane, void *samples, dp_error *error) {
    (void)plane;
    jpeg_file *file = series->input->state;
    j_decompress_ptr decoder = &file->decoder;
    if (setjmp(file->trap.jump))
        return fail_decoding(&file->trap, error);
    jpeg_start_decompress(decoder);
    size_t row_bytes = (size_t)series->info.width * series->colours;
    while (decoder->output_scanline < decoder->output_height) {
        JSAMPROW row = (JSAMPROW)samples + decoder->output_scanline * row_bytes;
        jpeg_read_scanlines(decoder, &row, 1);
    }
    jpeg_finish_decompress(decoder);
    return DP_OK;
}

static void close_jpeg(dp_input *input) {
    jpeg_destroy_decompress(&((jpeg_file *)input->state)->decoder);
}

/* ---- Writing ---- */

static dp_status check_jpeg(dp_sink *sink, dp_error *error) {
    if (dp_max(sink->series->info.height, sink->series->info.width) > JPEG_MAX_DIMENSION)
        return dp_fail(error, DP_ERROR_LIMIT, "JPEG holds at most %ld pixels a side; write .png",
                       JPEG_MAX_DIMENSION);
    sink->compressed = true;
    sink->note = "JPEG is lossy; write .png or .tif to keep the exact values";
    return DP_OK;
}

static void write_markers(j_compress_ptr encoder, const dp_sink *sink) {
    if (sink->native) {
        for (jpeg_saved_marker_ptr marker = sink->series->state; marker; marker = marker->next)
            jpeg_write_marker(encoder, marker->marker, marker->data, marker->data_length);
    } else if (sink->series->orientation > 1) {
        uint8_t exif[sizeof exif_name + DP_EXIF_SIZE];
        memcpy(exif, exif_name, sizeof exif_name);
        dp_make_exif(sink->series->orientation, exif + sizeof exif_name);
        jpeg_write_marker(encoder, JPEG_APP0 + 1, exif, sizeof exif);
    }
}

static void write_rows(j_compress_ptr encoder, const dp_sink *sink, JSAMPROW samples) {
    jpeg_create_compress(encoder);
    jpeg_stdio_dest(encoder, sink->file);
    encoder->image_height = sink->series->info.height;
    encoder->image_width = sink->series->info.width;
    encoder->input_components = sink->colours;
    encoder->in_color_space = sink->colours == 3 ? JCS_RGB : JCS_GRAYSCALE;
    jpeg_set_defaults(encoder);
    jpeg_set_quality(encoder, QUALITY, TRUE);
    encoder->comp_info[0].h_samp_factor = encoder->comp_info[0].v_samp_factor = 1; /* 4:4:4 */
    if (sink->native) {
        const jpeg_file *source = sink->series->input->state;
        encoder->density_unit = source->decoder.density_unit;
        encoder->X_density = source->decoder.X_density;
        encoder->Y_density = source->decoder.Y_density;
    }
    jpeg_start_compress(encoder, TRUE);
    write_markers(encoder, sink);
    while (encoder->next_scanline < encoder->image_height) {
        JSAMPROW row =
            samples + (size_t)encoder->next_scanline * encoder->image_width * sink->colours;
        jpeg_write_scanlines(encoder, &row, 1);
    }
    jpeg_finish_compress(encoder);
}

static dp_status try_write(j_compress_ptr encoder, jpeg_trap *trap, const dp_sink *sink,
                           void *samples, dp_error *error) {
    if (setjmp(trap->jump))
        return dp_fail(error, DP_ERROR_IO, "cannot write it: %s", trap->problem);
    write_rows(encoder, sink, samples);
    return DP_OK;
}

static dp_status write_jpeg(dp_sink *sink, int plane, void *samples, dp_error *error) {
    (void)plane;
    jpeg_trap trap;
    struct jpeg_compress_struct encoder = {.err = set_trap(&trap)};
    dp_status status = try_write(&encoder, &trap, sink, samples, error);
    jpeg_destroy_compress(&encoder);
    return status;
}

const dp_codec dp_jpeg_codec = {.open = open_jpeg,
                                .read = read_jpeg,
                                .close = close_jpeg,
                                .check = check_jpeg,
                                .write = write_jpeg};
