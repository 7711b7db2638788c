#include "job.h"

#include "console.h"
#include "interrupt.h"

#include "base/error.h"
#include "image/shape.h"
#include "operator/radon.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One volume's fit. It stands between the denoiser and the files, to watch the result go by. */
typedef struct volume_fit {
    job *work;
    int series, volume;
    dp_scan files;
    crossing ends;    /* behind `files`, for an inverse problem */
    bool file_failed; /* such errors name their file already */
    dp_denoiser *denoiser;
} volume_fit;

static bool is_inverse(const job *work) { return work->call->command->bit & INVERSE; }

/* An input of the result's shape. */
static dp_input *model_input(const job *work) {
    return work->task.resized ? work->task.resized : work->input;
}

static bool is_main(const volume_fit *fit) {
    return fit->series == fit->work->main_series && fit->volume == 0;
}

static dp_status read_slice(void *context, int slice, float *pixels, dp_error *error) {
    volume_fit *fit = context;
    dp_status status = fit->files.read(fit->files.context, slice, pixels, error);
    fit->file_failed |= status != DP_OK;
    return status;
}

static dp_status compare_slice(job *work, int slice, const float *pixels, dp_error *error) {
    const dp_scan *truth = &work->truth.scan;
    dp_image result = work->true_slice;
    result.pixels = (float *)pixels;
    /* A single slice is held already, and the denoiser is using it. */
    dp_status status = truth->slices > 1
                           ? truth->read(truth->context, slice, work->true_slice.pixels, error)
                           : DP_OK;
    if (!status)
        dp_comparison_add(&work->comparison, &result, work->true_slice.pixels);
    return status;
}

static dp_status read_back_projection(void *context, int slice, float *pixels, dp_error *error) {
    const volume_fit *fit = context;
    const dp_scan *views = &fit->files;
    float *data = calloc((size_t)views->height * views->width * views->channels, sizeof *data);
    dp_status status =
        data ? views->read(views->context, slice, data, error) : dp_fail_memory(error);
    if (!status)
        status = dp_back_project_filtered(fit->work->task.op.context, data, views->channels, pixels,
                                          error);
    free(data);
    return status;
}

/* What the report shows beside the result. */
static dp_scan scan_before(volume_fit *fit) {
    if (fit->work->call->command->bit == RECONSTRUCT)
        return (dp_scan){.read = read_back_projection, .context = fit};
    return is_inverse(fit->work) ? fit->ends.to : fit->files;
}

static dp_status write_slice(void *context, int slice, const float *pixels, dp_error *error) {
    volume_fit *fit = context;
    job *work = fit->work;
    dp_status status = DP_OK;
    if (work->truth_input)
        status = compare_slice(work, fit->volume * fit->files.slices + slice, pixels, error);
    dp_scan before = scan_before(fit);
    if (!status && work->page && is_main(fit))
        status = dp_page_add_slice(work->page, &before, slice, pixels, error);
    if (!status)
        status = fit->files.write(fit->files.context, slice, pixels, error);
    fit->file_failed |= status != DP_OK;
    return status;
}

static dp_status explain(const volume_fit *fit, dp_status status, dp_error *error) {
    const job *work = fit->work;
    if (fit->file_failed)
        return status;
    if (work->call->model && !fit->denoiser) /* it may be the model that was refused */
        blame(work->call->model, status, error);
    return blame(work->input_path, status, error);
}

static dp_status create_denoiser(volume_fit *fit, dp_error *error) {
    const job *work = fit->work;
    dp_options options = work->call->options;
    if (work->truth_input && (work->truth.scan.slices == 1 || options.stop == DP_STOP_TRUTH))
        options.truth = &work->true_slice;
    options.data_range = options.truth ? work->comparison.data_range : 0;
    dp_scan scan = fit->files;
    scan.read = read_slice;
    scan.write = write_slice;
    scan.context = fit;
    if (is_inverse(work))
        return dp_inverse_create(&work->task.op, &scan, &options, &fit->denoiser, error);
    return dp_denoiser_create(&scan, &options, &fit->denoiser, error);
}

static dp_status open_truth(job *work, dp_error *error) {
    const settings *call = work->call;
    dp_status status = open_counterpart(call, call->truth, &work->truth_input, error);
    if (!status)
        status =
            check_truth(model_input(work), work->task.resized ? "the result" : work->input_path,
                        work->truth_input, call->truth, error);
    if (status)
        return status;
    const dp_series_info *info = dp_input_series(work->truth_input, 0);
    int channels = dp_input_series(work->input, 0)->channels;
    if (info->volumes > 1 && call->options.stop == DP_STOP_TRUTH)
        return dp_fail(error, DP_ERROR_ARGUMENT, "--stop truth is for single images");
    view_whole(&work->truth, work->truth_input, channels);
    work->comparison.data_range = peak_of(info, call->options.data_range);
    work->true_slice = (dp_image){info->height, info->width, channels, NULL};
    work->true_slice.pixels = calloc(dp_image_values(&work->true_slice), sizeof(float));
    if (!work->true_slice.pixels)
        return dp_fail_memory(error);
    return work->truth.scan.read(&work->truth, 0, work->true_slice.pixels, error);
}

/* So that no series is refused after an earlier one has been fitted. */
static dp_status try_later_series(job *work, dp_error *error) {
    dp_status status = DP_OK;
    for (int series = 1; series < dp_output_series_count(work->result.output) && !status;
         series++) {
        volume_fit fit = {work, series, .files = dp_input_scan(work->input, series, 0)};
        status = explain(&fit, create_denoiser(&fit, error), error);
        dp_denoiser_destroy(fit.denoiser);
    }
    return status;
}

dp_status prepare_job(job *work, const char *output_path, dp_error *error) {
    const settings *call = work->call;
    dp_status status = check_not_side_output(call, output_path, NULL, error);
    if (!status && is_inverse(work))
        status = open_problem(&work->task, call, work->input, work->input_path, error);
    if (!status && call->truth)
        status = open_truth(work, error);
    if (!status)
        status = create_result(
            &work->result, call, output_path, model_input(work),
            (dp_write_options){.label = is_inverse(work) ? "restored" : "denoised"}, error);
    if (status)
        return status;
    if (work->task.resized && dp_input_series(work->task.resized, 0)->geometry.placed &&
        strcasestr(output_path, ".dcm"))
        say("%s: DICOM of a new size has no geometry or patient; .nii keeps the geometry",
            output_path);
    work->main_series = main_series(work->input, dp_output_series_count(work->result.output));
    if (call->report)
        status = dp_page_create(dp_input_series(model_input(work), work->main_series), &work->page,
                                error);
    return status ? status : try_later_series(work, error);
}

/* How far the whole input has come, by pixels. */
typedef struct job_progress {
    progress_meter meter;
    double done, share; /* before this volume, and of it */
    int unfitted;       /* volumes that a Ctrl-C left without a step */
} job_progress;

static dp_status run_steps(volume_fit *fit, job_progress *overall, dp_error *error) {
    job *work = fit->work;
    bool keep_curve = is_main(fit) && (work->call->curve || work->page), stopped = false;
    dp_status status = DP_OK;
    for (dp_progress progress = {0}; !status && !progress.finished;) {
        if (interrupted() && !stopped) {
            dp_denoiser_stop(fit->denoiser);
            stopped = true;
        }
        status = dp_denoiser_step(fit->denoiser, &progress, error);
        if (!status && keep_curve && progress.step > 0)
            status = dp_curve_add(&work->curve, &progress, error);
        if (!status && !progress.finished)
            show_progress(&overall->meter, overall->done + overall->share * progress.done);
    }
    return status;
}

static cJSON *describe_fit(const volume_fit *fit, job_progress *overall) {
    const job *work = fit->work;
    const dp_series_info *info = dp_input_series(model_input(work), fit->series);
    dp_record outcome;
    dp_denoiser_record(fit->denoiser, &outcome);
    overall->unfitted +=
        interrupted() && outcome.steps == 0 && !work->call->model && !is_inverse(work);

    cJSON *record = cJSON_CreateObject();
    char series[32] = "", volume[32] = "";
    if (dp_input_series_count(work->input) > 1) {
        cJSON_AddNumberToObject(record, "series", info->number);
        snprintf(series, sizeof series, ", series %d", info->number);
    }
    if (info->volumes > 1) {
        cJSON_AddNumberToObject(record, "volume", fit->volume + 1);
        snprintf(volume, sizeof volume, ", volume %d", fit->volume + 1);
    }
    if (*outcome.note)
        say("%s%s%s: %s", work->input_path, series, volume, outcome.note);
    add_shape(record, info);
    dp_record_fit(record, &outcome);
    return record;
}

static dp_status fit_volume(volume_fit *fit, job_progress *overall, cJSON *fits, dp_error *error) {
    job *work = fit->work;
    dp_output *output = work->result.output;
    fit->files = is_inverse(work) ? cross_volume(&fit->ends, work->input, output, fit->volume)
                                  : dp_output_scan(output, fit->series, fit->volume);
    dp_status status = create_denoiser(fit, error);
    defer_interrupts(true);
    if (!status)
        status = run_steps(fit, overall, error);
    if (!status)
        cJSON_AddItemToArray(fits, describe_fit(fit, overall));
    if (!status && is_main(fit) && work->call->save_model)
        dp_denoiser_save_model(fit->denoiser, &work->model, &work->model_size, &work->model_error);
    status = explain(fit, status, error);
    dp_denoiser_destroy(fit->denoiser);
    overall->done += overall->share;
    return status;
}

static void complete_record(job *work) {
    char seed[24];
    snprintf(seed, sizeof seed, "%" PRIu64, work->call->options.seed); /* a double could round it */
    cJSON_AddRawToObject(work->record, "seed", seed);
    cJSON_AddNumberToObject(work->record, "seconds",
                            round(1e3 * (clock_seconds() - work->start)) / 1e3);
    cJSON_AddStringToObject(work->record, "command", work->call->command->name);
    cJSON_AddStringToObject(work->record, "version", dp_version());
    cJSON *options = cJSON_AddObjectToObject(work->record, "options");
    for (const option_spec *option = NULL;
         (option = next_given(work->call, DECIDES_PIXELS, option));)
        dp_record_text(options, option->name, given_value(work->call, option));
    dp_metrics metrics;
    if (work->truth_input && !dp_comparison_result(&work->comparison, &metrics, NULL))
        dp_record_metrics(work->record, &metrics);
}

dp_status fit_job(job *work, dp_error *error) {
    int count = dp_output_series_count(work->result.output), main_fit = 0;
    double pixels = 0;
    for (int series = 0; series < count; series++)
        pixels += series_pixels(dp_input_series(work->input, series));
    job_progress overall = {.meter = start_progress(work->label, work->call->quiet)};
    cJSON *fits = cJSON_CreateArray();
    dp_status status = DP_OK;
    for (int series = 0; series < count; series++) {
        const dp_series_info *info = dp_input_series(work->input, series);
        overall.share = series_pixels(info) / info->volumes / pixels;
        main_fit += series < work->main_series ? info->volumes : 0;
        for (int volume = 0; volume < info->volumes && !status; volume++)
            status =
                fit_volume(&(volume_fit){work, series, .volume = volume}, &overall, fits, error);
    }
    if (!status && overall.unfitted)
        say("%s: %d of %d images or volumes were not yet fitted, and are not denoised",
            work->input_path, overall.unfitted, cJSON_GetArraySize(fits));
    if (!status) {
        work->record = dp_record_summary(fits, main_fit, "fits");
        complete_record(work);
    }
    cJSON_Delete(fits);
    return status || work->record ? status : dp_fail_memory(error);
}

dp_status commit_job(job *work, dp_error *error) {
    dp_status status = commit_result(&work->result, error);
    if (status)
        return status;
    const cJSON *record = work->record;
    if (interrupted())
        say("interrupted; the best result so far is saved in %s", work->result.path);
    else if (!work->call->quiet && work->call->by_fbp)
        say("wrote %s", work->result.path);
    else if (!work->call->quiet)
        say("wrote %s: noise %.4g, %.0f steps, %.1f s", work->result.path,
            cJSON_GetNumberValue(cJSON_GetObjectItem(record, "sigma")),
            cJSON_GetNumberValue(cJSON_GetObjectItem(record, "steps")),
            cJSON_GetNumberValue(cJSON_GetObjectItem(record, "seconds")));
    return DP_OK;
}

void end_job(job *work) {
    dp_output_close(work->result.output);
    close_problem(&work->task);
    dp_input_close(work->input);
    dp_input_close(work->truth_input);
    free(work->true_slice.pixels);
    cJSON_Delete(work->record);
    free(work->curve.rows);
    dp_page_destroy(work->page);
    dp_free(work->model);
}
