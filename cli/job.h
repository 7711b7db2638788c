/* Denoising one input, or solving its inverse problem: each of its volumes in turn. */
#pragma once

#include "inputs.h"
#include "outputs.h"
#include "problem.h"

#include "image/metrics.h"
#include "report/page.h"

typedef struct job {
    const settings *call;
    const char *input_path, *label; /* the label is for the progress */
    double start;
    dp_input *input;

    problem task; /* unless the command is denoise */
    result_file result;
    int main_series; /* its first volume gives the record, the curve, the report and the model */

    dp_input *truth_input;
    whole_input truth;
    dp_image true_slice;
    dp_comparison comparison;

    cJSON *record; /* once fitted */
    dp_curve curve;
    dp_page *page;
    void *model;
    size_t model_size;
    dp_error model_error; /* why there is no model, which must not cost the result */
} job;

/* Checks all that can be checked. The caller fills in the first five fields, zeroes the rest, and
 * ends the job whatever this returns. */
dp_status prepare_job(job *work, const char *output_path, dp_error *error);

/* After a Ctrl-C, this succeeds with the best result so far. */
dp_status fit_job(job *work, dp_error *error);

/* Gives the result its name, and says so. */
dp_status commit_job(job *work, dp_error *error);

/* Also closes the input. */
void end_job(job *work);
