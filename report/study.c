#include "report/study.h"

#include "base/numbers.h"
#include "fit/paper/units.h"
#include "report/html.h"
#include "report/pixels.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

DP_EMBED(dp_study_markup, "study.html");
DP_EMBED(dp_study_script, "study.js");

enum { DETAIL_SIDE = 48, PLOTTED_POINTS = 150 };

static double edge_strength(const dp_image *image, dp_region part) {
    size_t step = image->channels, row = step * image->width;
    double sum = 0;
    for (int y = part.top; y < part.top + part.height - 2; y++)
        for (int x = part.left; x < part.left + part.width - 2; x++) {
            const float *at = image->pixels + y * row + x * step;
            float edge = fabsf(at[2 * step] - at[0]) + fabsf(at[2 * row] - at[0]);
            sum += isnan(edge) ? 0 : sqrtf(edge); /* many edges count for more than a strong one */
        }
    return sum;
}

static dp_region busiest_part(const dp_image *image) {
    dp_region part = {0, 0, dp_min(DETAIL_SIDE, image->height), dp_min(DETAIL_SIDE, image->width),
                      1};
    dp_region best = part;
    double most = 0;
    for (part.top = 0; part.top + part.height <= image->height; part.top += DETAIL_SIDE / 3)
        for (part.left = 0; part.left + part.width <= image->width; part.left += DETAIL_SIDE / 3) {
            double strength = edge_strength(image, part);
            best = strength > most ? part : best;
            most = fmax(most, strength);
        }
    return best;
}

static bool add_picture(cJSON *pictures, const char *label, const dp_image *image, dp_region part,
                        dp_range shown) {
    size_t count = (size_t)part.height * part.width * image->channels;
    float *values = calloc(count, sizeof *values);
    if (!values)
        return false;
    dp_extract(image, part, values);
    char *text = dp_encode_levels(values, count, 8, shown.lowest, shown.highest);
    bool added = text && cJSON_AddStringToObject(pictures, label, text);
    free(values);
    free(text);
    return added;
}

/* Its "pictures" go by step, or by the words "best", "truth" and "noisy". */
static bool add_view(cJSON *views, const dp_trial *trial, dp_region part, dp_range shown) {
    cJSON *view = cJSON_CreateObject();
    cJSON_AddItemToArray(views, view);
    cJSON_AddNumberToObject(view, "height", part.height);
    cJSON_AddNumberToObject(view, "width", part.width);
    cJSON_AddNumberToObject(view, "channels", trial->noisy->channels);
    cJSON *pictures = cJSON_AddObjectToObject(view, "pictures");
    bool added = true;
    for (int i = 0; i < DP_SNAPSHOTS; i++) {
        char label[16] = "best";
        if (i < DP_SNAPSHOTS - 1)
            snprintf(label, sizeof label, "%d", trial->snapshot_steps[i]);
        if (trial->snapshot_steps[i] && !cJSON_HasObjectItem(pictures, label))
            added &= add_picture(pictures, label, &trial->snapshots[i], part, shown);
    }
    if (trial->truth)
        added &= add_picture(pictures, "truth", trial->truth, part, shown);
    return added && add_picture(pictures, "noisy", trial->noisy, part, shown);
}

static double to_six_digits(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.6g", value);
    return strtod(text, NULL);
}

static void add_curve(cJSON *record, const char *key, const float *values, int count) {
    cJSON *curve = cJSON_AddArrayToObject(record, key);
    for (int i = 0; i < count; i++)
        cJSON_AddItemToArray(curve, cJSON_CreateNumber(to_six_digits(values[i])));
}

cJSON *dp_trial_record(const dp_trial *t, int overview_side, double low, double high) {
    const struct {
        const char *key;
        double value;
    } numbers[] = {{"image", t->image},         {"init", t->init},
                   {"seed", t->seed},           {"limit", t->limit},
                   {"steps", t->steps},         {"best_step", t->best_step},
                   {"best_psnr", t->best_psnr}, {"final_psnr", t->final_psnr},
                   {"outlook", t->outlook},     {"weight_deviation", t->weight_deviation},
                   {"seconds", t->seconds}};
    cJSON *record = cJSON_CreateObject();
    for (int i = 0; i < DP_COUNT(numbers); i++)
        cJSON_AddNumberToObject(record, numbers[i].key, numbers[i].value);
    cJSON_AddStringToObject(record, "kernels", t->kernels);
    cJSON_AddStringToObject(record, "version", dp_version());
    add_curve(record, "psnr", t->psnr, t->truth ? t->steps : 0);
    add_curve(record, "loss", t->loss, t->steps);
    cJSON_AddItemToObject(record, "weight_counts",
                          cJSON_CreateIntArray(t->weight_counts, DP_HISTOGRAM_BINS));
    if (t->seed > 0)
        return record;

    const dp_image *reference = t->truth ? t->truth : t->noisy;
    dp_range shown = low < high ? (dp_range){low, high} : dp_range_of(reference);
    cJSON *views = cJSON_AddArrayToObject(record, "views");
    if (add_view(views, t, dp_overview(reference->height, reference->width, overview_side),
                 shown) &&
        add_view(views, t, busiest_part(reference), shown))
        return record;
    cJSON_Delete(record);
    return NULL;
}

bool dp_recall_trial(const cJSON *record, dp_trial *t) {
    double steps = dp_number_in(record, "steps"), best_step = dp_number_in(record, "best_step");
    if (dp_number_in(record, "image") != t->image || dp_number_in(record, "init") != t->init ||
        dp_number_in(record, "seed") != t->seed || dp_number_in(record, "limit") != t->limit ||
        !(best_step >= 0 && best_step <= steps && steps <= t->limit))
        return false;
    t->steps = (int)steps;
    t->best_step = (int)best_step;
    t->best_psnr = dp_number_in(record, "best_psnr");
    t->final_psnr = dp_number_in(record, "final_psnr");
    t->outlook = dp_number_in(record, "outlook");
    t->seconds = dp_number_in(record, "seconds");
    return true;
}

bool dp_is_featured(int init) {
    return init == 1111 || init == 4431 || init == 4141 || init == 4442;
}

/* Into [step, mean] points. */
static void thin_curve(cJSON *record, const char *key) {
    const cJSON *curve = cJSON_GetObjectItem(record, key), *value;
    int count = cJSON_GetArraySize(curve), run = count / PLOTTED_POINTS + 1, step = 0;
    cJSON *points = cJSON_CreateArray();
    double sum = 0;
    cJSON_ArrayForEach(value, curve) {
        sum += cJSON_GetNumberValue(value);
        if (++step % run != 0)
            continue;
        double point[] = {step - (run - 1) / 2.0, to_six_digits(sum / run)};
        cJSON_AddItemToArray(points, cJSON_CreateDoubleArray(point, 2));
        sum = 0;
    }
    cJSON_DeleteItemFromObject(record, key);
    cJSON_AddItemToObject(record, key, points);
}

void dp_thin_curves(cJSON *record) {
    if (!isnan(dp_number_in(record, "best_psnr")))
        cJSON_DeleteItemFromObject(record, "loss");
    thin_curve(record, "psnr");
    thin_curve(record, "loss");
}

/* An apostrophe keeps a spreadsheet from taking a name for a formula. */
static void write_name(const char *name, FILE *file) {
    bool formula = *name && strchr("=+-@", *name), quoted = formula || strpbrk(name, ",\";");
    fputs(formula ? "\"'" : quoted ? "\"" : "", file);
    for (; *name; name++)
        fprintf(file, *name == '"' ? "\"%c" : "%c", *name);
    fputs(quoted ? "\"" : "", file);
}

static void write_number(double value, int decimals, FILE *file) {
    fputc(',', file);
    if (!isnan(value))
        fprintf(file, "%.*f", decimals, value);
}

void dp_write_study_table(const cJSON *study, FILE *file) {
    fputs("image,init,seed,best_psnr,best_step,final_psnr,seconds\n", file);
    const cJSON *images = cJSON_GetObjectItem(study, "images"), *run;
    cJSON_ArrayForEach(run, cJSON_GetObjectItem(study, "runs")) {
        const cJSON *image = cJSON_GetArrayItem(images, (int)dp_number_in(run, "image"));
        double best = dp_number_in(run, "best_psnr");
        write_name(cJSON_GetStringValue(cJSON_GetObjectItem(image, "name")), file);
        write_number(dp_number_in(run, "init"), 0, file);
        write_number(dp_number_in(run, "seed"), 0, file);
        write_number(best, 3, file);
        write_number(isnan(best) ? NAN : dp_number_in(run, "best_step"), 0, file);
        write_number(dp_number_in(run, "final_psnr"), 3, file);
        write_number(dp_number_in(run, "seconds"), 2, file);
        fputc('\n', file);
    }
}

dp_status dp_write_study_page(const cJSON *study, FILE *file, dp_error *error) {
    return dp_write_html(dp_study_markup, (const char *[]){dp_study_script, NULL}, study, file,
                         error);
}
