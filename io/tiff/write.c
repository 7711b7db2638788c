/* Writes TIFF pages in strips, with the source's tags if that is a TIFF. */
#include "pages.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A folder's slices, joined into one file, need a description of the whole. */
static bool keeps_description(const dp_sink *sink) {
    return sink->native && (!sink->series->files || sink->planes == 1);
}

static bool needs_imagej(const dp_sink *sink) {
    const dp_series_info *info = &sink->series->info;
    return !keeps_description(sink) &&
           (info->volumes > 1 || (info->slices > 1 && info->geometry.spacing[2] > 0));
}

/* Under its description ImageJ takes uncompressed planes to be adjacent, and libtiff puts a
 * directory between each two. So those stacks are compressed. */
dp_status dp_tiff_check(dp_sink *sink, dp_error *error) {
    sink->compressed = needs_imagej(sink);
    if (!sink->native)
        return DP_OK;
    dp_tiff *source;
    dp_tiff_page page;
    DP_TRY(dp_tiff_select(sink->series, 0, &source, &page, error));
    sink->compressed |=
        page.compression != COMPRESSION_NONE || (sink->planes > 1 && keeps_description(sink) &&
                                                 dp_is_imagej(dp_tiff_description(source->tiff)));
    return DP_OK;
}

dp_status dp_tiff_begin(dp_sink *sink, int plane, dp_error *error) {
    const dp_input *input = sink->series->input;
    double bytes = (double)dp_sink_bytes(sink) * sink->planes;
    for (int s = 1; s < input->series.count && !input->folder; s++)
        bytes += (double)dp_source_bytes(dp_series_at(input, s)) *
                 dp_plane_count(dp_series_at(input, s));
    bool big = bytes > 2.8e9, swapped = false; /* LZW can make noise half as large again */
    if (sink->native) {
        dp_tiff *source;
        dp_tiff_page page;
        DP_TRY(dp_tiff_select(sink->series, plane, &source, &page, error));
        big |= TIFFIsBigTIFF(source->tiff);
        swapped = TIFFIsBigEndian(source->tiff); /* an OME description states it */
    }
    int descriptor = fileno(sink->file);
    bool appending = lseek(descriptor, 0, SEEK_END) > 0;
    lseek(descriptor, 0, SEEK_SET);
    char mode[] = {'w', swapped ? 'b' : 'l', big ? '8' : 0, 0};
    if (!(sink->state = calloc(1, sizeof(dp_tiff))))
        return dp_fail_memory(error);
    if (dp_tiff_open(sink->state, sink->path, descriptor, appending ? "a" : mode, error) != DP_OK)
        return dp_fail_system(error, "write it");
    return DP_OK;
}

void dp_tiff_release(dp_sink *sink) {
    dp_tiff *file = sink->state;
    if (file && file->tiff)
        TIFFCleanup(file->tiff); /* leaves the descriptor open */
    free(file);
}

/* ---- Tags ---- */

static void copy_tags(TIFF *from, TIFF *to) {
    static const uint32_t texts[] = {TIFFTAG_DOCUMENTNAME, TIFFTAG_MAKE,     TIFFTAG_MODEL,
                                     TIFFTAG_PAGENAME,     TIFFTAG_SOFTWARE, TIFFTAG_DATETIME,
                                     TIFFTAG_ARTIST,       TIFFTAG_COPYRIGHT};
    static const uint32_t reals[] = {TIFFTAG_XRESOLUTION, TIFFTAG_YRESOLUTION, TIFFTAG_XPOSITION,
                                     TIFFTAG_YPOSITION};
    static const uint32_t blocks[] = {TIFFTAG_ICCPROFILE, TIFFTAG_XMLPACKET};
    const void *data;
    float real;
    uint16_t unit;
    uint32_t size;
    for (int i = 0; i < DP_COUNT(texts); i++)
        if (TIFFGetField(from, texts[i], &data))
            TIFFSetField(to, texts[i], data);
    for (int i = 0; i < DP_COUNT(reals); i++)
        if (TIFFGetField(from, reals[i], &real))
            TIFFSetField(to, reals[i], real);
    for (int i = 0; i < DP_COUNT(blocks); i++)
        if (TIFFGetField(from, blocks[i], &size, &data))
            TIFFSetField(to, blocks[i], size, data);
    if (TIFFGetField(from, TIFFTAG_RESOLUTIONUNIT, &unit))
        TIFFSetField(to, TIFFTAG_RESOLUTIONUNIT, unit);
}

static void copy_colours(TIFF *from, const dp_tiff_page *page, TIFF *to) {
    if (page->palette)
        return;
    uint16_t count, *extra, *red, *green, *blue;
    if (page->photometric != PHOTOMETRIC_PALETTE)
        TIFFSetField(to, TIFFTAG_PHOTOMETRIC, page->photometric);
    else if (TIFFGetField(from, TIFFTAG_COLORMAP, &red, &green, &blue) &&
             TIFFSetField(to, TIFFTAG_COLORMAP, red, green, blue))
        TIFFSetField(to, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE);
    if (TIFFGetField(from, TIFFTAG_EXTRASAMPLES, &count, &extra))
        TIFFSetField(to, TIFFTAG_EXTRASAMPLES, count, extra);
}

static uint16_t lossless(uint16_t compression) {
    bool kept = compression == COMPRESSION_NONE || compression == COMPRESSION_LZW ||
                compression == COMPRESSION_PACKBITS || compression == COMPRESSION_ZSTD;
    return kept ? compression : COMPRESSION_ADOBE_DEFLATE;
}

static dp_status take_from_source(const dp_sink *sink, int plane, TIFF *tiff, uint16_t *compression,
                                  dp_error *error) {
    dp_tiff *source;
    dp_tiff_page page;
    DP_TRY(dp_tiff_select(sink->series, plane, &source, &page, error));
    copy_tags(source->tiff, tiff);
    copy_colours(source->tiff, &page, tiff);
    const dp_tiff_stack *stack = sink->series->state;
    const char *description = dp_tiff_description(source->tiff);
    if (*description && keeps_description(sink) && !(stack && stack->raw && plane > 0))
        TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, description);
    if (page.planar && keeps_description(sink)) /* which may give the shape so */
        TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_SEPARATE);
    *compression = lossless(page.compression);
    return DP_OK;
}

static void describe(const dp_sink *sink, TIFF *tiff, bool first) {
    const dp_series_info *info = &sink->series->info;
    const double *spacing = info->geometry.spacing;
    bool imagej = needs_imagej(sink);
    if (spacing[0] > 0 && spacing[1] > 0) {
        double unit = imagej ? 1 : 10; /* in mm */
        TIFFSetField(tiff, TIFFTAG_RESOLUTIONUNIT, imagej ? RESUNIT_NONE : RESUNIT_CENTIMETER);
        TIFFSetField(tiff, TIFFTAG_XRESOLUTION, unit / spacing[0]);
        TIFFSetField(tiff, TIFFTAG_YRESOLUTION, unit / spacing[1]);
    }
    if (!imagej || !first)
        return;
    char text[256];
    int length = sprintf(text, "ImageJ=1.11a\nimages=%d\nslices=%d\nframes=%d\nhyperstack=true\n",
                         sink->planes, info->slices, info->volumes);
    if (spacing[0] > 0)
        sprintf(text + length, "unit=mm\nspacing=%.9g\n", spacing[2]);
    TIFFSetField(tiff, TIFFTAG_IMAGEDESCRIPTION, text);
}

static void set_layout(const dp_sink *sink, TIFF *tiff, int bits) {
    const dp_series *series = sink->series;
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, series->info.width);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, series->info.height);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, bits);
    TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, dp_sink_samples(sink));
    TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG);
    TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT,
                 dp_type_is_float(sink->type)    ? SAMPLEFORMAT_IEEEFP
                 : dp_type_is_signed(sink->type) ? SAMPLEFORMAT_INT
                                                 : SAMPLEFORMAT_UINT);
    TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC,
                 sink->colours == 3                 ? PHOTOMETRIC_RGB
                 : series->inverted && sink->scaled ? PHOTOMETRIC_MINISWHITE
                                                    : PHOTOMETRIC_MINISBLACK);
    if (sink->alpha)
        TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, &(uint16_t){EXTRASAMPLE_UNASSALPHA});
    if (series->orientation > 1)
        TIFFSetField(tiff, TIFFTAG_ORIENTATION, series->orientation);
}

/* ---- Pixels ---- */

/* Packs rows of 8- or 16-bit samples to `bits` each, in place. */
static void pack(uint8_t *bytes, size_t rows, size_t length, size_t size, int bits) {
    const uint8_t *sample = bytes;
    for (size_t row = 0; row < rows; row++) {
        unsigned pending = 0;
        int count = 0;
        for (size_t i = 0; i < length; i++, sample += size) {
            pending = pending << bits | sample[0] | (size == 2 ? sample[1] << 8 : 0);
            for (count += bits; count >= 8; count -= 8)
                *bytes++ = (uint8_t)(pending >> (count - 8));
        }
        if (count > 0)
            *bytes++ = (uint8_t)(pending << (8 - count));
    }
}

/* Writes rows of `length` samples, as one channel of the page or all of them. */
static bool write_strips(const dp_sink *sink, TIFF *tiff, uint8_t *samples, size_t length, int bits,
                         int channel) {
    enum { STRIP_BYTES = 1 << 18 };
    int height = sink->series->info.height;
    if (bits % 8)
        pack(samples, height, length, dp_type_size(sink->type), bits);
    size_t row_bytes = (length * bits + 7) / 8;
    int rows = dp_clamp((int)(STRIP_BYTES / (row_bytes + 1)), 1, height);
    if (channel == 0)
        TIFFSetField(tiff, TIFFTAG_ROWSPERSTRIP, rows);
    for (int y = 0, strip = channel * dp_ceil_div(height, rows); y < height; y += rows, strip++)
        if (TIFFWriteEncodedStrip(tiff, strip, samples + y * row_bytes,
                                  (tmsize_t)(dp_min(rows, height - y) * row_bytes)) < 0)
            return false;
    return true;
}

static dp_status write_page(const dp_sink *sink, TIFF *tiff, uint8_t *samples, int bits,
                            dp_error *error) {
    size_t width = sink->series->info.width, pixels = dp_pixel_count(sink->series);
    size_t size = dp_type_size(sink->type), channels = dp_sink_samples(sink);
    uint16_t layout;
    TIFFGetField(tiff, TIFFTAG_PLANARCONFIG, &layout);
    bool written = true;
    if (layout == PLANARCONFIG_CONTIG) {
        written = write_strips(sink, tiff, samples, width * channels, bits, 0);
    } else {
        uint8_t *channel = malloc(pixels * size);
        if (!channel)
            return dp_fail_memory(error);
        for (size_t c = 0; c < channels && written; c++) {
            for (size_t i = 0; i < pixels; i++)
                memcpy(channel + i * size, samples + (i * channels + c) * size, size);
            written = write_strips(sink, tiff, channel, width, bits, (int)c);
        }
        free(channel);
    }
    return written && TIFFWriteDirectory(tiff) ? DP_OK : dp_fail_system(error, "write it");
}

dp_status dp_tiff_write(dp_sink *sink, int plane, void *samples, dp_error *error) {
    dp_tiff *file = sink->state;
    TIFF *tiff = file->tiff;
    int bits = sink->native ? sink->series->info.bits : 8 * (int)dp_type_size(sink->type);
    uint16_t compression = COMPRESSION_NONE;
    set_layout(sink, tiff, bits);
    if (sink->native)
        DP_TRY(take_from_source(sink, plane, tiff, &compression, error));
    if (!keeps_description(sink))
        describe(sink, tiff, file->pages == 0);
    if (sink->compressed && compression == COMPRESSION_NONE)
        compression = COMPRESSION_ADOBE_DEFLATE;
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, compression);
    if (compression == COMPRESSION_ADOBE_DEFLATE)
        TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, 1);
    file->pages++;
    return write_page(sink, tiff, samples, bits, error);
}
