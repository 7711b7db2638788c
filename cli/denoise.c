#include "batch.h"
#include "commands.h"
#include "console.h"
#include "fingerprint.h"
#include "job.h"

#include "base/error.h"

#include <stdlib.h>

static dp_status refuse_given(const settings *call, enum option_trait trait, const char *reason,
                              dp_error *error) {
    const option_spec *option = next_given(call, trait, NULL);
    return option ? dp_fail(error, DP_ERROR_ARGUMENT, "--%s %s", option->name, reason) : DP_OK;
}

/* The core cannot tell an option given at its default from one left out, so this is done here. */
static dp_status refuse_ignored_options(const settings *call, bool batch, dp_error *error) {
    dp_status status =
        call->options.method == DP_METHOD_PAPER
            ? refuse_given(call, AUTO_ONLY, "means nothing to --method paper; drop it", error)
            : refuse_given(call, PAPER_ONLY, "is for --method paper; add that, or drop it", error);
    if (!status && call->options.method == DP_METHOD_FBP)
        status = refuse_given(call, DIP_ONLY, "means nothing to --method fbp; drop it", error);
    if (!status && call->model)
        status =
            refuse_given(call, NEEDS_FIT, "means nothing with --model, which fits nothing", error);
    if (!status && !call->truth)
        status = refuse_given(call, NEEDS_TRUTH, "needs --truth", error);
    if (!status && !call->truth && call->options.stop == DP_STOP_TRUTH)
        status = dp_fail(error, DP_ERROR_ARGUMENT, "--stop truth needs --truth FILE");
    if (!status && batch)
        status = refuse_given(call, ONE_INPUT,
                              "is not for batches; give one input, and a file's name to -o", error);
    if (!status && !batch && (call->resume || call->shard.count))
        status = dp_fail(error, DP_ERROR_ARGUMENT, "--%s is for batches; give a folder to -o",
                         call->resume ? "resume" : "shard");
    return status;
}

static dp_status write_curve(const void *work, FILE *file, dp_error *error) {
    (void)error;
    dp_write_curve(&((const job *)work)->curve, file);
    return DP_OK;
}

static dp_status write_page(const void *content, FILE *file, dp_error *error) {
    const job *work = content;
    return dp_page_write(work->page, work->label, work->record, &work->curve, file, error);
}

static dp_status write_model(const void *content, FILE *file, dp_error *error) {
    const job *work = content;
    if (!work->model)
        return dp_fail(error, DP_ERROR_DATA, "%s: %s", work->call->save_model,
                       work->model_error.message);
    fwrite(work->model, 1, work->model_size, file);
    return DP_OK;
}

static dp_status write_side_outputs(const job *work, dp_error *error) {
    const settings *call = work->call;
    dp_status status = write_record(call->json, &call->overwrite, work->record, error);
    if (!status)
        status = write_whole_file(call->curve, &call->overwrite, write_curve, work, error);
    if (!status)
        status = write_whole_file(call->report, &call->overwrite, write_page, work, error);
    if (!status)
        status = write_whole_file(call->save_model, &call->overwrite, write_model, work, error);
    return status;
}

static dp_status denoise_one(const settings *call, dp_error *error) {
    char name[NAME_MAX + 1];
    name_of(call->inputs[0], name);
    job work = {call, call->inputs[0], name, .start = clock_seconds()};
    dp_status status = check_side_outputs(call, error);
    if (!status)
        status = open_input(call, work.input_path, &work.input, error);
    if (!status)
        status = prepare_job(&work, call->output, error);
    if (!status)
        status = fit_job(&work, error);
    if (!status)
        status = commit_job(&work, error);
    if (!status)
        status = write_side_outputs(&work, error);
    end_job(&work);
    return status;
}

dp_status run_denoise(const settings *call, dp_error *error) {
    bool batch = is_batch(call);
    settings loaded = *call;
    char *model = NULL;
    dp_status status = refuse_ignored_options(call, batch, error);
    if (!status && call->model)
        status = read_file(call->model, &model, &loaded.options.model_size, error);
    loaded.options.model = model;
    if (!status && (call->model || call->options.stop == DP_STOP_TRUTH))
        loaded.sources ^= fingerprint(call->model ? call->model : call->truth);
    if (!status)
        status = batch ? denoise_batch(&loaded, error) : denoise_one(&loaded, error);
    free(model);
    return status;
}
