#include "problem.h"

#include "inputs.h"

#include "base/error.h"
#include "base/numbers.h"
#include "image/shape.h"

#include <math.h>
#include <stdlib.h>

static dp_status make_mask(const settings *call, const dp_series_info *info, dp_operator *op,
                           dp_error *error) {
    if (call->grid.height != info->height || call->grid.width != info->width)
        return dp_fail(error, DP_ERROR_DATA,
                       "the image is %d x %d but the mask %s is %d x %d; give a mask of its size",
                       info->height, info->width, call->mask, call->grid.height, call->grid.width);
    return dp_mask_operator(&call->grid, op, error);
}

static dp_status copy_angles(const settings *call, int views, double **angles, dp_error *error) {
    const dp_image *list = &call->grid;
    int count = list->height * list->width;
    if (dp_min(list->height, list->width) > 1 || list->channels > 1)
        return dp_fail(error, DP_ERROR_DATA,
                       "%s is a table of %d x %d; give one angle a line, with a point for decimals",
                       call->angles, list->height, list->width);
    if (!(*angles = calloc(count, sizeof **angles)))
        return dp_fail_memory(error);
    for (int i = 0; i < dp_min(count, views); i++)
        (*angles)[i] = list->pixels[i];
    return DP_OK;
}

static dp_status make_radon(const settings *call, const dp_series_info *info, dp_operator *op,
                            dp_error *error) {
    dp_beam beam = call->beam;
    int height = info->height, width = info->width, listed = call->grid.height * call->grid.width;
    if (call->command->bit == RECONSTRUCT) {
        beam.views = height, beam.detectors = width;
        height = width = call->size ? call->size : dp_beam_span(&beam);
    } else if (call->angles) {
        beam.views = listed;
    }
    if (!beam.detectors)
        beam.detectors = dp_beam_detectors(&beam, height, width);
    int middle = beam.detectors / 2;
    beam.shift = isnan(call->centre) ? 0 : call->centre - middle;

    double *angles = NULL;
    dp_status status = call->angles ? copy_angles(call, beam.views, &angles, error) : DP_OK;
    if (!status && call->angles && listed != beam.views)
        status = dp_fail(error, DP_ERROR_DATA,
                         "the sinogram is %d x %d (views x detectors) but %s lists %d angles; %s",
                         beam.views, beam.detectors, call->angles, listed,
                         listed == beam.detectors ? "transpose the sinogram" : "give one a view");
    beam.angles = angles;
    if (!status)
        status = dp_radon_operator(height, width, &beam, &call->options.compute, op, error);
    free(angles);
    return status;
}

static dp_status make_operator(const settings *call, const dp_series_info *info, dp_operator *op,
                               dp_error *error) {
    const dp_compute *compute = &call->options.compute;
    switch (call->command->bit) {
    case INPAINT:
        return make_mask(call, info, op, error);
    case UPSCALE:
        return dp_downsample_operator(info->height, info->width, call->factor, compute, op, error);
    case DEBLUR:
        if (call->grid.pixels)
            return dp_blur_operator(info->height, info->width, &call->grid, compute, op, error);
        return dp_gaussian_blur_operator(info->height, info->width, strtod(call->psf, NULL),
                                         compute, op, error);
    default:
        return make_radon(call, info, op, error);
    }
}

dp_status open_problem(problem *task, const settings *call, dp_input *input, const char *path,
                       dp_error *error) {
    const dp_operator *op = &task->op;
    dp_status status = check_one_series(input, path, error);
    if (status)
        return status;
    status = make_operator(call, dp_input_series(input, 0), &task->op, error);
    if (!status && call->command->bit == UPSCALE)
        status = dp_input_enlarged(input, call->factor, &task->resized, error);
    if (!status && call->command->bit == RECONSTRUCT)
        status = dp_input_blank(input, op->height, op->width, &task->resized, error);
    if (!status && call->command->bit == PROJECT)
        status = dp_input_blank(input, op->data_height, op->data_width, &task->resized, error);
    return blame(path, status, error);
}

void close_problem(problem *task) {
    dp_input_close(task->resized);
    dp_operator_release(&task->op);
}

static dp_status read_from(void *context, int slice, float *pixels, dp_error *error) {
    const dp_scan *from = &((const crossing *)context)->from;
    return from->read(from->context, slice, pixels, error);
}

static dp_status write_to(void *context, int slice, const float *pixels, dp_error *error) {
    const dp_scan *to = &((const crossing *)context)->to;
    return to->write(to->context, slice, pixels, error);
}

dp_scan cross_volume(crossing *ends, dp_input *input, dp_output *output, int volume) {
    *ends = (crossing){dp_input_scan(input, 0, volume), dp_output_scan(output, 0, volume)};
    dp_scan scan = ends->from;
    scan.lowest = ends->to.lowest, scan.highest = ends->to.highest;
    scan.read = read_from, scan.write = write_to, scan.context = ends;
    return scan;
}
