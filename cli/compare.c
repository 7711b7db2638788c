#include "commands.h"
#include "inputs.h"
#include "outputs.h"

#include "base/numbers.h"

static dp_status measure(const settings *call, dp_input *image, dp_input *truth, dp_error *error) {
    const dp_series_info *true_info = dp_input_series(truth, 0);
    int channels = dp_max(dp_input_series(image, 0)->channels, true_info->channels);
    whole_input a, b;
    view_whole(&a, image, channels);
    view_whole(&b, truth, channels);
    dp_metrics metrics;
    dp_status status = dp_compare_scans(
        &a.scan, &b.scan, peak_of(true_info, call->options.data_range), &metrics, error);
    if (status)
        return blame(call->inputs[0], status, error);

    cJSON *record = cJSON_CreateObject();
    dp_record_metrics(record, &metrics);
    if (call->json)
        status = write_record(call->json, &call->overwrite, record, error);
    else
        dp_write_fields(record, stdout);
    cJSON_Delete(record);
    return status;
}

dp_status run_compare(const settings *call, dp_error *error) {
    dp_input *image = NULL, *truth = NULL;
    dp_status status = check_side_outputs(call, error);
    if (!status)
        status = open_counterpart(call, call->inputs[0], &image, error);
    if (!status)
        status = open_counterpart(call, call->inputs[1], &truth, error);
    if (!status)
        status = check_comparable(image, call->inputs[0], truth, call->inputs[1], error);
    if (!status)
        status = measure(call, image, truth, error);
    dp_input_close(image);
    dp_input_close(truth);
    return status;
}
