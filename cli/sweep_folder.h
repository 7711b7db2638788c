/* A sweep's folder: sweep.json says how it was made, and runs/ has a file for each finished trial,
 * so that shards and later calls can share it. results.csv and report.html are made from those. */
#pragma once

#include "outputs.h"

/* Makes the folder, or checks that it was made from the same `study`: its "settings" and "images".
 */
dp_status open_sweep_folder(const char *folder, cJSON *study, dp_error *error);

/* The trial's record, or NULL if it has none that can be read. */
cJSON *load_trial(const char *folder, const dp_trial *trial);

dp_status save_trial(const char *folder, const dp_trial *trial, const cJSON *record,
                     dp_error *error);

/* Adds the folder's "runs" to the study, and writes the table and the page. */
dp_status write_sweep_results(const char *folder, cJSON *study, dp_error *error);
