#include "fit/view.h"

#include "base/error.h"
#include "base/memory.h"
#include "image/padding.h"

#include <math.h>

static size_t pixel_count(const dp_scan_view *view) {
    return (size_t)view->source.height * view->source.width;
}

static dp_status hold(dp_scan_view *view, int slice, dp_error *error) {
    if (view->held == slice)
        return DP_OK;
    view->held = -1;
    dp_status status = view->source.read(view->source.context, slice, view->slice.pixels, error);
    if (!status)
        status = dp_find_missing(&view->slice, view->missing, error);
    if (!status)
        view->held = slice;
    return status;
}

static dp_status read_slice(void *context, int slice, float *pixels, dp_error *error) {
    dp_scan_view *view = context;
    dp_status status = hold(view, slice, error);
    if (status)
        return status;
    int stored = view->source.channels, seen = view->channels;
    for (int c = 0; c < seen; c++)
        for (size_t i = 0, count = pixel_count(view); i < count; i++)
            pixels[i * seen + c] = view->missing[i] ? NAN : view->slice.pixels[i * stored + c];
    return DP_OK;
}

/* Overwrites the held slice's measured pixels; returns false if a result is not finite. */
static bool merge_result(dp_scan_view *view, const float *result) {
    bool limited = view->source.lowest < view->source.highest, finite = true;
    float lowest = limited ? view->source.lowest : -INFINITY;
    float highest = limited ? view->source.highest : INFINITY;
    float keep = view->keep_noise;
    int stored = view->source.channels, seen = view->channels;
    for (int c = 0; c < stored; c++)
        for (size_t i = 0, count = pixel_count(view); i < count; i++) {
            if (view->missing[i])
                continue;
            float *pixel = &view->slice.pixels[i * stored + c];
            float value = (1 - keep) * result[i * seen + (seen > 1 ? c : 0)] + keep * *pixel;
            finite &= isfinite(value) != 0;
            value = value < lowest ? lowest : value;
            *pixel = value > highest ? highest : value;
        }
    return finite;
}

static dp_status write_slice(void *context, int slice, const float *pixels, dp_error *error) {
    dp_scan_view *view = context;
    dp_status status = hold(view, slice, error);
    if (status)
        return status;
    view->held = -1;
    if (!merge_result(view, pixels))
        return dp_fail(error, DP_ERROR_DATA, "the fit diverged; use a lower learning rate");
    return view->source.write(view->source.context, slice, view->slice.pixels, error);
}

static bool has_colour(const dp_scan_view *view) {
    for (size_t i = 0; i < pixel_count(view); i++) {
        const float *pixel = view->slice.pixels + 3 * i;
        if (!view->missing[i] && (pixel[0] != pixel[1] || pixel[0] != pixel[2]))
            return true;
    }
    return false;
}

static dp_status count_channels(dp_scan_view *view, dp_error *error) {
    view->channels = 1;
    for (int slice = 0; slice < view->source.slices && view->channels < view->source.channels;
         slice++) {
        dp_status status = hold(view, slice, error);
        if (status)
            return status;
        if (has_colour(view))
            view->channels = 3;
    }
    return DP_OK;
}

dp_status dp_scan_view_open(dp_scan_view *view, const dp_scan *source, double keep_noise,
                            dp_scan *seen, dp_error *error) {
    *view = (dp_scan_view){.source = *source,
                           .keep_noise = (float)keep_noise,
                           .slice = {source->height, source->width, source->channels, NULL},
                           .held = -1};
    size_t values = pixel_count(view) * source->channels;
    dp_status status = dp_require_memory(3 * values * sizeof(float), error);
    if (status)
        return status;
    view->slice.pixels = dp_alloc(values, sizeof(float));
    view->missing = dp_alloc(pixel_count(view), 1);
    if (!view->slice.pixels || !view->missing)
        return dp_fail_memory(error);
    status = count_channels(view, error);

    *seen = *source;
    seen->channels = view->channels;
    seen->read = read_slice;
    seen->write = write_slice;
    seen->context = view;
    return status;
}

void dp_scan_view_close(dp_scan_view *view) {
    dp_free(view->slice.pixels);
    dp_free(view->missing);
}
