/* JPEG 2000 frames, through OpenJPEG. */
#include "dicom.h"

#include <openjpeg.h>
#include <string.h>

typedef struct memory_stream {
    const uint8_t *bytes;
    size_t size, position;
} memory_stream;

static int64_t number_at(const uint8_t *bytes) {
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

bool dp_jpeg2000_header(const uint8_t *stream, size_t size, dp_stream_header *header) {
    const uint8_t *start = memmem(stream, size, "\xff\x4f\xff\x51", 4);
    if (!start || stream + size - start < 45)
        return false;
    const uint8_t *siz = start + 8; /* the image's far corner, then its near one */
    *header = (dp_stream_header){.width = number_at(siz) - number_at(siz + 8),
                                 .height = number_at(siz + 4) - number_at(siz + 12),
                                 .samples = siz[32] << 8 | siz[33],
                                 .bits = (siz[34] & 127) + 1};
    return true;
}

static OPJ_SIZE_T read_bytes(void *bytes, OPJ_SIZE_T size, void *context) {
    memory_stream *stream = context;
    size_t left = stream->size - stream->position;
    if (left == 0)
        return (OPJ_SIZE_T)-1;
    size = size < left ? size : left;
    memcpy(bytes, stream->bytes + stream->position, size);
    stream->position += size;
    return size;
}

/* Some encoders state one part too few for each tile. OpenJPEG notices only if it can seek, and
 * else drops the last part, which holds the finest detail. */
static OPJ_BOOL seek_to(OPJ_OFF_T position, void *context) {
    memory_stream *stream = context;
    if (position < 0 || (size_t)position > stream->size)
        return OPJ_FALSE;
    stream->position = position;
    return OPJ_TRUE;
}

static OPJ_OFF_T skip_bytes(OPJ_OFF_T size, void *context) {
    const memory_stream *stream = context;
    return size >= 0 && seek_to((OPJ_OFF_T)(stream->position + size), context) ? size : -1;
}

static bool copy_components(const opj_image_t *image, const dp_stream_header *shape, size_t size,
                            uint8_t *samples) {
    size_t pixels = (size_t)(shape->height * shape->width), channels = image->numcomps;
    if (channels != (size_t)shape->samples)
        return false;
    for (size_t c = 0; c < channels; c++) {
        const opj_image_comp_t *component = &image->comps[c];
        if (!component->data || component->w != shape->width || component->h != shape->height)
            return false;
        for (size_t i = 0; i < pixels; i++)
            memcpy(samples + (i * channels + c) * size, &component->data[i], size);
    }
    return true;
}

dp_status dp_jpeg2000_decode(const uint8_t *bytes, size_t size, const dp_stream_header *shape,
                             dp_type type, void *samples, dp_error *error) {
    memory_stream source = {bytes, size, 0};
    bool wrapped = bytes[0] != 0xff; /* in a JP2 file, as some writers do */
    opj_stream_t *stream = opj_stream_default_create(OPJ_TRUE);
    opj_codec_t *codec = opj_create_decompress(wrapped ? OPJ_CODEC_JP2 : OPJ_CODEC_J2K);
    opj_image_t *image = NULL;
    dp_status status = stream && codec ? DP_OK : dp_fail_memory(error);
    if (status == DP_OK) {
        opj_dparameters_t parameters;
        opj_set_default_decoder_parameters(&parameters);
        opj_stream_set_user_data(stream, &source, NULL);
        opj_stream_set_user_data_length(stream, size);
        opj_stream_set_read_function(stream, read_bytes);
        opj_stream_set_skip_function(stream, skip_bytes);
        opj_stream_set_seek_function(stream, seek_to);
        if (!opj_setup_decoder(codec, &parameters) || !opj_read_header(stream, codec, &image) ||
            !opj_decode(codec, stream, image) ||
            !copy_components(image, shape, dp_type_size(type), samples))
            status = dp_fail_damaged(error, "its JPEG 2000 data cannot be decoded");
    }
    opj_image_destroy(image);
    opj_destroy_codec(codec);
    opj_stream_destroy(stream);
    return status;
}
