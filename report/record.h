/* Records as cJSON objects, and the fit's curve. */
#pragma once

#include <cjson/cJSON.h>
#include <deepprior.h>
#include <stdio.h>

/* Replaces control characters, and bytes that are not UTF-8, with question marks. */
void dp_make_printable(char *text);

/* Adds text of any origin, such as a file's name. */
void dp_record_text(cJSON *record, const char *key, const char *text);

/* Adds psnr, ssim, rmse, mean_shift and data_range. */
void dp_record_metrics(cJSON *record, const dp_metrics *metrics);

void dp_record_fit(cJSON *record, const dp_record *fit);

/* A copy of one record of a list; if there are others, with the whole list under `key`. */
cJSON *dp_record_summary(const cJSON *list, int chosen, const char *key);

dp_status dp_write_json(const cJSON *record, FILE *file, dp_error *error);

/* A line for each field, for people. */
void dp_write_fields(const cJSON *record, FILE *file);

/* All zeros is empty. Release `rows` with free. */
typedef struct dp_curve {
    dp_progress *rows;
    size_t count, capacity;
} dp_curve;

dp_status dp_curve_add(dp_curve *curve, const dp_progress *row, dp_error *error);

/* As CSV. What was not measured is left empty. */
void dp_write_curve(const dp_curve *curve, FILE *file);
