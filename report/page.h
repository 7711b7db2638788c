/* The report: one HTML page that needs nothing else. Its size has a bound whatever the scan's. */
#pragma once

#include "io/io.h"
#include "report/record.h"

typedef struct dp_page dp_page;

/* For one volume of this series. */
dp_status dp_page_create(const dp_series_info *info, dp_page **created, dp_error *error);

/* Call it for each slice, in order. It reads the slice as it was from `source`. */
dp_status dp_page_add_slice(dp_page *page, const dp_scan *source, int slice, const float *denoised,
                            dp_error *error);

/* `name` may be any text. */
dp_status dp_page_write(const dp_page *page, const char *name, const cJSON *record,
                        const dp_curve *curve, FILE *file, dp_error *error);

/* Accepts NULL. */
void dp_page_destroy(dp_page *page);
