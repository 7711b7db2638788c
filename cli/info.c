#include "commands.h"
#include "inputs.h"
#include "outputs.h"

#include "base/error.h"
#include "image/shape.h"

#include <stdlib.h>

/* In the middle slice of the first volume. */
static dp_status estimate_sigma(dp_input *input, int series, double *sigma, dp_error *error) {
    dp_scan scan = dp_input_scan(input, series, 0);
    dp_image slice = {scan.height, scan.width, scan.channels, NULL};
    slice.pixels = calloc(dp_image_values(&slice), sizeof(float));
    if (!slice.pixels)
        return dp_fail_memory(error);
    dp_status status = scan.read(scan.context, scan.slices / 2, slice.pixels, error);
    if (!status)
        status = dp_estimate_noise(&slice, sigma, NULL, error);
    free(slice.pixels);
    return status;
}

static void add_geometry(cJSON *record, const dp_geometry *geometry) {
    cJSON *fields = cJSON_AddObjectToObject(record, "geometry");
    if (geometry->spacing[0] > 0)
        cJSON_AddItemToObject(fields, "spacing", cJSON_CreateDoubleArray(geometry->spacing, 3));
    if (geometry->thickness > 0)
        cJSON_AddNumberToObject(fields, "thickness", geometry->thickness);
    if (!geometry->placed)
        return;
    static const char *const STEPS[] = {"column_step", "row_step", "slice_step"};
    cJSON_AddItemToObject(fields, "origin", cJSON_CreateDoubleArray(geometry->origin, 3));
    for (int i = 0; i < 3; i++)
        cJSON_AddItemToObject(fields, STEPS[i], cJSON_CreateDoubleArray(geometry->steps[i], 3));
    cJSON_AddNumberToObject(fields, "tilt", geometry->tilt);
    cJSON_AddBoolToObject(fields, "uneven", geometry->uneven);
}

static dp_status describe_series(dp_input *input, int series, cJSON *record, dp_error *error) {
    double sigma;
    dp_status status = estimate_sigma(input, series, &sigma, error);
    if (status)
        return status;
    const dp_series_info *info = dp_input_series(input, series);
    if (dp_input_series_count(input) > 1)
        cJSON_AddNumberToObject(record, "series", info->number);
    cJSON_AddStringToObject(record, "format", info->format);
    if (*info->modality)
        dp_record_text(record, "modality", info->modality);
    add_shape(record, info);
    cJSON_AddStringToObject(record, "type", dp_type_name(info->type));
    cJSON_AddNumberToObject(record, "bits", info->bits);
    if (info->alpha)
        cJSON_AddTrueToObject(record, "alpha");
    if (info->slope != 1 || info->intercept != 0) {
        cJSON_AddNumberToObject(record, "slope", info->slope);
        cJSON_AddNumberToObject(record, "intercept", info->intercept);
    }
    double range[] = {info->minimum, info->maximum};
    cJSON_AddItemToObject(record, "range", cJSON_CreateDoubleArray(range, 2));
    add_geometry(record, &info->geometry);
    cJSON_AddNumberToObject(record, "sigma", sigma);
    return DP_OK;
}

static void print_series(const cJSON *all) {
    for (const cJSON *series = all->child; series; series = series->next) {
        dp_write_fields(series, stdout);
        if (series->next)
            putchar('\n');
    }
}

static dp_status describe(const settings *call, dp_input *input, dp_error *error) {
    int count = dp_input_series_count(input);
    cJSON *all = cJSON_CreateArray();
    dp_status status = DP_OK;
    for (int series = 0; series < count && !status; series++) {
        cJSON *record = cJSON_CreateObject();
        cJSON_AddItemToArray(all, record);
        status = describe_series(input, series, record, error);
    }
    if (!status && call->json) {
        cJSON *record = dp_record_summary(all, main_series(input, count), "all_series");
        status = write_record(call->json, &call->overwrite, record, error);
        cJSON_Delete(record);
    } else if (!status) {
        print_series(all);
    }
    cJSON_Delete(all);
    return status;
}

dp_status run_info(const settings *call, dp_error *error) {
    dp_input *input = NULL;
    dp_status status = check_side_outputs(call, error);
    if (!status)
        status = open_input(call, call->inputs[0], &input, error);
    if (!status) {
        list_skipped(input);
        status = describe(call, input, error);
    }
    dp_input_close(input);
    return status;
}
