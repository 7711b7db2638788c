/* The pictures of the report: a few slices before and after, as 16-bit levels in base64. */
#pragma once

#include "io/io.h"
#include "report/record.h"

/* Adds this slice's views to the list, if it is among those shown. A slice too large to show whole
 * gives its centre at full resolution, and the middle one also a reduced overview. */
dp_status dp_add_views(cJSON *views, const dp_series_info *info, int slice, const float *before,
                       const float *after, dp_error *error);
