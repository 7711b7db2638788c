#include "report/page.h"

#include "base/error.h"
#include "image/shape.h"
#include "report/html.h"
#include "report/shifts.h"
#include "report/views.h"
#include "report/windows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

DP_EMBED(dp_page_markup, "page.html");
DP_EMBED(dp_page_analysis, "analysis.js");
DP_EMBED(dp_page_script, "page.js");

enum { MOST_POINTS = 600 }; /* in a plot */

struct dp_page {
    dp_series_info info;
    bool hounsfield;
    dp_image before;
    dp_shifts shifts;
    cJSON *views, *profile;
};

/* An array names no modality; air near -1000 gives CT away. */
static bool is_hounsfield(const dp_series_info *info) {
    if (*info->modality)
        return !strcmp(info->modality, "CT");
    return info->minimum >= -3100 && info->minimum <= -950 && info->maximum >= 0 &&
           info->channels == 1;
}

dp_status dp_page_create(const dp_series_info *info, dp_page **created, dp_error *error) {
    dp_page *page = *created = calloc(1, sizeof *page);
    if (!page)
        return dp_fail_memory(error);
    page->info = *info;
    page->hounsfield = is_hounsfield(info);
    page->shifts = dp_shifts_start(page->hounsfield, info->minimum, info->maximum);
    page->before = (dp_image){info->height, info->width, info->channels, NULL};
    page->before.pixels = calloc(dp_image_values(&page->before), sizeof(float));
    page->views = cJSON_CreateArray();
    page->profile = cJSON_CreateArray();
    if (page->before.pixels && page->views && page->profile)
        return DP_OK;
    dp_page_destroy(page);
    *created = NULL;
    return dp_fail_memory(error);
}

dp_status dp_page_add_slice(dp_page *page, const dp_scan *source, int slice, const float *denoised,
                            dp_error *error) {
    dp_status status = source->read(source->context, slice, page->before.pixels, error);
    if (status)
        return status;
    dp_change sums = dp_shifts_add(&page->shifts, &page->before, denoised);
    double point[] = {slice + 1, sqrt(sums.squared_change / sums.count), sums.change / sums.count};
    if (slice % (page->info.slices / MOST_POINTS + 1) == 0)
        cJSON_AddItemToArray(page->profile, cJSON_CreateDoubleArray(point, 3));
    return dp_add_views(page->views, &page->info, slice, page->before.pixels, denoised, error);
}

/* Each point has the mean loss of a run of steps, and the last PSNRs measured in it. */
static cJSON *curve_points(const dp_curve *curve) {
    cJSON *points = cJSON_CreateArray();
    size_t run = curve->count / MOST_POINTS + 1;
    for (size_t first = 0; first < curve->count; first += run) {
        size_t end = first + run < curve->count ? first + run : curve->count;
        double point[] = {curve->rows[end - 1].step, 0, NAN, NAN};
        for (const dp_progress *row = curve->rows + first; row < curve->rows + end; row++) {
            point[1] += row->loss / (double)(end - first);
            point[2] = isnan(row->psnr) ? point[2] : row->psnr;
            point[3] = isnan(row->psnr_averaged) ? point[3] : row->psnr_averaged;
        }
        cJSON_AddItemToArray(points, cJSON_CreateDoubleArray(point, 4));
    }
    return points;
}

static cJSON *window_presets(void) {
    cJSON *presets = cJSON_CreateObject();
    for (const dp_ct_window *preset = DP_CT_WINDOWS; preset->name; preset++)
        cJSON_AddItemToObject(
            presets, preset->name,
            cJSON_CreateDoubleArray((double[]){preset->centre, preset->width}, 2));
    return presets;
}

static cJSON *page_data(const dp_page *page, const char *name, const cJSON *record,
                        const dp_curve *curve) {
    const dp_series_info *info = &page->info;
    cJSON *data = cJSON_CreateObject();
    dp_record_text(data, "name", name);
    cJSON_AddNumberToObject(data, "slices", info->slices);
    cJSON_AddNumberToObject(data, "height", info->height);
    cJSON_AddNumberToObject(data, "width", info->width);
    cJSON_AddNumberToObject(data, "channels", info->channels);
    cJSON_AddNumberToObject(data, "spacing", info->geometry.spacing[0]);
    cJSON_AddBoolToObject(data, "hounsfield", page->hounsfield);
    cJSON_AddItemToObject(data, "windows", window_presets());
    cJSON_AddItemReferenceToObject(data, "record", (cJSON *)record);
    cJSON_AddItemToObject(data, "shifts", dp_shifts_record(&page->shifts));
    cJSON_AddItemReferenceToObject(data, "profile", page->profile);
    cJSON_AddItemToObject(data, "curve", curve_points(curve));
    cJSON_AddItemReferenceToObject(data, "views", page->views);
    return data;
}

dp_status dp_page_write(const dp_page *page, const char *name, const cJSON *record,
                        const dp_curve *curve, FILE *file, dp_error *error) {
    cJSON *data = page_data(page, name, record, curve);
    const char *scripts[] = {dp_page_analysis, dp_page_script, NULL};
    dp_status status = dp_write_html(dp_page_markup, scripts, data, file, error);
    cJSON_Delete(data);
    return status;
}

void dp_page_destroy(dp_page *page) {
    if (!page)
        return;
    free(page->before.pixels);
    cJSON_Delete(page->views);
    cJSON_Delete(page->profile);
    free(page);
}
