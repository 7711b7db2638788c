/* Least squares shrinks faint, wide structure and thin, bright tissue along with the noise. In a
 * scan those means are the measurement, so they are put back. */
#pragma once

#include "fit/auto/sheet.h"

/* Gives each small neighbourhood of `estimate`, and each range of its values, the mean that the
 * sheet has there. The sheet is a whole slice with one channel of its own. */
dp_status dp_restore_means(const dp_sheet *sheet, float *estimate, dp_error *error);
