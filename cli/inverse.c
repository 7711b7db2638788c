/* The commands that have an operator: project, and those that undo one. */
#include "commands.h"
#include "fingerprint.h"
#include "grid.h"
#include "inputs.h"
#include "outputs.h"
#include "problem.h"

#include "base/error.h"

#include <stdlib.h>

static bool is_number(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return !*end;
}

static dp_status check_geometry(const settings *call, dp_error *error) {
    if (call->angles && (call->beam.views || call->beam.arc != 0))
        return dp_fail(error, DP_ERROR_ARGUMENT, "--angles gives every view; drop --%s",
                       call->beam.views ? "views" : "arc");
    if (call->command->bit == PROJECT && !call->angles && !call->beam.views)
        return dp_fail(error, DP_ERROR_ARGUMENT, "give --views N or --angles FILE");
    return DP_OK;
}

/* Runs the call with its mask, kernel or angles read in. */
static dp_status run_loaded(const settings *call, dp_status (*run)(const settings *, dp_error *),
                            dp_error *error) {
    settings loaded = *call;
    const char *path = call->psf && !is_number(call->psf) ? call->psf
                       : call->mask                       ? call->mask
                                                          : call->angles;
    dp_status status = check_geometry(call, error);
    if (!status && path) {
        status = read_grid(path, &loaded.grid, error);
        loaded.sources = fingerprint(path);
    }
    loaded.options.method = call->by_fbp ? DP_METHOD_FBP : DP_METHOD_AUTO;
    if (!status)
        status = run(&loaded, error);
    free(loaded.grid.pixels);
    return status;
}

static dp_status project(const settings *call, dp_error *error) {
    const char *path = call->inputs[0];
    dp_input *input = NULL;
    problem task = {0};
    result_file result = {0};
    dp_status status = open_input(call, path, &input, error);
    if (!status)
        status = open_problem(&task, call, input, path, error);
    if (!status)
        status = create_result(&result, call, call->output, task.resized,
                               (dp_write_options){.label = "sinogram"}, error);
    for (int volume = 0; !status && volume < dp_input_series(input, 0)->volumes; volume++) {
        crossing ends;
        dp_scan scan = cross_volume(&ends, input, result.output, volume);
        status = dp_measure_scan(&task.op, &scan, error);
        if (status == DP_ERROR_DATA)
            blame(path, status, error);
    }
    if (!status)
        status = commit_result(&result, error);
    dp_output_close(result.output);
    close_problem(&task);
    dp_input_close(input);
    return status;
}

dp_status run_project(const settings *call, dp_error *error) {
    return run_loaded(call, project, error);
}

dp_status run_inverse(const settings *call, dp_error *error) {
    return run_loaded(call, run_denoise, error);
}
