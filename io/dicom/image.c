/* One DICOM file's pixels: how they are stored, and each frame as plain samples. */
#include "dicom.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static size_t pixel_count(const dp_dicom_image *image) {
    return (size_t)(image->claim.height * image->claim.width);
}

static size_t frame_bytes(const dp_dicom_image *image) {
    return pixel_count(image) * image->stored_samples * dp_type_size(image->stored_type);
}

static bool is_subsampled(const dp_dicom_image *image) {
    return image->model == DP_YCBCR_422 && image->pixels.encoding == DP_ENCODING_NATIVE;
}

static size_t native_bytes(const dp_dicom_image *image) {
    return is_subsampled(image) ? frame_bytes(image) / 3 * 2 : frame_bytes(image);
}

/* ---- The header ---- */

static dp_status find_model(dp_dicom_image *image, dp_error *error) {
    static const struct {
        const char *name;
        dp_colour_model model;
        int samples;
    } models[] = {
        {"MONOCHROME2", DP_MONOCHROME2, 1},
        {"", DP_MONOCHROME2, 1},
        {"MONOCHROME1", DP_MONOCHROME1, 1},
        {"PALETTE COLOR", DP_PALETTE, 1},
        {"RGB", DP_RGB, 3},
        {"YBR_FULL", DP_YCBCR, 3},
        {"YBR_FULL_422", DP_YCBCR_422, 3},
        {"YBR_ICT", DP_RGB, 3}, /* JPEG 2000 undoes these two itself */
        {"YBR_RCT", DP_RGB, 3},
    };
    const char *name = dp_item_text(image->root, TAG_PHOTOMETRIC_INTERPRETATION);
    image->stored_samples = dp_item_count(image->root, TAG_SAMPLES_PER_PIXEL, 1);
    for (int i = 0; i < DP_COUNT(models); i++)
        if (strcmp(name, models[i].name) == 0 && image->stored_samples == models[i].samples) {
            image->model = models[i].model;
            return DP_OK;
        }
    return dp_fail(error, DP_ERROR_UNSUPPORTED,
                   "colour model %.*s with %d samples a pixel is not supported; export it as RGB "
                   "or MONOCHROME2",
                   (int)strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789 "), name,
                   image->stored_samples);
}

static dp_status find_type(dp_dicom_image *image, dp_error *error) {
    int allocated = dp_item_count(image->root, TAG_BITS_ALLOCATED, 0);
    bool floats = image->pixels.tag != TAG_PIXEL_DATA;
    char kind = dp_item_count(image->root, TAG_PIXEL_REPRESENTATION, 0) ? 'i' : 'u';
    int fewest = floats ? 32 : 8, most = image->pixels.encoding == DP_ENCODING_NATIVE ? 64 : 32;
    if (image->model > DP_RGB)
        most = 16;
    if (allocated == 0)
        return dp_fail_damaged(error, "it does not describe its pixels");
    if (allocated % 8 || allocated < fewest || allocated > most ||
        !dp_find_type(floats ? 'f' : kind, allocated / 8, &image->stored_type))
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "BitsAllocated of %d is not supported; export it with 8 or 16", allocated);
    int stored = dp_item_count(image->root, TAG_BITS_STORED, 0);
    image->stored_bits = floats || stored < 1 || stored > allocated ? allocated : stored;
    return DP_OK;
}

/* DCMTK trusts the offsets in an RLE header, and fills what is missing with made-up pixels. */
static bool rle_is_whole(const dp_dicom_image *image, const uint8_t *stream, size_t size) {
    uint32_t header[16];
    if (size < sizeof header)
        return false;
    memcpy(header, stream, sizeof header);
    if (header[0] != frame_bytes(image) / pixel_count(image) || header[1] < sizeof header)
        return false;
    for (uint32_t segment = 1; segment <= header[0]; segment++) {
        size_t at = header[segment], end = segment < header[0] ? header[segment + 1] : size;
        size_t decoded = 0;
        while (end <= size && at + 1 < end && decoded < pixel_count(image)) {
            int code = stream[at];
            decoded += code < 128 ? code + 1 : code > 128 ? 257 - code : 0;
            at += code < 128 ? code + 2 : code > 128 ? 2 : 1;
        }
        if (decoded < pixel_count(image) || at > end)
            return false;
    }
    return true;
}

typedef struct frame_stream {
    const uint8_t *bytes;
    size_t size;
    dp_stream_header header;
} frame_stream;

/* A compressed frame, checked against the size that the file claims. */
static dp_status get_stream(const dp_dicom_image *image, int frame, frame_stream *stream,
                            dp_error *error) {
    const dp_claim *claim = &image->claim;
    DP_TRY(dp_dataset_stream(image->dataset, frame, (int)claim->slices, &stream->bytes,
                             &stream->size, error));
    dp_stream_header *header = &stream->header;
    int allocated = 8 * (int)dp_type_size(image->stored_type);
    *header = (dp_stream_header){claim->height, claim->width, image->stored_samples, allocated};
    dp_encoding encoding = image->pixels.encoding;
    bool sound = encoding == DP_ENCODING_RLE ? rle_is_whole(image, stream->bytes, stream->size)
                 : encoding == DP_ENCODING_JPEG
                     ? dp_jpeg_header(stream->bytes, stream->size, header)
                     : dp_jpeg2000_header(stream->bytes, stream->size, header);
    if (!sound || header->height != claim->height || header->width != claim->width ||
        header->samples != image->stored_samples || header->bits < 1 || header->bits > allocated ||
        (encoding == DP_ENCODING_JPEG && allocated > 16))
        return dp_fail_damaged(error,
                               "its compressed pixels do not match its rows, columns and bits");
    return DP_OK;
}

static dp_status check_size(dp_dicom_image *image, dp_error *error) {
    if (image->pixels.encoding != DP_ENCODING_NATIVE) {
        frame_stream stream;
        DP_TRY(get_stream(image, 0, &stream, error));
        /* Lossy JPEG 2000 overshoots, and masking that would wrap it around. */
        if (image->pixels.encoding == DP_ENCODING_JPEG_2000)
            image->stored_bits = dp_max(image->stored_bits, stream.header.bits);
        return DP_OK;
    }
    if (is_subsampled(image) && image->claim.width % 2)
        return dp_fail_damaged(error, "YBR_FULL_422 needs an even width");
    int64_t expected = (int64_t)native_bytes(image) * image->claim.slices;
    return image->pixels.size < expected ? dp_fail_truncated(error, image->pixels.size, expected)
                                         : DP_OK;
}

dp_status dp_dicom_open(const char *path, dp_dicom_image *image, dp_error *error) {
    *image = (dp_dicom_image){0};
    DP_TRY(dp_dataset_load(path, &image->dataset, &image->pixels, error));
    dp_item *root = image->root = dp_dataset_root(image->dataset);
    DP_TRY(find_model(image, error));
    DP_TRY(find_type(image, error));
    bool palette = image->model == DP_PALETTE;
    if (palette && !dp_item_words(root, TAG_RED_PALETTE_DATA, &(size_t){0}))
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "a segmented or missing palette is not supported; export it as RGB");
    image->claim = (dp_claim){.volumes = 1,
                              .slices = dp_max(1, dp_item_count(root, TAG_NUMBER_OF_FRAMES, 1)),
                              .height = dp_item_count(root, TAG_ROWS, 0),
                              .width = dp_item_count(root, TAG_COLUMNS, 0),
                              .samples = palette ? 3 : image->stored_samples,
                              .type = palette ? DP_UINT8 : image->stored_type};
    DP_TRY(dp_check_claim(&image->claim, error));
    image->planar = image->stored_samples == 3 && image->pixels.encoding <= DP_ENCODING_RLE &&
                    dp_item_count(root, TAG_PLANAR_CONFIGURATION, 0) == 1 && !is_subsampled(image);
    DP_TRY(check_size(image, error));
    image->bits = palette ? 8 : image->stored_bits;
    return DP_OK;
}

/* ---- Frames ---- */

#define KEEP_LOW_BITS(stored)                                                                      \
    for (size_t i = 0; i < count; i++)                                                             \
    ((stored *)samples)[i] =                                                                       \
        (stored)(((((stored *)samples)[i] & (stored)mask) ^ (stored)sign) - (stored)sign)

/* The bits above may hold overlays or rubbish. */
static void keep_low_bits(void *samples, size_t count, dp_type type, int bits) {
    size_t size = dp_type_size(type);
    if (bits == 8 * (int)size)
        return;
    uint64_t mask = (UINT64_C(1) << bits) - 1, sign = dp_type_is_signed(type) ? mask / 2 + 1 : 0;
    if (size == 1)
        KEEP_LOW_BITS(uint8_t);
    else if (size == 2)
        KEEP_LOW_BITS(uint16_t);
    else if (size == 4)
        KEEP_LOW_BITS(uint32_t);
    else
        KEEP_LOW_BITS(uint64_t);
}

static dp_status read_native(const dp_dicom_image *image, int frame, uint8_t *bytes,
                             dp_error *error) {
    size_t length = native_bytes(image), size = dp_type_size(image->stored_type);
    DP_TRY(dp_dataset_native_bytes(image->dataset, frame * (int64_t)length, bytes, length, error));
    if (image->pixels.big_endian_words && size > 2) {
        dp_swap_bytes(bytes, length / 2, 2);
        dp_swap_bytes(bytes, length / size, size);
    }
    if (!is_subsampled(image))
        return DP_OK;
    for (size_t pair = pixel_count(image) / 2; pair-- > 0;) {
        static const int from[6] = {0, 2, 3, 1, 2, 3}; /* Y Y Cb Cr */
        uint8_t packed[8];
        memcpy(packed, bytes + 4 * pair * size, 4 * size);
        for (int i = 0; i < 6; i++)
            memcpy(bytes + (6 * pair + i) * size, packed + from[i] * size, size);
    }
    return DP_OK;
}

static dp_status read_compressed(const dp_dicom_image *image, int frame, uint8_t *bytes, int *bits,
                                 bool *rgb, dp_error *error) {
    frame_stream stream;
    DP_TRY(get_stream(image, frame, &stream, error));
    if (image->pixels.encoding == DP_ENCODING_JPEG_2000) {
        *bits = dp_min(*bits, stream.header.bits);
        return dp_jpeg2000_decode(stream.bytes, stream.size, &stream.header, image->stored_type,
                                  bytes, error);
    }
    uint8_t preset[DP_JPEG_LS_PRESET_SIZE];
    size_t place = image->pixels.encoding == DP_ENCODING_JPEG
                       ? dp_jpeg_ls_preset(stream.bytes, stream.size, preset)
                       : 0;
    if (place)
        DP_TRY(dp_dataset_insert(image->dataset, frame, place, preset, sizeof preset, error));
    size_t length = frame_bytes(image);
    DP_TRY(dp_dataset_decode(image->dataset, frame, bytes, length + length % 2, rgb, error));
    if (stream.header.bits <= 8 && dp_type_size(image->stored_type) == 2)
        for (size_t i = length / 2; i-- > 0;) {
            bytes[2 * i] = bytes[i];
            bytes[2 * i + 1] = 0;
        }
    return DP_OK;
}

static void ycbcr_to_rgb(const dp_dicom_image *image, uint8_t *samples) {
    size_t step = 3 * dp_type_size(image->stored_type);
    double lowest, highest;
    dp_type_range(image->stored_type, image->stored_bits, &lowest, &highest);
    double middle = (lowest + highest + 1) / 2;
    for (size_t i = 0; i < pixel_count(image); i++, samples += step) {
        double in[3];
        dp_load_samples(image->stored_type, samples, 1, 3, in);
        double y = in[0], blue = in[1] - middle, red = in[2] - middle;
        double out[3] = {y + 1.402 * red, y - 0.344136 * blue - 0.714136 * red, y + 1.772 * blue};
        for (int c = 0; c < 3; c++)
            out[c] = fmin(fmax(rint(out[c]), lowest), highest);
        dp_store_samples(image->stored_type, out, 3, samples, 1);
    }
}

static dp_status apply_palette(const dp_dicom_image *image, const uint8_t *indices, int channel,
                               uint8_t *samples, dp_error *error) {
    size_t words;
    const uint16_t *table = dp_item_words(image->root, TAG_RED_PALETTE_DATA + channel, &words);
    double descriptor[3]; /* entries, first index, bits */
    if (!table ||
        !dp_item_numbers(image->root, TAG_RED_PALETTE_DESCRIPTOR + channel, 0, 3, descriptor))
        return dp_fail_damaged(error, "its palette is incomplete");
    double entries = descriptor[0] >= 1 ? descriptor[0] : 65536;
    if (entries > 2 * (double)words)
        return dp_fail_damaged(error, "its palette is too short");
    size_t step = entries > (double)words ? 1 : 2, high = step == 2 && descriptor[2] > 8;
    for (size_t i = 0; i < pixel_count(image); i++) {
        double index;
        dp_load_samples(image->stored_type, indices + i * dp_type_size(image->stored_type), 1, 1,
                        &index);
        size_t entry = (size_t)fmin(fmax(index - descriptor[1], 0), entries - 1);
        samples[3 * i + channel] = ((const uint8_t *)table)[entry * step + high];
    }
    return DP_OK;
}

static dp_status read_through(const dp_dicom_image *image, int frame, uint8_t *stored,
                              uint8_t *samples, dp_error *error) {
    int bits = image->stored_bits;
    bool rgb = false;
    DP_TRY(image->pixels.encoding == DP_ENCODING_NATIVE
               ? read_native(image, frame, stored, error)
               : read_compressed(image, frame, stored, &bits, &rgb, error));
    keep_low_bits(stored, pixel_count(image) * image->stored_samples, image->stored_type, bits);
    if (image->model == DP_PALETTE) {
        for (int channel = 0; channel < 3; channel++)
            DP_TRY(apply_palette(image, stored, channel, samples, error));
        return DP_OK;
    }
    if (image->planar)
        dp_interleave(stored, pixel_count(image), 3, dp_type_size(image->stored_type), samples);
    else
        memcpy(samples, stored, frame_bytes(image));
    if (image->model > DP_RGB && !rgb)
        ycbcr_to_rgb(image, samples);
    return DP_OK;
}

dp_status dp_dicom_read_frame(const dp_dicom_image *image, int frame, void *samples,
                              dp_error *error) {
    uint8_t *stored = calloc(frame_bytes(image) + 1, 1); /* DCMTK pads to an even length */
    if (!stored)
        return dp_fail_memory(error);
    dp_status status = read_through(image, frame, stored, samples, error);
    free(stored);
    return status;
}
