#include "inputs.h"

#include "console.h"

#include "base/error.h"
#include "image/metrics.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { LARGEST_SMALL_FILE = 1 << 28 };

void name_of(const char *path, char *name) {
    size_t end = strlen(path);
    while (end > 1 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - start), path + start);
}

dp_status blame(const char *path, dp_status status, dp_error *error) {
    if (!status)
        return DP_OK;
    dp_error cause = *error;
    return dp_fail(error, status, "%s: %s", path, cause.message);
}

dp_status open_input(const settings *call, const char *path, dp_input **input, dp_error *error) {
    dp_status status = dp_input_open(path, &call->read, input, error);
    if (status || !call->read.axes)
        return status;
    const char *format = dp_input_series(*input, 0)->format;
    if (!strcmp(format, "NPY"))
        return DP_OK;
    status =
        dp_fail(error, DP_ERROR_ARGUMENT, "%s: %s names its own axes; drop --axes", path, format);
    dp_input_close(*input);
    *input = NULL;
    return status;
}

dp_status open_counterpart(const settings *call, const char *path, dp_input **input,
                           dp_error *error) {
    dp_status status = dp_input_open(path, &call->read, input, error);
    if (status == DP_ERROR_ARGUMENT && call->read.series)
        return dp_input_open(path, &(dp_read_options){.axes = call->read.axes}, input, error);
    return status;
}

void list_skipped(const dp_input *input) {
    for (int i = 0; dp_input_skipped(input, i); i++)
        say("skipped %s", dp_input_skipped(input, i));
}

double series_pixels(const dp_series_info *info) {
    return (double)info->volumes * info->slices * info->height * info->width;
}

int main_series(const dp_input *input, int count) {
    int largest = 0;
    for (int i = 1; i < count; i++)
        if (series_pixels(dp_input_series(input, i)) >
            series_pixels(dp_input_series(input, largest)))
            largest = i;
    return largest;
}

dp_status check_one_series(const dp_input *input, const char *path, dp_error *error) {
    if (dp_input_series_count(input) == 1)
        return DP_OK;
    return dp_fail(error, DP_ERROR_ARGUMENT,
                   "%s: it holds %d series; pick one with --series (deepprior info lists them)",
                   path, dp_input_series_count(input));
}

dp_status check_comparable(const dp_input *image, const char *image_path, const dp_input *truth,
                           const char *truth_path, dp_error *error) {
    dp_status status = check_one_series(image, image_path, error);
    if (!status)
        status = check_one_series(truth, truth_path, error);
    if (status)
        return status;
    const dp_series_info *a = dp_input_series(image, 0), *b = dp_input_series(truth, 0);
    int a_slices = a->volumes * a->slices, b_slices = b->volumes * b->slices;
    if (a_slices == b_slices && a->height == b->height && a->width == b->width)
        return DP_OK;
    return dp_fail(error, DP_ERROR_DATA,
                   "%s is %d x %d x %d but %s is %d x %d x %d (slices, rows, columns); give "
                   "images of one shape",
                   image_path, a_slices, a->height, a->width, truth_path, b_slices, b->height,
                   b->width);
}

dp_status check_truth(const dp_input *image, const char *image_path, const dp_input *truth,
                      const char *truth_path, dp_error *error) {
    dp_status status = check_comparable(image, image_path, truth, truth_path, error);
    if (status)
        return status;
    const dp_series_info *info = dp_input_series(truth, 0);
    if (info->channels > dp_input_series(image, 0)->channels)
        return dp_fail(error, DP_ERROR_DATA, "%s is in colour but %s is grey; give a grey truth",
                       truth_path, image_path);
    if (isnan(info->minimum))
        return dp_fail(error, DP_ERROR_DATA, "%s: no pixel is finite; give another truth",
                       truth_path);
    return DP_OK;
}

static dp_status read_whole(void *context, int slice, float *pixels, dp_error *error) {
    const whole_input *whole = context;
    int slices = dp_input_series(whole->input, 0)->slices;
    dp_scan volume = dp_input_scan(whole->input, 0, slice / slices);
    dp_status status = volume.read(volume.context, slice % slices, pixels, error);
    if (!status && volume.channels < whole->scan.channels)
        for (size_t i = 3 * (size_t)volume.height * volume.width; i-- > 0;)
            pixels[i] = pixels[i / 3];
    return status;
}

void view_whole(whole_input *whole, dp_input *input, int channels) {
    const dp_series_info *info = dp_input_series(input, 0);
    whole->input = input;
    whole->scan = (dp_scan){.slices = info->volumes * info->slices,
                            .height = info->height,
                            .width = info->width,
                            .channels = channels,
                            .read = read_whole,
                            .context = whole};
}

bool is_eight_bit(const dp_series_info *info) { return info->type == DP_UINT8 && info->slope == 1; }

double peak_of(const dp_series_info *truth, double requested) {
    float extremes[] = {(float)truth->minimum, (float)truth->maximum};
    if (requested == 0 && is_eight_bit(truth))
        return 255;
    return dp_data_range(&(dp_image){1, 2, 1, extremes}, requested);
}

dp_status read_file(const char *path, char **bytes, size_t *size, dp_error *error) {
    struct stat about;
    *bytes = NULL;
    if (stat(path, &about) != 0)
        return dp_fail(error, DP_ERROR_IO, "%s: %s; check the name", path, strerror(errno));
    if (!S_ISREG(about.st_mode) || about.st_size > LARGEST_SMALL_FILE)
        return dp_fail(error, DP_ERROR_DATA, "%s: not a plain file under %d MB; check the name",
                       path, LARGEST_SMALL_FILE >> 20);
    FILE *file = fopen(path, "rb");
    if (!file)
        return dp_fail(error, DP_ERROR_IO, "%s: %s", path, strerror(errno));
    *bytes = calloc(about.st_size + 1, 1);
    *size = *bytes ? fread(*bytes, 1, about.st_size, file) : 0;
    fclose(file);
    return *bytes ? DP_OK : dp_fail_memory(error);
}
