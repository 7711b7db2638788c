/* PNG, through libpng. Palettes, colour keys and depths under 8 bits are expanded. */
#include "exif.h"
#include "format.h"

#include <png.h>
#include <string.h>

/* Chunks that stay true when the pixels change. libpng passes them on unread. */
static const png_byte kept_chunks[] = "cHRM\0gAMA\0iCCP\0sRGB\0cICP\0pHYs\0oFFs\0pCAL\0sCAL\0eXIf\0"
                                      "tEXt\0zTXt\0iTXt";

typedef struct png_file {
    png_structp png;
    png_infop info;
    int passes;
    char problem[128];
} png_file;

static void on_error(png_structp png, png_const_charp message) {
    png_file *file = png_get_error_ptr(png);
    snprintf(file->problem, sizeof file->problem, "%s", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) { (void)png, (void)message; }

static void keep_chunks(png_structp png) {
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_ALWAYS, kept_chunks, sizeof kept_chunks / 5);
}

/* ---- Reading ---- */

static dp_status read_header(dp_input *input, png_file *file, dp_error *error) {
    png_structp png = file->png;
    png_infop info = file->info;
    png_init_io(png, input->file);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* ours are checked below */
    keep_chunks(png);
    png_read_info(png, info);
    dp_claim claim = {1,
                      1,
                      png_get_image_height(png, info),
                      png_get_image_width(png, info),
                      1,
                      png_get_bit_depth(png, info) == 16 ? DP_UINT16 : DP_UINT8};
    DP_TRY(dp_check_claim(&claim, error));
    if ((int64_t)png_get_rowbytes(png, info) * claim.height / DP_DEFLATE_RATIO > input->size)
        return dp_fail_damaged(error, "it is too short for the size it claims");

    png_set_expand(png);
    png_set_swap(png);
    file->passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    claim.samples = png_get_channels(png, info);
    dp_series *series;
    return dp_add_series(input, &claim, &series, error);
}

static dp_status open_png(dp_input *input, dp_error *error) {
    png_file *file = input->state = dp_arena_alloc(&input->arena, 1, sizeof *file);
    if (!file ||
        !(file->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, file, on_error, on_warning)) ||
        !(file->info = png_create_info_struct(file->png)))
        return dp_fail_memory(error);
    if (setjmp(png_jmpbuf(file->png)))
        return dp_fail_damaged(error, file->problem);
    return read_header(input, file, error);
}

static void read_rows(png_file *file, dp_series *series, png_bytep samples) {
    size_t row_bytes = png_get_rowbytes(file->png, file->info);
    for (int pass = 0; pass < file->passes; pass++)
        for (int y = 0; y < series->info.height; y++)
            png_read_row(file->png, samples + y * row_bytes, NULL);
    png_read_end(file->png, file->info);

    png_unknown_chunkp chunks;
    for (int i = png_get_unknown_chunks(file->png, file->info, &chunks) - 1; i >= 0; i--)
        if (memcmp(chunks[i].name, "eXIf", 4) == 0)
            series->orientation = dp_exif_orientation(chunks[i].data, chunks[i].size);
}

/* Called once: an input keeps its last plane. */
static dp_status read_png(const dp_series *series, int plane, void *samples, dp_error *error) {
    (void)plane;
    png_file *file = series->input->state;
    if (setjmp(png_jmpbuf(file->png)))
        return dp_fail_damaged(error, file->problem);
    read_rows(file, dp_series_at(series->input, 0), samples);
    return DP_OK;
}

static void close_png(dp_input *input) {
    png_file *file = input->state;
    png_destroy_read_struct(&file->png, &file->info, NULL);
}

/* ---- Writing ---- */

static dp_status check_png(dp_sink *sink, dp_error *error) {
    (void)error;
    sink->compressed = true;
    return DP_OK;
}

static void add_chunks(const png_file *file, const dp_sink *sink) {
    uint8_t exif[DP_EXIF_SIZE];
    png_unknown_chunk own = {"eXIf", exif, sizeof exif, PNG_HAVE_IHDR}, *chunks = &own;
    int count = sink->series->orientation > 1;
    dp_make_exif(sink->series->orientation, exif);
    if (sink->native) {
        const png_file *source = sink->series->input->state;
        count = png_get_unknown_chunks(source->png, source->info, &chunks);
    }
    keep_chunks(file->png);
    png_set_unknown_chunks(file->png, file->info, chunks, count);
}

static void write_rows(const png_file *file, const dp_sink *sink, png_const_bytep samples) {
    const dp_series_info *info = &sink->series->info;
    int colour =
        (sink->colours == 3 ? PNG_COLOR_MASK_COLOR : 0) | (sink->alpha ? PNG_COLOR_MASK_ALPHA : 0);
    png_init_io(file->png, sink->file);
    png_set_IHDR(file->png, file->info, info->width, info->height,
                 8 * (int)dp_type_size(sink->type), colour, PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    add_chunks(file, sink);
    png_write_info(file->png, file->info);
    png_set_swap(file->png);
    size_t row_bytes = dp_sink_bytes(sink) / info->height;
    for (int y = 0; y < info->height; y++)
        png_write_row(file->png, samples + y * row_bytes);
    png_write_end(file->png, file->info);
}

static dp_status try_write(png_file *file, const dp_sink *sink, const void *samples,
                           dp_error *error) {
    if (setjmp(png_jmpbuf(file->png)))
        return dp_fail(error, DP_ERROR_IO, "cannot write it: %s", file->problem);
    write_rows(file, sink, samples);
    return DP_OK;
}

static dp_status write_png(dp_sink *sink, int plane, void *samples, dp_error *error) {
    (void)plane;
    png_file file = {0};
    file.png = png_create_write_struct(PNG_LIBPNG_VER_STRING, &file, on_error, on_warning);
    file.info = png_create_info_struct(file.png);
    dp_status status = file.info ? try_write(&file, sink, samples, error) : dp_fail_memory(error);
    png_destroy_write_struct(&file.png, &file.info);
    return status;
}

const dp_codec dp_png_codec = {
    .open = open_png, .read = read_png, .close = close_png, .check = check_png, .write = write_png};
