/* What a sweep stores of each trial, and the table and the page made from those records. */
#pragma once

#include "report/record.h"

/* Pictures show `low` to `high`, or the image's range if those are equal. NULL if out of memory. */
cJSON *dp_trial_record(const dp_trial *trial, int overview_side, double low, double high);

/* Fills in the trial's numbers. Returns false unless the record is whole and of that trial. */
bool dp_recall_trial(const cJSON *record, dp_trial *trial);

/* The codes whose snapshots the paper shows. */
bool dp_is_featured(int init);

/* To what a plot needs. */
void dp_thin_curves(cJSON *record);

/* A study has "settings", "images" (each with a "name") and "runs", which are trials' records. */
void dp_write_study_table(const cJSON *study, FILE *file);
dp_status dp_write_study_page(const cJSON *study, FILE *file, dp_error *error);

/* NaN where the record has no such number. */
static inline double dp_number_in(const cJSON *record, const char *key) {
    return cJSON_GetNumberValue(cJSON_GetObjectItem(record, key));
}
