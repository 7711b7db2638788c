/* Plans an output, and leads its slices into one file or a folder of them. */
#include "encode.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct output_volume {
    dp_output *output;
    int series, index;
} output_volume;

typedef struct output_series {
    dp_encoder encoder;
    output_volume *volumes;
} output_series;

struct dp_output {
    dp_arena arena;
    dp_input *input;
    const char *path;
    dp_write_options options;
    const dp_format *format;
    bool folder;
    int series_count;
    output_series *series;
    void *plane;

    dp_atomic atomic;
    dp_sink *begun;  /* the sink whose file is open */
    FILE *reordered; /* holds a series whose file wants its planes in another order */
    int next_series, next_plane;
    size_t clamped;
};

/* ---- Planning ---- */

/* DICOM files are often named by a UID, whose last part is no ending. */
static bool has_ending(const char *path) {
    const char *dot = strrchr(dp_base_name(path), '.');
    return dot && isalpha((unsigned char)dot[1]);
}

static dp_status choose_format(dp_output *output, dp_error *error) {
    const dp_input *input = output->input;
    output->format = dp_format_of_name(output->path);
    if (output->format)
        return dp_require_codec(output->format, error);
    bool slash = dp_ends_with(output->path, "/"), plain = !has_ending(output->path);
    if (input->folder ? !plain : !dp_is_dicom(input) || !plain || slash)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "the name gives no format; end it with .npy, .nii, .nii.gz, .tif, .png, "
                       ".jpg or .dcm%s",
                       input->folder ? ", or with / for a folder" : "");
    output->format = input->format;
    output->folder = input->folder;
    return DP_OK;
}

static dp_status count_series(dp_output *output, dp_error *error) {
    dp_input *input = output->input;
    int count = output->series_count = input->series.count;
    if (count == 1 || output->folder || (!input->folder && output->format->several_series))
        return DP_OK;
    if (input->folder)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "one file cannot hold the input's %d series; name a folder, or pick one "
                       "with --series (deepprior info lists them)",
                       count);
    output->series_count = 1;
    char reason[128];
    snprintf(reason, sizeof reason,
             "%d more series of another size or type; pick one with --series, or write .tif",
             count - 1);
    return dp_skip(input, input->path, reason, error);
}

static dp_status plan_series(dp_output *output, int index, dp_error *error) {
    const dp_series *series = dp_series_at(output->input, index);
    const dp_format *format = output->format;
    output_series *planned = &output->series[index];
    dp_sink *sink = &planned->encoder.sink;
    *sink = (dp_sink){.series = series, .options = &output->options, .path = output->path};
    sink->planes = output->folder && series->files ? 1 : dp_plane_count(series);
    bool same_file = format == output->input->format && !series->files;
    if (sink->planes > 1 && !format->stacks && !same_file)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "one %s file cannot hold these %d slices; write %s.tif, .nii or .npy",
                       format->name, sink->planes, output->input->folder ? "a folder, " : "");
    DP_TRY(dp_plan_encoder(&planned->encoder, format, error));

    planned->volumes = dp_arena_alloc(&output->arena, series->info.volumes, sizeof(output_volume));
    if (!planned->volumes)
        return dp_fail_memory(error);
    for (int v = 0; v < series->info.volumes; v++)
        planned->volumes[v] = (output_volume){output, index, v};
    return DP_OK;
}

static dp_status protect_input(dp_output *output, dp_error *error) {
    dp_overwrite *overwrite = &output->options.overwrite;
    const char **inputs =
        dp_arena_alloc(&output->arena, overwrite->input_count + 1, sizeof *inputs);
    if (!inputs)
        return dp_fail_memory(error);
    for (int i = 0; i < overwrite->input_count; i++)
        inputs[i] = overwrite->inputs[i];
    if (output->input->path)
        inputs[overwrite->input_count++] = output->input->path;
    overwrite->inputs = inputs;
    return DP_OK;
}

static dp_status plan(dp_output *output, dp_error *error) {
    DP_TRY(choose_format(output, error));
    DP_TRY(count_series(output, error));
    DP_TRY(protect_input(output, error));
    output->series = dp_arena_alloc(&output->arena, output->series_count, sizeof *output->series);
    if (!output->series)
        return dp_fail_memory(error);
    size_t largest = 0;
    for (int s = 0; s < output->series_count; s++) {
        DP_TRY(plan_series(output, s, error));
        size_t bytes = dp_sink_bytes(&output->series[s].encoder.sink);
        largest = bytes > largest ? bytes : largest;
    }
    output->plane = dp_arena_alloc(&output->arena, largest, 1);
    return output->plane ? DP_OK : dp_fail_memory(error);
}

static bool names_slice(const char *name) {
    const dp_format *format = dp_format_of_name(name);
    return format && format->folders;
}

static dp_status open_atomic(dp_output *output, dp_error *error) {
    const dp_overwrite *overwrite = &output->options.overwrite;
    return output->folder
               ? dp_atomic_open_folder(&output->atomic, output->path, overwrite, names_slice, error)
               : dp_atomic_open(&output->atomic, output->path, overwrite, error);
}

/* Fails now if the disk is plainly too small. */
static dp_status rehearse(dp_output *output, dp_error *error) {
    double bytes = 0;
    for (int s = 0; s < output->series_count; s++) {
        const dp_sink *sink = &output->series[s].encoder.sink;
        if (!sink->compressed)
            bytes += (double)dp_sink_bytes(sink) * dp_plane_count(sink->series);
    }
    DP_TRY(open_atomic(output, error));
    dp_status status = dp_atomic_require_space(&output->atomic, bytes, error);
    dp_atomic_discard(&output->atomic);
    return dp_blame(status, output->path, error);
}

dp_status dp_output_create(const char *path, dp_input *input, const dp_write_options *options,
                           dp_output **result, dp_error *error) {
    dp_output *output = calloc(1, sizeof *output);
    if (!output)
        return dp_fail_memory(error);
    output->input = input;
    if (options)
        output->options = *options;
    output->path = dp_arena_print(&output->arena, "%s", path);
    dp_status status =
        dp_blame(output->path ? plan(output, error) : dp_fail_memory(error), path, error);
    if (status == DP_OK)
        status = rehearse(output, error);
    if (status == DP_OK)
        *result = output;
    else
        dp_output_close(output);
    return status;
}

/* ---- Files ---- */

static dp_status create_in_folder(dp_output *output, dp_sink *sink, int plane, dp_error *error) {
    const dp_series *series = sink->series;
    const dp_format *format = output->format;
    char folder[PATH_MAX + 64], path[2 * PATH_MAX];
    bool nested = output->series_count > 1 && series->name;
    snprintf(folder, sizeof folder, "%s/%s", output->atomic.partial, nested ? series->name : "");
    if (nested && plane == 0 && mkdir(folder, 0777) != 0)
        return dp_fail_system(error, "write it");
    if (format->keeps_names)
        snprintf(path, sizeof path, "%s/%s", folder, dp_base_name(dp_plane_path(series, plane)));
    else
        snprintf(path, sizeof path, "%s/%06d%s", folder, plane + 1, format->suffixes[0]);
    sink->file = fopen(path, "w+bx");
    return sink->file ? DP_OK : dp_fail_system(error, "write it");
}

static dp_status begin_file(dp_output *output, dp_sink *sink, int plane, dp_error *error) {
    const dp_codec *codec = output->format->codec;
    if (output->folder)
        DP_TRY(create_in_folder(output, sink, plane, error));
    else
        sink->file = output->atomic.file;
    output->begun = sink;
    return codec->begin ? codec->begin(sink, plane, error) : DP_OK;
}

static dp_status end_file(dp_output *output, dp_sink *sink, dp_error *error) {
    output->begun = NULL;
    if (output->format->codec->release)
        output->format->codec->release(sink);
    sink->state = NULL;
    if (output->folder && fclose(sink->file) != 0)
        return dp_fail_system(error, "write it");
    return DP_OK;
}

/* A failed write explains a codec's failure better than the codec does. */
static dp_status written(const dp_sink *sink, dp_status status, dp_error *error) {
    return sink->file && ferror(sink->file) ? dp_fail_system(error, "write it") : status;
}

/* `position` counts the series' planes as they go into files. */
static dp_status emit(dp_output *output, dp_sink *sink, int position, int plane, dp_error *error) {
    const dp_codec *codec = output->format->codec;
    if (position % sink->planes == 0) {
        sink->file = NULL;
        DP_TRY(written(sink, begin_file(output, sink, plane, error), error));
    }
    DP_TRY(written(sink, codec->write(sink, plane, output->plane, error), error));
    if ((position + 1) % sink->planes != 0)
        return DP_OK;
    if (codec->finish)
        DP_TRY(written(sink, codec->finish(sink, error), error));
    return end_file(output, sink, error);
}

/* Holds each plane back until the last has come, then emits them in their stored order. */
static dp_status emit_reordered(dp_output *output, dp_sink *sink, int plane, dp_error *error) {
    int64_t bytes = (int64_t)dp_sink_bytes(sink);
    int count = dp_plane_count(sink->series);
    if (!output->reordered)
        DP_TRY(dp_open_scratch(&output->reordered, error));
    DP_TRY(dp_write_scratch(output->reordered, plane * bytes, output->plane, bytes, error));
    if (output->next_plane + 1 < count)
        return DP_OK;
    for (int stored = 0; stored < count; stored++) {
        DP_TRY(dp_read_at(output->reordered, stored * bytes, output->plane, bytes, error));
        DP_TRY(emit(output, sink, stored, stored, error));
    }
    return DP_OK;
}

/* ---- Writing ---- */

static dp_status write_next(dp_output *output, const float *pixels, dp_error *error) {
    dp_encoder *encoder = &output->series[output->next_series].encoder;
    dp_sink *sink = &encoder->sink;
    const dp_series *series = sink->series;
    if (!output->atomic.open)
        DP_TRY(open_atomic(output, error));
    int plane = dp_stored_plane(series, 0, output->next_plane);
    const void *source;
    DP_TRY(dp_read_plane(series, plane, &source, error));
    output->clamped += dp_encode_plane(encoder, plane, source, pixels, output->plane);

    bool reorder = series->order && (sink->native || output->format->any_shape);
    dp_status status = reorder ? emit_reordered(output, sink, plane, error)
                               : emit(output, sink, output->next_plane, plane, error);
    DP_TRY(dp_blame(status, output->path, error));
    if (++output->next_plane == dp_plane_count(series)) {
        output->next_plane = 0;
        output->next_series++;
    }
    return DP_OK;
}

static dp_status read_volume(void *context, int slice, float *pixels, dp_error *error) {
    const output_volume *volume = context;
    return dp_read_slice(dp_series_at(volume->output->input, volume->series), volume->index, slice,
                         pixels, error);
}

static dp_status write_volume(void *context, int slice, const float *pixels, dp_error *error) {
    const output_volume *volume = context;
    dp_output *output = volume->output;
    int slices = dp_input_series(output->input, volume->series)->slices;
    if (volume->series != output->next_series ||
        volume->index * slices + slice != output->next_plane)
        return dp_fail(error, DP_ERROR_ARGUMENT, "%s: slices must be written in order",
                       output->path);
    return write_next(output, pixels, error);
}

dp_scan dp_output_scan(dp_output *output, int series, int volume) {
    dp_scan scan = dp_input_scan(output->input, series, volume);
    scan.read = read_volume;
    scan.write = write_volume;
    scan.context = &output->series[series].volumes[volume];
    return scan;
}

dp_status dp_output_copy(dp_output *output, dp_error *error) {
    while (output->next_series < output->series_count)
        DP_TRY(write_next(output, NULL, error));
    return DP_OK;
}

dp_status dp_output_commit(dp_output *output, dp_error *error) {
    if (output->next_series < output->series_count)
        return dp_fail(error, DP_ERROR_ARGUMENT, "%s: not every slice was written", output->path);
    return dp_atomic_commit(&output->atomic, error);
}

int dp_output_series_count(const dp_output *output) { return output->series_count; }
size_t dp_output_clamped(const dp_output *output) { return output->clamped; }
const char *dp_output_note(const dp_output *output) { return output->series[0].encoder.sink.note; }

void dp_output_close(dp_output *output) {
    if (!output)
        return;
    if (output->begun)
        end_file(output, output->begun, NULL);
    if (output->reordered)
        fclose(output->reordered);
    dp_atomic_discard(&output->atomic);
    dp_arena_release(&output->arena);
    free(output);
}
