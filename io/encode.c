#include "encode.h"

#include <math.h>
#include <string.h>

static bool is_identity(dp_scale scale) { return scale.slope == 1 && scale.intercept == 0; }

static size_t run_length(const dp_series *series, size_t first) {
    size_t left = dp_pixel_count(series) - first;
    return left < DP_RUN ? left : DP_RUN;
}

static const char *sample_at(const dp_series *series, const void *samples, size_t pixel,
                             int channel) {
    return (const char *)samples +
           (pixel * dp_source_samples(series) + channel) * dp_type_size(series->info.type);
}

size_t dp_load_run(const dp_series *series, int plane, const void *samples, size_t first,
                   int channel, double *values) {
    size_t count = run_length(series, first);
    dp_load_samples(series->info.type, sample_at(series, samples, first, channel),
                    dp_source_samples(series), count, values);
    dp_scale scale = dp_plane_scale(series, plane);
    if (channel < series->colours && !is_identity(scale))
        for (size_t i = 0; i < count; i++)
            values[i] = values[i] * scale.slope + scale.intercept;
    return count;
}

double dp_full_alpha(dp_type type, int bits) {
    double lowest, highest;
    dp_type_range(type, bits, &lowest, &highest);
    return dp_type_is_float(type) ? 1 : highest;
}

/* ---- Choosing the type ---- */

typedef struct scaling {
    bool none, uniform, whole;
} scaling;

static scaling classify_scales(const dp_series *series) {
    scaling found = {true, true, true};
    dp_scale first = dp_plane_scale(series, 0);
    for (int plane = 0; plane < dp_plane_count(series); plane++) {
        dp_scale scale = dp_plane_scale(series, plane);
        found.none &= is_identity(scale);
        found.uniform &= scale.slope == first.slope && scale.intercept == first.intercept;
        found.whole &= scale.slope == rint(scale.slope) && scale.intercept == rint(scale.intercept);
    }
    return found;
}

static bool offers(const dp_format *format, dp_type type) { return format->types >> type & 1; }

/* The first of the format's types that holds every physical value exactly. */
static bool find_holder(const dp_format *format, const dp_series_info *info, scaling scales,
                        dp_type *type) {
    if (!dp_type_is_float(info->type) && scales.whole) {
        static const dp_type integers[] = {DP_UINT8, DP_INT16, DP_UINT16, DP_INT32};
        bool narrow = dp_type_size(info->type) == 1 || !offers(format, DP_UINT16);
        for (int i = narrow ? 0 : 1; i < DP_COUNT(integers); i++) {
            double lowest, highest;
            *type = integers[i];
            dp_type_range(*type, 0, &lowest, &highest);
            if (offers(format, *type) && info->minimum >= lowest && info->maximum <= highest)
                return true;
        }
    }
    *type = info->type == DP_FLOAT16 ? DP_FLOAT32 : DP_FLOAT64;
    return offers(format, *type) && info->type != DP_LONG_DOUBLE;
}

static bool choose_type(dp_sink *sink, const dp_format *format) {
    const dp_series_info *info = &sink->series->info;
    scaling scales = classify_scales(sink->series);
    sink->native = format == sink->series->input->format;
    sink->scaled = sink->native || (offers(format, info->type) &&
                                    (scales.none || (scales.uniform && format->scales)));
    sink->type = info->type;
    return sink->scaled || find_holder(format, info, scales, &sink->type);
}

dp_status dp_plan_encoder(dp_encoder *encoder, const dp_format *format, dp_error *error) {
    dp_sink *sink = &encoder->sink;
    const dp_series *series = sink->series;
    const dp_series_info *info = &series->info;
    bool window = sink->options->window_low != sink->options->window_high;
    bool fits = choose_type(sink, format);
    if (!fits && !window && isnan(info->minimum))
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "%s cannot hold real numbers; give --window, or write .tif, .nii or .npy",
                       format->name);
    if (!fits && !window)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "%s cannot hold these values (%s, %g to %g); give --window, or write %s",
                       format->name, dp_type_name(info->type), info->minimum, info->maximum,
                       info->type == DP_LONG_DOUBLE ? ".npy" : ".tif, .nii or .npy");
    encoder->windowed = window && !(fits && sink->options->window_only_if_needed);
    if (encoder->windowed) {
        sink->native = sink->scaled = false;
        sink->type = DP_UINT8;
    }
    sink->colours = sink->native ? series->colours : info->channels;
    sink->alpha = info->alpha && format->alpha;
    if (info->alpha && !format->alpha && !series->opaque)
        return dp_fail(error, DP_ERROR_ARGUMENT, "%s cannot hold transparency; write .png or .tif",
                       format->name);
    return format->codec->check ? format->codec->check(sink, error) : DP_OK;
}

/* ---- Encoding ---- */

/* The scale under which the sink stores one channel. */
static dp_scale target_scale(const dp_encoder *encoder, int plane, bool alpha) {
    const dp_sink *sink = &encoder->sink;
    const dp_series_info *info = &sink->series->info;
    if (alpha)
        return (dp_scale){dp_full_alpha(info->type, info->bits) / dp_full_alpha(sink->type, 0), 0};
    if (!encoder->windowed)
        return sink->scaled ? dp_plane_scale(sink->series, plane) : (dp_scale){1, 0};
    double low = sink->options->window_low, high = sink->options->window_high;
    return sink->series->inverted ? (dp_scale){(low - high) / 255, high}
                                  : (dp_scale){(high - low) / 255, low};
}

/* Turns physical values into the sink's stored ones, and marks those that do not fit. */
static void quantise(const dp_sink *sink, dp_scale scale, double *values, size_t count,
                     bool *clamped) {
    if (!is_identity(scale))
        for (size_t i = 0; i < count; i++)
            values[i] = (values[i] - scale.intercept) / scale.slope;
    if (dp_type_is_float(sink->type))
        return;
    double lowest, highest;
    dp_type_range(sink->type, sink->native ? sink->series->info.bits : 0, &lowest, &highest);
    for (size_t i = 0; i < count; i++) {
        double whole = rint(values[i]);
        values[i] = whole > highest ? highest : whole >= lowest ? whole : lowest; /* NaN too */
        clamped[i] |= values[i] != whole;
    }
}

/* Puts in `values` the pixels that are no longer what was read, and marks the rest as kept. */
static void merge(const float *pixels, int stride, size_t count, double *values, bool *kept) {
    for (size_t i = 0; i < count; i++) {
        float pixel = pixels[i * stride];
        kept[i] = pixel == (float)values[i] || (isnan(pixel) && isnan(values[i]));
        values[i] = kept[i] ? values[i] : pixel;
    }
}

static void encode_run(const dp_encoder *encoder, int plane, const void *source,
                       const float *pixels, size_t first, int channel, void *target,
                       bool *clamped) {
    const dp_sink *sink = &encoder->sink;
    const dp_series *series = sink->series;
    bool alpha = channel == sink->colours;
    int from = alpha ? series->colours : channel, channels = series->info.channels;
    double values[DP_RUN];
    bool kept[DP_RUN], outside[DP_RUN] = {0};
    size_t count = dp_load_run(series, plane, source, first, from, values);
    memset(kept, true, sizeof kept);
    if (pixels && !alpha)
        merge(pixels + first * channels + channel % channels, channels, count, values, kept);
    quantise(sink, target_scale(encoder, plane, alpha), values, count, outside);

    size_t size = dp_type_size(sink->type), stride = dp_sink_samples(sink);
    char *stored = (char *)target + (first * stride + channel) * size;
    dp_store_samples(sink->type, values, count, stored, stride);
    /* Copying the bytes keeps what a double would not: 64-bit integers, and NaN's payload. */
    for (size_t i = 0; i < count; i++)
        if (kept[i] && sink->scaled)
            memcpy(stored + i * stride * size, sample_at(series, source, first + i, from), size);
        else
            clamped[i] |= outside[i];
}

size_t dp_encode_plane(const dp_encoder *encoder, int plane, const void *source,
                       const float *pixels, void *target) {
    const dp_sink *sink = &encoder->sink;
    if (!pixels && sink->scaled && dp_sink_samples(sink) == dp_source_samples(sink->series)) {
        memcpy(target, source, dp_sink_bytes(sink));
        return 0;
    }
    size_t total = 0;
    for (size_t first = 0; first < dp_pixel_count(sink->series); first += DP_RUN) {
        bool clamped[DP_RUN] = {0};
        for (int channel = 0; channel < dp_sink_samples(sink); channel++)
            encode_run(encoder, plane, source, pixels, first, channel, target, clamped);
        for (size_t i = 0; i < DP_RUN; i++)
            total += clamped[i];
    }
    return total;
}
