#include "batch.h"

#include "console.h"
#include "interrupt.h"
#include "job.h"
#include "stamp.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct item {
    const char *path;
    char name[NAME_MAX + 1];
    bool failed;
} item;

static bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

bool is_batch(const settings *call) {
    if (call->input_count > 1)
        return true;
    if ((call->resume || call->shard.count) && !dp_suffix_length(call->output))
        return true;
    bool to_folder = is_folder(call->output) || call->output[strlen(call->output) - 1] == '/';
    return to_folder && !is_folder(call->inputs[0]);
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const item *)a)->name, ((const item *)b)->name);
}

/* Sorted by name, so that shards agree however their shells order the inputs. */
static dp_status list_items(const settings *call, item *items, dp_error *error) {
    for (int i = 0; i < call->input_count; i++) {
        char resolved[PATH_MAX];
        items[i].path = call->inputs[i];
        name_of(items[i].path, items[i].name);
        bool only_dots = !items[i].name[strspn(items[i].name, ".")];
        if (only_dots && realpath(items[i].path, resolved))
            name_of(resolved, items[i].name);
    }
    qsort(items, call->input_count, sizeof *items, by_name);
    for (int i = 1; i < call->input_count; i++)
        if (by_name(&items[i - 1], &items[i]) == 0)
            return dp_fail(error, DP_ERROR_ARGUMENT,
                           "%s and %s would both be written as %s; give them separate batches",
                           items[i - 1].path, items[i].path, items[i].name);
    return DP_OK;
}

static dp_status read_nothing(void *context, int slice, float *pixels, dp_error *error) {
    (void)context, (void)slice, (void)error;
    *pixels = 0;
    return DP_OK;
}

static dp_status write_nothing(void *context, int slice, const float *pixels, dp_error *error) {
    (void)context, (void)slice, (void)pixels, (void)error;
    return DP_OK;
}

/* Tries the options on one pixel, so that a wrong call fails once and not for every input. */
static dp_status try_options(const settings *call, dp_error *error) {
    dp_scan pixel = {1, 1, 1, 1, .read = read_nothing, .write = write_nothing};
    dp_options options = call->options;
    options.model = NULL; /* whether it fits depends on the input */
    options.model_size = 0;
    dp_denoiser *denoiser;
    dp_status status = dp_denoiser_create(&pixel, &options, &denoiser, error);
    dp_denoiser_destroy(denoiser);
    return status;
}

/* A name that gives no format gets an ending, except that DICOM files often go without. */
static const char *missing_suffix(const item *source, const dp_input *input) {
    bool dicom = !strcmp(dp_input_series(input, 0)->format, "DICOM");
    return dicom || dp_suffix_length(source->name) ? "" : dp_input_suffix(input);
}

static dp_status fit_and_stamp(job *work, const item *source, const stamp *mark, dp_error *error) {
    char name[2 * NAME_MAX], path[PATH_MAX];
    snprintf(name, sizeof name, "%s%s", source->name, missing_suffix(source, work->input));
    const char *folder = work->call->output;
    snprintf(path, sizeof path, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
             name);
    dp_status status = prepare_job(work, path, error);
    if (!status)
        status = fit_job(work, error);
    if (!status) /* first, so that a kill leaves no result without a stamp */
        status = write_stamp(mark, name, NULL, error);
    if (!status)
        status = commit_job(work, error);
    if (!status && !interrupted())
        status = write_stamp(mark, name, work->record, error);
    return status;
}

/* Returns the item's record, which holds "error" if it failed. */
static cJSON *denoise_item(const settings *batch, item *source, const char *label) {
    settings call = *batch;
    job work = {&call, source->path, label, .start = clock_seconds()};
    stamp mark;
    find_stamp(&mark, &call, source->path, source->name);
    call.overwrite.force |= was_unfinished(&mark);

    dp_error error;
    cJSON *record = finished_record(&mark);
    if (record) {
        if (!call.quiet)
            say("%s: finished earlier", source->path);
    } else if (!dp_input_open(source->path, &call.read, &work.input, &error) &&
               !fit_and_stamp(&work, source, &mark, &error)) {
        record = cJSON_Duplicate(work.record, true);
    } else {
        say("%s", error.message);
        source->failed = true;
        record = cJSON_CreateObject();
        dp_record_text(record, "error", error.message);
    }
    dp_record_text(record, "input", source->name);
    end_job(&work);
    cJSON_Delete(mark.found);
    return record;
}

static dp_status list_failures(const item *items, int count, int tried, dp_error *error) {
    int failures = 0;
    for (int i = 0; i < count; i++)
        if (items[i].failed) {
            say("failed: %s", items[i].path);
            failures++;
        }
    return failures ? dp_fail(error, DP_ERROR_DATA, "%d of %d inputs failed", failures, tried)
                    : DP_OK;
}

static dp_status denoise_items(const settings *call, item *items, dp_error *error) {
    int64_t stride = call->shard.count ? call->shard.count : 1;
    int total = (int)((call->input_count - call->shard.index + stride - 1) / stride), tried = 0;
    cJSON *records = cJSON_CreateArray();
    for (; tried < total && !interrupted(); tried++) {
        item *source = &items[call->shard.index + tried * stride];
        char label[NAME_MAX + 32];
        snprintf(label, sizeof label, "%d/%d %s", tried + 1, total, source->name);
        defer_interrupts(false);
        cJSON_AddItemToArray(records, denoise_item(call, source, label));
    }
    dp_status status = DP_OK;
    if (interrupted())
        say("run the same command with --resume to finish the batch");
    else
        status = write_record(call->json, &call->overwrite, records, error);
    cJSON_Delete(records);
    return status ? status : list_failures(items, call->input_count, tried, error);
}

static dp_status make_folder(const char *path, bool *made, dp_error *error) {
    if (dp_suffix_length(path) && !is_folder(path))
        return dp_fail(error, DP_ERROR_ARGUMENT, "%s: several inputs need a folder for -o", path);
    *made = mkdir(path, 0777) == 0;
    if (*made || (errno == EEXIST && is_folder(path) && access(path, W_OK) == 0))
        return DP_OK;
    return dp_fail(error, DP_ERROR_IO, "%s: cannot write to this folder (%s); choose another", path,
                   strerror(errno));
}

dp_status denoise_batch(const settings *call, dp_error *error) {
    item *items = calloc(call->input_count, sizeof *items);
    if (!items)
        return dp_fail_memory(error);
    bool made = false;
    dp_status status = list_items(call, items, error);
    if (!status)
        status = call->command->bit == DENOISE ? try_options(call, error) : DP_OK;
    if (!status)
        status = make_folder(call->output, &made, error);
    if (!status)
        status = check_side_outputs(call, error);
    if (!status)
        status = denoise_items(call, items, error);
    if (status && made && !call->shard.count) /* other shards may be about to use it */
        rmdir(call->output);                  /* if it is empty */
    free(items);
    return status;
}
