#include "commands.h"
#include "console.h"
#include "fingerprint.h"
#include "inputs.h"
#include "interrupt.h"
#include "sweep_folder.h"

#include "base/error.h"
#include "fit/paper/fit.h"
#include "image/shape.h"
#include "report/study.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Snapshots are kept for every code, so those of a long list are small. */
enum { LARGE_OVERVIEW = 256, SMALL_OVERVIEW = 64, LONG_LIST = 80 };
static const double SECONDS_FOR_ESTIMATE = 2;

typedef struct sweep_run {
    const settings *call;
    dp_sweep_image *images;
    cJSON *study;
    int recalled, finished;
} sweep_run;

static dp_status read_image(const dp_input *input, const dp_scan *scan, const char *path,
                            dp_image *image, dp_error *error) {
    if (dp_input_series_count(input) > 1 || scan->slices > 1)
        return dp_fail(error, DP_ERROR_DATA, "%s: a sweep takes single images, not a volume", path);
    *image = (dp_image){scan->height, scan->width, scan->channels, NULL};
    image->pixels = calloc(dp_image_values(image), sizeof(float));
    return image->pixels ? scan->read(scan->context, 0, image->pixels, error)
                         : dp_fail_memory(error);
}

static dp_status load_truth(const settings *call, const dp_input *input, dp_sweep_image *image,
                            dp_error *error) {
    dp_input *source = NULL;
    dp_status status = open_input(call, call->truth, &source, error);
    if (!status)
        status = check_truth(input, call->inputs[0], source, call->truth, error);
    if (!status) {
        whole_input whole;
        dp_image truth = {0};
        view_whole(&whole, source, image->image.channels);
        status = read_image(source, &whole.scan, call->truth, &truth, error);
        image->truth = truth.pixels;
    }
    dp_input_close(source);
    return status;
}

static dp_status load_image(const settings *call, const char *path, dp_sweep_image *image,
                            dp_error *error) {
    dp_input *input = NULL;
    dp_status status = open_input(call, path, &input, error);
    if (!status) {
        whole_input whole;
        view_whole(&whole, input, dp_input_series(input, 0)->channels);
        image->eight_bit = is_eight_bit(dp_input_series(input, 0));
        status = read_image(input, &whole.scan, path, &image->image, error);
    }
    if (!status && call->truth)
        status = load_truth(call, input, image, error);
    dp_input_close(input);
    return status;
}

static void add_fingerprint(cJSON *record, const char *key, const char *path) {
    char hex[17];
    snprintf(hex, sizeof hex, "%" PRIx64, path ? fingerprint(path) : 0);
    cJSON_AddStringToObject(record, key, hex);
}

static dp_status describe_images(sweep_run *run, dp_error *error) {
    cJSON *images = cJSON_AddArrayToObject(run->study, "images");
    for (int i = 0; i < run->call->input_count; i++) {
        char name[NAME_MAX + 1], other[NAME_MAX + 1];
        name_of(run->call->inputs[i], name);
        for (int j = 0; j < i; j++) {
            name_of(run->call->inputs[j], other);
            if (strcmp(name, other) == 0)
                return dp_fail(error, DP_ERROR_ARGUMENT, "two images are named %s; rename one",
                               name);
        }
        cJSON *image = cJSON_CreateObject();
        cJSON_AddItemToArray(images, image);
        dp_record_text(image, "name", name);
        add_fingerprint(image, "fingerprint", run->call->inputs[i]);
    }
    return DP_OK;
}

/* Each key is the name of its option. */
static void describe_settings(cJSON *record, const settings *call, const dp_sweep_options *o) {
    static const char *const PRECISIONS[] = {"auto", "fp32", "bf16"};
    dp_record_text(record, "inits", o->inits);
    cJSON_AddNumberToObject(record, "steps", o->steps);
    cJSON_AddNumberToObject(record, "lr", o->learning_rate);
    cJSON_AddNumberToObject(record, "seeds", o->seeds);
    cJSON_AddNumberToObject(record, "sigma", o->sigma);
    add_fingerprint(record, "truth", call->truth);
    cJSON_AddNumberToObject(record, "data-range", o->data_range);
    cJSON_AddBoolToObject(record, "prune", o->prune);
    cJSON_AddStringToObject(record, "precision", PRECISIONS[o->compute.precision]);
    dp_record_text(record, "axes", call->read.axes ? call->read.axes : "");
    cJSON_AddItemToObject(
        record, "window",
        cJSON_CreateDoubleArray((double[]){call->window.low, call->window.high}, 2));
}

static bool recall(void *context, dp_trial *trial) {
    sweep_run *run = context;
    cJSON *record = load_trial(run->call->output, trial);
    bool found = dp_recall_trial(record, trial);
    cJSON_Delete(record);
    run->recalled += found;
    return found;
}

static dp_status finish(void *context, const dp_trial *trial, dp_error *error) {
    sweep_run *run = context;
    const settings *call = run->call;
    bool long_list = !call->inits || strpbrk(call->inits, "axX") || strlen(call->inits) > LONG_LIST;
    int side = long_list && !dp_is_featured(trial->init) ? SMALL_OVERVIEW : LARGE_OVERVIEW;
    cJSON *record = dp_trial_record(trial, side, call->window.low, call->window.high);
    dp_status status =
        record ? save_trial(call->output, trial, record, error) : dp_fail_memory(error);
    cJSON_Delete(record);
    run->finished++;
    return status;
}

static dp_status run_trials(sweep_run *run, dp_sweep *sweep, dp_error *error) {
    progress_meter meter = start_progress("sweep", run->call->quiet);
    bool estimated = run->call->quiet;
    dp_status status = DP_OK;
    for (dp_progress progress = {0}; !status && !progress.finished && !interrupted();) {
        status = dp_sweep_step(sweep, &progress, error);
        double elapsed = clock_seconds() - meter.start;
        if (estimated) {
            show_progress(&meter, progress.done);
        } else if (elapsed > SECONDS_FOR_ESTIMATE && !progress.finished) {
            char left[32];
            describe_time_left(elapsed, progress.done, left, sizeof left);
            say("sweep: about %s; %d runs were finished before", left, run->recalled);
            estimated = true;
        }
    }
    return status;
}

static dp_status sweep_images(sweep_run *run, dp_error *error) {
    const settings *call = run->call;
    const dp_options *given = &call->options;
    dp_sweep_options options = {.inits = call->inits ? call->inits : "all",
                                .steps = given->steps ? given->steps : DP_PAPER_STEPS,
                                .seeds = call->seeds ? call->seeds : 1,
                                .learning_rate = given->learning_rate > 0 ? given->learning_rate
                                                                          : DP_PAPER_LEARNING_RATE,
                                .sigma = given->sigma,
                                .data_range = given->data_range,
                                .prune = call->prune,
                                .shard = call->shard.index,
                                .shards = call->shard.count,
                                .compute = given->compute,
                                .recall = recall,
                                .finish = finish,
                                .context = run};
    describe_settings(cJSON_AddObjectToObject(run->study, "settings"), call, &options);
    dp_sweep *sweep = NULL;
    dp_status status = dp_sweep_create(run->images, call->input_count, &options, &sweep, error);
    if (!status)
        status = open_sweep_folder(call->output, run->study, error);
    if (!status && *dp_sweep_note(sweep))
        say("sweep: %s", dp_sweep_note(sweep));
    defer_interrupts(!status);
    if (!status)
        status = run_trials(run, sweep, error);
    dp_sweep_destroy(sweep);
    if (!status)
        status = write_sweep_results(call->output, run->study, error);
    if (!status && interrupted())
        say("interrupted; %d runs are saved in %s, and the same command does the rest",
            run->finished + run->recalled, call->output);
    else if (!status && !call->quiet)
        say("wrote results.csv and report.html in %s: %d new runs, %d from before", call->output,
            run->finished, run->recalled);
    return status;
}

dp_status run_sweep(const settings *call, dp_error *error) {
    if (call->truth && call->input_count > 1)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "--truth goes with one image; sweep each by itself");
    if (call->options.data_range > 0 && !call->truth && call->options.sigma == 0)
        return dp_fail(error, DP_ERROR_ARGUMENT, "--data-range needs --sigma or --truth");
    sweep_run run = {call, calloc(call->input_count, sizeof *run.images),
                     .study = cJSON_CreateObject()};
    dp_status status = run.images && run.study ? DP_OK : dp_fail_memory(error);
    for (int i = 0; !status && i < call->input_count; i++)
        status = load_image(call, call->inputs[i], &run.images[i], error);
    if (!status)
        status = describe_images(&run, error);
    if (!status)
        status = sweep_images(&run, error);
    for (int i = 0; run.images && i < call->input_count; i++) {
        free(run.images[i].image.pixels);
        free((void *)run.images[i].truth);
    }
    free(run.images);
    cJSON_Delete(run.study);
    return status;
}
