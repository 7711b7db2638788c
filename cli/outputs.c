#include "outputs.h"

#include "console.h"
#include "inputs.h"

#include "base/error.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

dp_status create_result(result_file *result, const settings *call, const char *path,
                        dp_input *input, dp_write_options how, dp_error *error) {
    result->path = path;
    describe_recipe(call, result->recipe, sizeof result->recipe);
    how.recipe = result->recipe;
    how.overwrite = call->overwrite;
    if (call->window.low < call->window.high) {
        how.window_low = call->window.low;
        how.window_high = call->window.high;
        how.window_only_if_needed = false;
    }
    dp_status status = dp_output_create(path, input, &how, &result->output, error);
    if (!status)
        list_skipped(input);
    return status;
}

dp_status commit_result(result_file *result, dp_error *error) {
    dp_status status = dp_output_commit(result->output, error);
    if (status)
        return status;
    if (dp_output_clamped(result->output))
        say("%s: %zu pixels lay outside the output's range and were clamped", result->path,
            dp_output_clamped(result->output));
    if (dp_output_note(result->output))
        say("%s: %s", result->path, dp_output_note(result->output));
    return DP_OK;
}

dp_status write_result(const settings *call, dp_input *input, dp_write_options how,
                       dp_status (*fill)(const settings *call, dp_input *input, dp_output *output,
                                         dp_error *error),
                       dp_error *error) {
    result_file result = {0};
    dp_status status = create_result(&result, call, call->output, input, how, error);
    if (!status)
        status = fill(call, input, result.output, error);
    if (!status)
        status = commit_result(&result, error);
    dp_output_close(result.output);
    return status;
}

dp_status copy_pixels(const settings *call, dp_input *input, dp_output *output, dp_error *error) {
    (void)call, (void)input;
    return dp_output_copy(output, error);
}

static bool is_standard_output(const char *path) {
    return !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
}

/* Neither file need exist. */
static bool same_place(const char *a, const char *b) {
    const char *paths[] = {a, b};
    char names[2][NAME_MAX + 1], folders[2][PATH_MAX];
    for (int i = 0; i < 2; i++) {
        char copy[PATH_MAX];
        snprintf(copy, sizeof copy, "%s", paths[i]);
        name_of(paths[i], names[i]);
        if (!realpath(dirname(copy), folders[i]))
            return false;
    }
    return !strcmp(names[0], names[1]) && !strcmp(folders[0], folders[1]);
}

dp_status check_not_side_output(const settings *call, const char *path, const option_spec *after,
                                dp_error *error) {
    while ((after = next_given(call, SIDE_OUTPUT, after)))
        if (same_place(path, given_value(call, after)))
            return dp_fail(error, DP_ERROR_ARGUMENT,
                           "%s: two outputs have this name; give --%s another", path, after->name);
    return DP_OK;
}

dp_status check_side_outputs(const settings *call, dp_error *error) {
    dp_status status = DP_OK;
    for (const option_spec *option = NULL;
         !status && (option = next_given(call, SIDE_OUTPUT, option));) {
        const char *path = given_value(call, option);
        status = check_not_side_output(call, path, option, error);
        if (!status && !is_standard_output(path))
            status = dp_atomic_check(path, &call->overwrite, error);
    }
    return status;
}

dp_status write_whole_file(const char *path, const dp_overwrite *overwrite, file_writer *write,
                           const void *content, dp_error *error) {
    if (!path)
        return DP_OK;
    if (is_standard_output(path))
        return write(content, stdout, error);
    dp_atomic atomic = {0};
    dp_status status = dp_atomic_open(&atomic, path, overwrite, error);
    if (!status)
        status = write(content, atomic.file, error);
    if (!status)
        status = dp_atomic_commit(&atomic, error);
    dp_atomic_discard(&atomic);
    return status;
}

static dp_status write_json(const void *record, FILE *file, dp_error *error) {
    return dp_write_json(record, file, error);
}

dp_status write_record(const char *path, const dp_overwrite *overwrite, const cJSON *record,
                       dp_error *error) {
    return write_whole_file(path, overwrite, write_json, record, error);
}

void add_shape(cJSON *record, const dp_series_info *info) {
    int sizes[] = {info->volumes, info->slices, info->height, info->width, info->channels};
    bool shown[] = {info->volumes > 1, info->volumes * info->slices > 1, true, true,
                    info->channels > 1};
    int shape[5], count = 0;
    char axes[6] = {0};
    for (int i = 0; i < 5; i++)
        if (shown[i]) {
            axes[count] = "TZYXC"[i];
            shape[count++] = sizes[i];
        }
    cJSON_AddItemToObject(record, "shape", cJSON_CreateIntArray(shape, count));
    cJSON_AddStringToObject(record, "axes", axes);
}
