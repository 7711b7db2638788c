/* Opens an input, decodes it once, and serves its slices. */
#include "encode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct dp_volume {
    const dp_series *series;
    int index;
};

dp_status dp_skip(dp_input *input, const char *path, const char *reason, dp_error *error) {
    char *line = dp_arena_print(&input->arena, "%s: %s", path, reason);
    return dp_list_add(&input->skipped, &input->arena, line, error);
}

/* ---- Planes ---- */

static bool uses_spool(const dp_series *series) {
    return series->spooled && (dp_plane_count(series) > 1 || series->input->series.count > 1);
}

static dp_status fetch_plane(const dp_series *series, int plane, bool from_spool, dp_error *error) {
    dp_input *input = series->input;
    size_t bytes = dp_source_bytes(series);
    input->plane_series = NULL;
    dp_status status = from_spool
                           ? dp_read_at(input->spool, series->spool_offset + plane * (int64_t)bytes,
                                        input->plane, bytes, error)
                           : input->format->codec->read(series, plane, input->plane, error);
    DP_TRY(dp_blame(status, dp_plane_path(series, plane), error));
    input->plane_series = series;
    input->plane_index = plane;
    return DP_OK;
}

dp_status dp_read_plane(const dp_series *series, int plane, const void **samples, dp_error *error) {
    dp_input *input = series->input;
    if (input->plane_series != series || input->plane_index != plane)
        DP_TRY(fetch_plane(series, plane, uses_spool(series), error));
    *samples = input->plane;
    return DP_OK;
}

dp_status dp_read_slice(const dp_series *series, int volume, int slice, float *pixels,
                        dp_error *error) {
    if (slice < 0 || slice >= series->info.slices)
        return dp_fail(error, DP_ERROR_ARGUMENT, "there is no slice %d", slice);
    int plane = dp_stored_plane(series, volume, slice), channels = series->info.channels;
    const void *samples;
    DP_TRY(dp_read_plane(series, plane, &samples, error));
    double values[DP_RUN];
    for (size_t first = 0; first < dp_pixel_count(series); first += DP_RUN)
        for (int c = 0; c < channels; c++) {
            size_t count = dp_load_run(series, plane, samples, first, c, values);
            dp_store_samples(DP_FLOAT32, values, count, pixels + first * channels + c, channels);
        }
    return DP_OK;
}

/* ---- The first pass ---- */

static bool channels_equal(const dp_series *series, const char *samples) {
    size_t size = dp_type_size(series->info.type), step = size * dp_source_samples(series);
    for (size_t i = 0; i < dp_pixel_count(series); i++, samples += step)
        if (memcmp(samples, samples + size, 2 * size) != 0)
            return false;
    return true;
}

static void widen_range(const double *values, size_t count, double *minimum, double *maximum) {
    double low = *minimum, high = *maximum;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (size_t i = 0; i < count; i++) {
        bool finite = fabs(values[i]) < INFINITY;
        double for_low = finite ? values[i] : INFINITY, for_high = finite ? values[i] : -INFINITY;
        low = for_low < low ? for_low : low;
        high = for_high > high ? for_high : high;
    }
    *minimum = low;
    *maximum = high;
}

static void survey_plane(dp_series *series, int plane, const void *samples) {
    dp_series_info *info = &series->info;
    if (series->colours == 3 && info->channels == 1 && !channels_equal(series, samples))
        info->channels = 3;
    double values[DP_RUN];
    for (size_t first = 0; first < dp_pixel_count(series); first += DP_RUN) {
        for (int c = 0; c < series->colours; c++) {
            size_t count = dp_load_run(series, plane, samples, first, c, values);
            widen_range(values, count, &info->minimum, &info->maximum);
        }
        if (info->alpha && series->opaque) {
            size_t count = dp_load_run(series, plane, samples, first, series->colours, values);
            double full = dp_full_alpha(info->type, info->bits);
            for (size_t i = 0; i < count; i++)
                series->opaque &= values[i] == full;
        }
    }
}

static dp_status spool_plane(const dp_series *series, int64_t *spooled, dp_error *error) {
    dp_input *input = series->input;
    if (!input->spool)
        DP_TRY(dp_open_scratch(&input->spool, error));
    DP_TRY(dp_write_scratch(input->spool, *spooled, input->plane, dp_source_bytes(series), error));
    *spooled += (int64_t)dp_source_bytes(series);
    return DP_OK;
}

static dp_status survey_series(dp_series *series, int64_t *spooled, dp_error *error) {
    dp_series_info *info = &series->info;
    series->volumes = dp_arena_alloc(&series->input->arena, info->volumes, sizeof *series->volumes);
    if (!series->volumes)
        return dp_blame(dp_fail_memory(error), series->path, error);
    for (int v = 0; v < info->volumes; v++)
        series->volumes[v] = (struct dp_volume){series, v};

    info->channels = 1;
    info->minimum = INFINITY;
    info->maximum = -INFINITY;
    series->opaque = true;
    series->spool_offset = *spooled;
    for (int plane = 0; plane < dp_plane_count(series); plane++) {
        DP_TRY(fetch_plane(series, plane, false, error));
        survey_plane(series, plane, series->input->plane);
        if (uses_spool(series))
            DP_TRY(dp_blame(spool_plane(series, spooled, error), series->path, error));
    }
    if (info->minimum > info->maximum)
        info->minimum = info->maximum = NAN;
    return DP_OK;
}

dp_status dp_survey_input(dp_input *input, dp_error *error) {
    size_t largest = 0;
    for (int s = 0; s < input->series.count; s++) {
        size_t bytes = dp_source_bytes(dp_series_at(input, s));
        largest = bytes > largest ? bytes : largest;
    }
    input->plane = dp_arena_alloc(&input->arena, largest, 1);
    if (!input->plane)
        return dp_blame(dp_fail_memory(error), input->path, error);
    int64_t spooled = 0;
    for (int s = 0; s < input->series.count; s++)
        DP_TRY(survey_series(dp_series_at(input, s), &spooled, error));
    return DP_OK;
}

/* ---- Opening ---- */

static dp_status open_file(dp_input *input, dp_error *error) {
    uint8_t head[DP_HEAD_SIZE];
    DP_TRY(dp_open_file(input->path, &input->file, &input->size, head, sizeof head, error));
    if (input->size == 0)
        return dp_fail(error, DP_ERROR_DATA, "the file is empty; copy it again");
    const dp_format *format = dp_format_of_content(head);
    const dp_format *named = dp_format_of_name(input->path);
    if (!format && named)
        return dp_fail(error, DP_ERROR_DATA,
                       "it does not start as a %s file does, nor as any other supported format; "
                       "it is damaged, truncated or misnamed, so export it again",
                       named->name);
    if (!format)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "not a supported format; save it as DICOM, NIfTI, TIFF, PNG, JPEG or NPY");
    DP_TRY(dp_require_codec(format, error));
    input->format = format;
    return format->codec->open(input, error);
}

static dp_status select_series(dp_input *input, int number, dp_error *error) {
    if (number < 0 || number > input->series.count)
        return dp_fail(error, DP_ERROR_ARGUMENT, "it holds %d series; give --series 1 to %d",
                       input->series.count, input->series.count);
    if (number) {
        input->series.items[0] = input->series.items[number - 1];
        input->series.count = 1;
    }
    return DP_OK;
}

static dp_status open_path(dp_input *input, const char *path, const dp_read_options *options,
                           dp_error *error) {
    input->path = dp_arena_print(&input->arena, "%s", path);
    if (!input->path)
        return dp_fail_memory(error);
    input->axes = options->axes;
    input->lists = options->lists;
    struct stat status;
    input->folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    DP_TRY(input->folder ? dp_open_folder(input, error)
                         : dp_blame(open_file(input, error), path, error));
    DP_TRY(dp_blame(select_series(input, options->series, error), path, error));
    return dp_survey_input(input, error);
}

static dp_status hand_over(dp_input *input, dp_status status, dp_input **result) {
    if (status == DP_OK)
        *result = input;
    else
        dp_input_close(input);
    return status;
}

dp_status dp_input_open(const char *path, const dp_read_options *options, dp_input **result,
                        dp_error *error) {
    static const dp_read_options defaults;
    dp_input *input = calloc(1, sizeof *input);
    if (!input)
        return dp_fail_memory(error);
    return hand_over(input, open_path(input, path, options ? options : &defaults, error), result);
}

static dp_status read_memory(const dp_series *series, int plane, void *samples, dp_error *error) {
    (void)plane, (void)error;
    memcpy(samples, series->state, dp_source_bytes(series));
    return DP_OK;
}

static dp_status open_memory(dp_input *input, const dp_image *image, dp_error *error) {
    static const dp_codec codec = {.read = read_memory};
    static const dp_format format = {"memory", {".npy"}, .codec = &codec};
    input->format = &format;
    dp_claim claim = {1, 1, image->height, image->width, image->channels, DP_FLOAT32};
    dp_series *series;
    DP_TRY(dp_add_series(input, &claim, &series, error));
    series->state = image->pixels;
    return dp_survey_input(input, error);
}

dp_status dp_input_from_image(const dp_image *image, dp_input **result, dp_error *error) {
    dp_input *input = calloc(1, sizeof *input);
    if (!input)
        return dp_fail_memory(error);
    return hand_over(input, open_memory(input, image, error), result);
}

void dp_input_close(dp_input *input) {
    if (!input)
        return;
    if (input->state && input->format->codec->close)
        input->format->codec->close(input);
    if (input->file)
        fclose(input->file);
    if (input->spool)
        fclose(input->spool);
    dp_arena_release(&input->arena);
    free(input);
}

/* ---- Describing ---- */

int dp_input_series_count(const dp_input *input) { return input->series.count; }

const dp_series_info *dp_input_series(const dp_input *input, int series) {
    return &dp_series_at(input, series)->info;
}

const char *dp_input_skipped(const dp_input *input, int index) {
    return index < input->skipped.count ? input->skipped.items[index] : NULL;
}

const char *dp_input_suffix(const dp_input *input) {
    if (input->folder)
        return "";
    if (input->path && dp_format_of_name(input->path) == input->format)
        return input->path + strlen(input->path) - dp_suffix_length(input->path);
    return input->format->suffixes[0];
}

static dp_status read_volume(void *context, int slice, float *pixels, dp_error *error) {
    const struct dp_volume *volume = context;
    return dp_read_slice(volume->series, volume->index, slice, pixels, error);
}

dp_scan dp_input_scan(dp_input *input, int index, int volume) {
    const dp_series *series = dp_series_at(input, index);
    const dp_series_info *info = &series->info;
    dp_scan scan = {.slices = info->slices,
                    .height = info->height,
                    .width = info->width,
                    .channels = info->channels,
                    .positions = series->positions,
                    .read = read_volume,
                    .context = &series->volumes[volume]};
    if (dp_type_is_float(info->type))
        return scan;
    double stored[2], lowest = INFINITY, highest = -INFINITY;
    dp_type_range(info->type, info->bits, &stored[0], &stored[1]);
    for (int slice = 0; slice < info->slices; slice++) {
        dp_scale scale = dp_plane_scale(series, dp_stored_plane(series, volume, slice));
        double ends[] = {stored[0] * scale.slope + scale.intercept,
                         stored[1] * scale.slope + scale.intercept};
        widen_range(ends, 2, &lowest, &highest);
    }
    scan.lowest = (float)lowest;
    scan.highest = (float)highest;
    return scan;
}
