/* One TIFF page's pixels, from strips or tiles. */
#include "pages.h"

#include <stdlib.h>
#include <string.h>

static int on_error(TIFF *tiff, void *context, const char *module, const char *format,
                    va_list arguments) {
    (void)tiff, (void)module;
    dp_tiff *file = context;
    if (!*file->problem)
        vsnprintf(file->problem, sizeof file->problem, format, arguments);
    file->problem[strcspn(file->problem, "\n")] = 0;
    return 1;
}

/* Warnings are mostly of private tags. But libtiff also only warns when a tag lies past the file's
 * end, or when JPEG data does. */
static int on_warning(TIFF *tiff, void *context, const char *module, const char *format,
                      va_list arguments) {
    if (strstr(format, "IO error") || (module && strcmp(module, "JPEGLib") == 0))
        ((dp_tiff *)context)->cut = true;
    (void)tiff, (void)arguments;
    return 1;
}

dp_status dp_tiff_open(dp_tiff *file, const char *path, int descriptor, const char *mode,
                       dp_error *error) {
    TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
    if (!options)
        return dp_fail_memory(error);
    *file = (dp_tiff){0};
    TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, file);
    TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, file);
    file->tiff = descriptor < 0 ? TIFFOpenExt(path, mode, options)
                                : TIFFFdOpenExt(descriptor, path, mode, options);
    TIFFOpenOptionsFree(options);
    if (!file->tiff)
        return dp_fail_damaged(error, file->problem);
    file->path = path;
    return DP_OK;
}

const char *dp_tiff_description(TIFF *tiff) {
    const char *description;
    return TIFFGetField(tiff, TIFFTAG_IMAGEDESCRIPTION, &description) ? description : "";
}

static uint16_t short_field(TIFF *tiff, uint32_t tag, uint16_t otherwise) {
    TIFFGetField(tiff, tag, &otherwise);
    return otherwise;
}

static uint32_t long_field(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    TIFFGetField(tiff, tag, &value);
    return value;
}

static dp_status find_type(TIFF *tiff, dp_tiff_page *page, dp_error *error) {
    int format = short_field(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT), bits = page->bits;
    char kind = format == SAMPLEFORMAT_INT ? 'i' : format == SAMPLEFORMAT_IEEEFP ? 'f' : 'u';
    bool packed = kind == 'u' && bits < 16;
    if (format > SAMPLEFORMAT_VOID || bits < 1 || bits > 64 || (bits % 8 && !packed) ||
        !dp_find_type(kind, dp_ceil_div(bits, 8), &page->stored_type))
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "%d-bit%s samples are not supported; save it with 8, 16, 32 or 64 real bits",
                       bits, format > SAMPLEFORMAT_VOID ? " complex" : "");
    return DP_OK;
}

static dp_status find_colours(TIFF *tiff, dp_tiff_page *page, dp_error *error) {
    if (page->photometric == PHOTOMETRIC_YCBCR && page->compression == COMPRESSION_JPEG) {
        TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
        page->photometric = PHOTOMETRIC_RGB;
    }
    if (page->photometric > PHOTOMETRIC_PALETTE)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "its colour model (%s) is not supported; save it as RGB or grey",
                       page->photometric == PHOTOMETRIC_SEPARATED ? "CMYK" : "YCbCr, Lab or raw");
    if (page->palette &&
        (page->samples != 1 || page->bits > 16 || dp_type_kind(page->stored_type) != 'u'))
        return dp_fail(error, DP_ERROR_UNSUPPORTED, "its palette is not supported; save it as RGB");
    return DP_OK;
}

static dp_status check_extent(TIFF *tiff, const dp_tiff_page *page, dp_error *error) {
    int64_t size = (int64_t)TIFFGetSizeProc(tiff)(TIFFClientdata(tiff));
    int64_t expected = page->claim.height * page->claim.width * page->samples * page->bits / 8;
    if (page->compression == COMPRESSION_NONE && expected > size)
        return dp_fail_truncated(error, size - (int64_t)(TIFFGetStrileOffset(tiff, 0) & INT64_MAX),
                                 expected);
    if (TIFFIsTiled(tiff) &&
        (uint64_t)long_field(tiff, TIFFTAG_TILEWIDTH) * long_field(tiff, TIFFTAG_TILELENGTH) >
            DP_MAX_SLICE_PIXELS)
        return dp_fail_damaged(error, "its tiles are impossibly large");
    return DP_OK;
}

dp_status dp_tiff_describe(dp_tiff *file, dp_tiff_page *page, dp_error *error) {
    TIFF *tiff = file->tiff;
    if (file->cut)
        return dp_fail_damaged(error, "a tag lies past its end");
    *page = (dp_tiff_page){
        .bits = short_field(tiff, TIFFTAG_BITSPERSAMPLE, 1),
        .samples = short_field(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
        .photometric = short_field(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
        .compression = short_field(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE),
    };
    page->planar =
        page->samples > 1 && short_field(tiff, TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
    page->palette = page->photometric == PHOTOMETRIC_PALETTE && !file->measured;
    if (!TIFFIsCODECConfigured(page->compression))
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "libtiff lacks its codec (compression %d%s); save it with LZW or none",
                       page->compression,
                       page->compression == COMPRESSION_JP2000 ? ", JPEG 2000" : "");
    if (long_field(tiff, TIFFTAG_IMAGEDEPTH) > 1)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "volumetric tiles are not supported; save it with a page for each slice");
    DP_TRY(find_type(tiff, page, error));
    DP_TRY(find_colours(tiff, page, error));
    page->claim = (dp_claim){.volumes = 1,
                             .slices = 1,
                             .height = long_field(tiff, TIFFTAG_IMAGELENGTH),
                             .width = long_field(tiff, TIFFTAG_IMAGEWIDTH),
                             .samples = page->palette ? 3 : page->samples,
                             .type = page->palette ? DP_UINT8 : page->stored_type};
    DP_TRY(dp_check_claim(&page->claim, error));
    return check_extent(tiff, page, error);
}

/* ---- Pixels ---- */

/* A strip or a tile. */
typedef struct piece {
    uint32_t x, y, width, height;
    int channel; /* its first */
    size_t row_bytes;
    uint8_t *bytes;
} piece;

static unsigned unpack(const uint8_t *row, size_t index, int bits) {
    if (bits == 16)
        return row[2 * index] | row[2 * index + 1] << 8;
    unsigned value = 0;
    for (size_t bit = index * bits; bit < (index + 1) * bits; bit++)
        value = value << 1 | (row[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

static void copy_row(const dp_tiff_page *page, const uint8_t *row, size_t pixels,
                     uint16_t *const palette[3], uint8_t *samples) {
    size_t size = dp_type_size(page->claim.type), stride = page->planar ? page->samples : 1;
    size_t count = page->planar ? pixels : pixels * page->samples;
    if (page->palette) {
        for (size_t i = 0; i < 3 * count; i++)
            samples[i] = palette[i % 3][unpack(row, i / 3, page->bits)] >> 8;
    } else if (page->bits % 8) {
        for (size_t i = 0; i < count; i++)
            memcpy(samples + i * stride * size, &(unsigned){unpack(row, i, page->bits)}, size);
    } else if (page->planar) {
        for (size_t i = 0; i < count; i++)
            memcpy(samples + i * stride * size, row + i * size, size);
    } else {
        memcpy(samples, row, count * size);
    }
}

static dp_status read_piece(dp_tiff *file, const dp_tiff_page *page, const piece *part,
                            uint8_t *samples, dp_error *error) {
    TIFF *tiff = file->tiff;
    size_t width = page->claim.width, size = dp_type_size(page->claim.type);
    int rows = dp_min((int)part->height, (int)(page->claim.height - part->y));
    tmsize_t needed = (tmsize_t)(rows * part->row_bytes);
    tmsize_t read = TIFFIsTiled(tiff)
                        ? TIFFReadTile(tiff, part->bytes, part->x, part->y, 0, part->channel)
                        : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, part->y, part->channel),
                                               part->bytes, needed);
    if (read < needed || file->cut)
        return dp_fail_damaged(error,
                               *file->problem ? file->problem : "its pixel data is incomplete");
    uint16_t *palette[3];
    if (page->palette && !TIFFGetField(tiff, TIFFTAG_COLORMAP, palette, palette + 1, palette + 2))
        return dp_fail_damaged(error, "its palette is missing");
    for (int row = 0; row < rows; row++) {
        size_t pixel = (part->y + row) * width + part->x;
        copy_row(page, part->bytes + row * part->row_bytes,
                 dp_min((int)part->width, (int)(width - part->x)), palette,
                 samples + (pixel * page->claim.samples + part->channel) * size);
    }
    return DP_OK;
}

static dp_status read_pieces(dp_tiff *file, const dp_tiff_page *page, piece part, void *samples,
                             dp_error *error) {
    for (part.channel = 0; part.channel < (page->planar ? page->samples : 1); part.channel++)
        for (part.y = 0; part.y < page->claim.height; part.y += part.height)
            for (part.x = 0; part.x < page->claim.width; part.x += part.width)
                DP_TRY(read_piece(file, page, &part, samples, error));
    return DP_OK;
}

dp_status dp_tiff_read_page(dp_tiff *file, const dp_tiff_page *page, void *samples,
                            dp_error *error) {
    TIFF *tiff = file->tiff;
    piece part = {.width = page->claim.width, .height = page->claim.height};
    uint32_t rows = long_field(tiff, TIFFTAG_ROWSPERSTRIP);
    if (TIFFIsTiled(tiff)) {
        part.width = long_field(tiff, TIFFTAG_TILEWIDTH);
        part.height = long_field(tiff, TIFFTAG_TILELENGTH);
    } else if (rows > 0 && rows < part.height) {
        part.height = rows;
    }
    part.row_bytes = ((size_t)part.width * (page->planar ? 1 : page->samples) * page->bits + 7) / 8;
    if (part.width == 0 || part.height == 0)
        return dp_fail_damaged(error, "its tiles are empty");
    if (!(part.bytes = calloc(part.height, part.row_bytes)))
        return dp_fail_memory(error);
    *file->problem = 0;
    dp_status status = read_pieces(file, page, part, samples, error);
    free(part.bytes);
    return status;
}
