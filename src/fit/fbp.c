/* The method `fbp`: a slice a step. */
#include "base/error.h"
#include "base/memory.h"
#include "fit/method.h"
#include "operator/operator.h"
#include "operator/radon.h"

#include <math.h>

typedef struct fbp {
    dp_job *job;
    int slice;
    float storage[]; /* the image, then its data */
} fbp;

static dp_status create(dp_job *job, void **state, dp_error *error) {
    size_t values = dp_operator_pixels(job->op) + dp_operator_measurements(job->op);
    fbp *f = *state = dp_alloc(sizeof *f + values * job->scan.channels * sizeof(float), 1);
    if (!f)
        return dp_fail_memory(error);
    f->job = job;
    job->record.device = "cpu";
    job->record.kernels = ((const dp_radon *)job->op->context)->compute.name;
    job->record.precision = "fp32";
    job->record.sigma = NAN;
    return DP_OK;
}

static dp_status step(void *state, dp_progress *progress, dp_error *error) {
    fbp *f = state;
    const dp_scan *scan = &f->job->scan;
    float *image = f->storage, *data = image + dp_operator_pixels(f->job->op) * scan->channels;
    dp_status status = scan->read(scan->context, f->slice, data, error);
    if (!status)
        status = dp_back_project_filtered(f->job->op->context, data, scan->channels, image, error);
    if (!status)
        status = scan->write(scan->context, f->slice++, image, error);
    progress->done = (double)f->slice / scan->slices;
    progress->finished = f->slice == scan->slices;
    return status;
}

const dp_method_steps dp_fbp_method = {.create = create, .step = step, .destroy = dp_free};
