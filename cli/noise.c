#include "commands.h"
#include "inputs.h"
#include "outputs.h"

static value_range range_to_keep(const dp_series_info *info) {
    if (is_eight_bit(info))
        return (value_range){info->intercept, info->intercept + 255};
    if (info->minimum >= 0 && info->maximum <= 1)
        return (value_range){0, 1};
    return (value_range){info->minimum, info->maximum};
}

/* `*seed` moves on, so that each slice of the input gets noise of its own. */
static dp_status add_to_volume(const settings *call, dp_scan scan, const dp_series_info *info,
                               uint64_t *seed, dp_error *error) {
    value_range range = call->clip ? range_to_keep(info) : (value_range){0};
    scan.lowest = (float)range.low;
    scan.highest = (float)range.high;
    dp_status status = dp_add_scan_noise(&scan, call->options.sigma, *seed, error);
    *seed += scan.slices * DP_SEEDS_PER_SLICE;
    return status;
}

static dp_status add_noise(const settings *call, dp_input *input, dp_output *output,
                           dp_error *error) {
    dp_status status = DP_OK;
    uint64_t seed = call->options.seed;
    for (int series = 0; series < dp_output_series_count(output); series++) {
        const dp_series_info *info = dp_input_series(input, series);
        for (int volume = 0; volume < info->volumes && !status; volume++)
            status =
                add_to_volume(call, dp_output_scan(output, series, volume), info, &seed, error);
    }
    return status;
}

dp_status run_noise(const settings *call, dp_error *error) {
    dp_input *input = NULL;
    dp_status status = open_input(call, call->inputs[0], &input, error);
    if (!status)
        status = write_result(call, input, (dp_write_options){.label = "noisy"}, add_noise, error);
    dp_input_close(input);
    return status;
}
