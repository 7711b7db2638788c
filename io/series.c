/* A series' shape, checked against the limits. */
#include "format.h"

#include <inttypes.h>
#include <math.h>

static dp_status check_counts(int64_t volumes, int64_t slices, dp_error *error) {
    if (volumes < 1 || slices < 1)
        return dp_fail(error, DP_ERROR_DATA, "it holds no slices; export it again");
    if (slices > DP_MAX_SLICES)
        return dp_fail(error, DP_ERROR_LIMIT,
                       "%" PRId64 " slices is over the limit of %d; split the scan", slices,
                       DP_MAX_SLICES);
    if (volumes > DP_MAX_PLANES / slices)
        return dp_fail(error, DP_ERROR_LIMIT,
                       "its volumes hold more than the limit of %d slices in all; split the scan",
                       DP_MAX_PLANES);
    return DP_OK;
}

dp_status dp_check_claim(const dp_claim *claim, dp_error *error) {
    int64_t height = claim->height, width = claim->width;
    if (height < 1 || width < 1)
        return dp_fail(error, DP_ERROR_DATA,
                       "an image of %" PRId64 " x %" PRId64 " has no pixels; export it again",
                       height, width);
    if (height > DP_MAX_SIDE || width > DP_MAX_SIDE || height * width > DP_MAX_SLICE_PIXELS)
        return dp_fail(error, DP_ERROR_LIMIT,
                       "%" PRId64 " x %" PRId64
                       " pixels is over the limit of %d a side and %d in all; split the image",
                       height, width, DP_MAX_SIDE, DP_MAX_SLICE_PIXELS);
    if (claim->samples < 1 || claim->samples > 4)
        return dp_fail(error, DP_ERROR_UNSUPPORTED,
                       "%d samples a pixel are not supported; save the channels separately",
                       claim->samples);
    return check_counts(claim->volumes, claim->slices, error);
}

dp_status dp_add_series(dp_input *input, const dp_claim *claim, dp_series **added,
                        dp_error *error) {
    DP_TRY(dp_check_claim(claim, error));
    dp_series *series = dp_arena_alloc(&input->arena, 1, sizeof *series);
    DP_TRY(dp_list_add(&input->series, &input->arena, series, error));
    series->input = input;
    series->path = input->path;
    series->colours = claim->samples < 3 ? 1 : 3;
    series->info = (dp_series_info){
        .format = input->format->name,
        .number = input->series.count,
        .volumes = (int)claim->volumes,
        .slices = (int)claim->slices,
        .height = (int)claim->height,
        .width = (int)claim->width,
        .channels = series->colours,
        .alpha = claim->samples % 2 == 0,
        .type = claim->type,
        .bits = claim->type == DP_BOOL ? 1 : 8 * (int)dp_type_size(claim->type),
        .slope = 1,
        .minimum = NAN,
        .maximum = NAN,
    };
    if (claim->volumes > 1)
        series->stack[series->rank++] = series->info.volumes;
    if (claim->slices > 1)
        series->stack[series->rank++] = series->info.slices;
    *added = series;
    return DP_OK;
}

dp_status dp_set_stack(dp_series *series, int rank, const int64_t *sizes, int z, dp_error *error) {
    int64_t slices = z < 0 ? 1 : sizes[z], volumes = 1, step = 1;
    DP_TRY(check_counts(1, slices, error));
    for (int axis = 0; axis < rank; axis++) {
        if (axis == z)
            continue;
        DP_TRY(check_counts(sizes[axis], 1, error));
        volumes *= sizes[axis];
        DP_TRY(check_counts(volumes, slices, error));
        if (axis > z)
            step *= sizes[axis];
    }
    series->info.volumes = (int)volumes;
    series->info.slices = (int)slices;
    series->rank = 0;
    for (int axis = 0; axis < rank; axis++)
        if (sizes[axis] > 1)
            series->stack[series->rank++] = (int)sizes[axis];
    if (step == 1 || slices == 1)
        return DP_OK;

    series->order = dp_arena_alloc(&series->input->arena, volumes * slices, sizeof(int));
    if (!series->order)
        return dp_fail_memory(error);
    for (int64_t v = 0; v < volumes; v++)
        for (int64_t s = 0; s < slices; s++)
            series->order[v * slices + s] = (int)((v / step * slices + s) * step + v % step);
    return DP_OK;
}
