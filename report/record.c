#include "report/record.h"

#include "base/error.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

enum { KEY_WIDTH = 12 };

/* Of the printable character at `text`; 0 if there is none. */
static int character_length(const unsigned char *text) {
    static const unsigned LOWEST[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    int length = *text < 0x7f ? 1 : *text < 0xc0 ? 0 : *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    unsigned code = *text & (0xffU >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code < 0xe000;
    return code >= LOWEST[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void dp_make_printable(char *text) {
    while (*text) {
        int length = character_length((const unsigned char *)text);
        if (length == 0)
            *text = '?';
        text += length;
    }
}

void dp_record_text(cJSON *record, const char *key, const char *text) {
    char printable[PATH_MAX];
    snprintf(printable, sizeof printable, "%s", text);
    dp_make_printable(printable);
    cJSON_AddStringToObject(record, key, printable);
}

void dp_record_metrics(cJSON *record, const dp_metrics *metrics) {
    if (isinf(metrics->psnr))
        cJSON_AddRawToObject(record, "psnr", "1e999"); /* valid JSON that reads as infinity */
    else
        cJSON_AddNumberToObject(record, "psnr", metrics->psnr);
    cJSON_AddNumberToObject(record, "ssim", metrics->ssim);
    cJSON_AddNumberToObject(record, "rmse", metrics->rmse);
    cJSON_AddNumberToObject(record, "mean_shift", metrics->mean_shift);
    cJSON_AddNumberToObject(record, "data_range", metrics->data_range);
}

void dp_record_fit(cJSON *record, const dp_record *fit) {
    cJSON_AddStringToObject(record, "method", fit->method);
    cJSON_AddNumberToObject(record, "steps", fit->steps);
    cJSON_AddNumberToObject(record, "chosen_step", fit->chosen_step);
    cJSON_AddStringToObject(record, "stop_reason", fit->stop_reason);
    cJSON_AddNumberToObject(record, "sigma", fit->sigma);
    cJSON_AddStringToObject(record, "device", fit->device);
    cJSON_AddStringToObject(record, "kernels", fit->kernels);
    cJSON_AddStringToObject(record, "precision", fit->precision);
    if (*fit->note)
        dp_record_text(record, "note", fit->note);
}

cJSON *dp_record_summary(const cJSON *list, int chosen, const char *key) {
    cJSON *summary = cJSON_Duplicate(cJSON_GetArrayItem(list, chosen), true);
    if (summary && cJSON_GetArraySize(list) > 1)
        cJSON_AddItemToObject(summary, key, cJSON_Duplicate(list, true));
    return summary;
}

dp_status dp_write_json(const cJSON *record, FILE *file, dp_error *error) {
    char *text = cJSON_Print(record);
    if (!text)
        return dp_fail_memory(error);
    fprintf(file, "%s\n", text);
    cJSON_free(text);
    return DP_OK;
}

static void write_value(const cJSON *value, FILE *file) {
    if (cJSON_IsString(value))
        fprintf(file, " %s", value->valuestring);
    else if (cJSON_IsNumber(value))
        fprintf(file, " %.7g", value->valuedouble);
    else if (cJSON_IsRaw(value))
        fprintf(file, " %.7g", strtod(value->valuestring, NULL));
    else if (cJSON_IsBool(value))
        fprintf(file, " %s", cJSON_IsTrue(value) ? "yes" : "no");
    for (const cJSON *item = value->child; item; item = item->next)
        write_value(item, file);
}

void dp_write_fields(const cJSON *record, FILE *file) {
    for (const cJSON *field = record->child; field; field = field->next) {
        if (cJSON_IsObject(field)) {
            dp_write_fields(field, file);
            continue;
        }
        fprintf(file, "%-*s", KEY_WIDTH, field->string);
        write_value(field, file);
        fputc('\n', file);
    }
}

dp_status dp_curve_add(dp_curve *curve, const dp_progress *row, dp_error *error) {
    if (curve->count == curve->capacity) {
        size_t capacity = 2 * curve->capacity + 1024;
        dp_progress *rows = reallocarray(curve->rows, capacity, sizeof *rows);
        if (!rows)
            return dp_fail_memory(error);
        curve->rows = rows;
        curve->capacity = capacity;
    }
    curve->rows[curve->count++] = *row;
    return DP_OK;
}

static void write_cell(double value, FILE *file) {
    fputc(',', file);
    if (!isnan(value))
        fprintf(file, "%.8g", value);
}

void dp_write_curve(const dp_curve *curve, FILE *file) {
    fputs("step,loss,psnr,psnr_averaged\n", file);
    for (size_t i = 0; i < curve->count; i++) {
        const dp_progress *row = &curve->rows[i];
        fprintf(file, "%d", row->step);
        write_cell(row->loss, file);
        write_cell(row->psnr, file);
        write_cell(row->psnr_averaged, file);
        fputc('\n', file);
    }
}
