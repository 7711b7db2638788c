#include "fit/options.h"

#include "base/error.h"
#include "image/shape.h"
#include "operator/operator.h"

#include <math.h>

enum { MIN_TILE = 64, MAX_STEPS = 10000000, MAX_THREADS = 1024 };

#define refuse(error, ...) dp_fail(error, DP_ERROR_ARGUMENT, __VA_ARGS__)

dp_options dp_default_options(void) {
    return (dp_options){.init = 4431, .average = 0.99, .tv = -1};
}

static dp_status check_scan(const dp_scan *scan, dp_error *error) {
    if (!scan->read || !scan->write)
        return refuse(error, "the scan needs both a read and a write callback");
    if (!(scan->lowest <= scan->highest))
        return refuse(error, "the scan's lowest value, %g, is not below its highest, %g",
                      scan->lowest, scan->highest);
    return dp_check_shape(scan->slices, scan->height, scan->width, scan->channels, error);
}

static bool is_amount(double value) { return value >= 0 && isfinite((float)value); }

dp_status dp_check_common_options(const dp_options *options, dp_error *error) {
    if (options->steps < 0 || options->steps > MAX_STEPS)
        return refuse(error, "steps must be from 1 to %d, not %d", MAX_STEPS, options->steps);
    if (!is_amount(options->learning_rate))
        return refuse(error, "the learning rate must be positive, not %g", options->learning_rate);
    if (!(options->keep_noise >= 0 && options->keep_noise <= 1))
        return refuse(error, "the share of noise to keep must be from 0 to 1, not %g",
                      options->keep_noise);
    if (options->tile != 0 && (options->tile < MIN_TILE || options->tile > DP_MAX_SIDE))
        return refuse(error, "a tile's side must be from %d to %d, not %d", MIN_TILE, DP_MAX_SIDE,
                      options->tile);
    if (options->compute.threads < 0 || options->compute.threads > MAX_THREADS)
        return refuse(error, "threads must be from 1 to %d, not %d", MAX_THREADS,
                      options->compute.threads);
    if (!isfinite((float)options->tv))
        return refuse(error, "the weight of total variation must be finite, not %g", options->tv);
    if (!is_amount(options->data_range))
        return refuse(error, "the data range must be positive, not %g", options->data_range);
    return DP_OK;
}

static dp_status check_truth(const dp_scan *scan, const dp_image *truth, dp_error *error) {
    if (scan->slices > 1)
        return refuse(error, "a truth goes with a single image, not with %d slices", scan->slices);
    if (!truth->pixels || truth->height != scan->height || truth->width != scan->width ||
        truth->channels != scan->channels)
        return refuse(error, "the truth is %d x %d x %d but the image is %d x %d x %d",
                      truth->height, truth->width, truth->channels, scan->height, scan->width,
                      scan->channels);
    return DP_OK;
}

static dp_status refuse_foreign(const char *option, const char *owner, dp_error *error) {
    return refuse(error, "%s applies only to the method %s; drop it, or choose that method", option,
                  owner);
}

static dp_status check_effort_and_sigma(const dp_options *options, dp_error *error) {
    if ((unsigned)options->effort > DP_EFFORT_BEST)
        return refuse(error, "the effort must be fast, normal or best");
    if (!is_amount(options->sigma))
        return refuse(error, "sigma must be positive, not %g", options->sigma);
    return DP_OK;
}

static dp_status check_stop_and_average(const dp_options *options, dp_error *error) {
    if ((unsigned)options->stop > DP_STOP_NONE)
        return refuse(error, "stop must be auto, truth or none");
    if (options->stop == DP_STOP_TRUTH && !options->truth)
        return refuse(error, "stopping at the best PSNR needs the truth; give one");
    if (!(options->average >= 0 && options->average < 1))
        return refuse(error, "average must be at least 0 and below 1, not %g", options->average);
    return DP_OK;
}

static dp_status check_auto(const dp_options *options, dp_error *error) {
    dp_options defaults = dp_default_options();
    if (options->init != defaults.init)
        return refuse_foreign("init", "paper", error);
    if (options->stop != defaults.stop)
        return refuse_foreign("stop", "paper", error);
    if (options->average != defaults.average)
        return refuse_foreign("average", "paper", error);
    if (options->tv > 0)
        return refuse_foreign("tv", "paper", error);
    if (options->model && (options->steps || options->learning_rate > 0))
        return refuse(error, "a saved model is applied without fitting; drop the steps and the "
                             "learning rate");
    return check_effort_and_sigma(options, error);
}

static bool is_init_code(int code) {
    for (int place = 0; place < 4; place++, code /= 10)
        if (code % 10 < 1 || code % 10 > 4)
            return false;
    return code == 0;
}

static dp_status check_paper(const dp_options *options, dp_error *error) {
    if (options->effort != DP_EFFORT_NORMAL)
        return refuse_foreign("effort", "auto", error);
    if (options->sigma != 0)
        return refuse_foreign("sigma", "auto", error);
    if (options->model)
        return refuse_foreign("a saved model", "auto", error);
    if (!is_init_code(options->init))
        return refuse(error, "init must be four digits from 1 to 4, such as 4431, not %d",
                      options->init);
    return check_stop_and_average(options, error);
}

dp_status dp_check_request(const dp_scan *scan, const dp_options *options, dp_error *error) {
    dp_status status = check_scan(scan, error);
    if (!status)
        status = dp_check_common_options(options, error);
    if (!status && options->truth)
        status = check_truth(scan, options->truth, error);
    if (status)
        return status;
    if (options->method == DP_METHOD_AUTO)
        return check_auto(options, error);
    if (options->method == DP_METHOD_PAPER)
        return check_paper(options, error);
    return refuse(error, "the method must be auto or paper");
}

static dp_status check_fbp(const dp_operator *op, const dp_options *options, dp_error *error) {
    dp_options defaults = dp_default_options();
    if (op->kind != DP_OPERATOR_RADON)
        return refuse(error, "filtered back-projection needs a Radon operator");
    if (options->steps || options->learning_rate > 0 || options->sigma != 0 || options->tv >= 0 ||
        options->effort || options->stop || options->average != defaults.average)
        return refuse(error, "filtered back-projection fits nothing; drop the options of the fit");
    return DP_OK;
}

dp_status dp_check_inverse_request(const dp_operator *op, const dp_scan *data,
                                   const dp_options *options, dp_error *error) {
    dp_status status = dp_check_operator(op, error);
    if (status || (status = check_scan(data, error)) ||
        (status = dp_check_common_options(options, error)))
        return status;
    if (data->height != op->data_height || data->width != op->data_width)
        return dp_fail(error, DP_ERROR_DATA, "the input is %d x %d but the %s is for %d x %d",
                       data->height, data->width,
                       op->kind == DP_OPERATOR_MASK ? "mask" : "operator", op->data_height,
                       op->data_width);
    dp_image shape = dp_result_shape(op, data->channels);
    dp_scan result = {data->slices, shape.height, shape.width, .channels = shape.channels};
    if (options->truth && (status = check_truth(&result, options->truth, error)))
        return status;
    if (options->keep_noise != 0 || options->tile || options->model ||
        options->init != dp_default_options().init)
        return refuse(error, "keep_noise, tile, init and a saved model apply only to denoising");
    if (options->method == DP_METHOD_FBP)
        return check_fbp(op, options, error);
    if (options->method != DP_METHOD_AUTO)
        return refuse(error, "the method of an inverse problem must be auto or fbp");
    status = check_effort_and_sigma(options, error);
    return status ? status : check_stop_and_average(options, error);
}
