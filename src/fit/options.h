/* What a caller may ask of a denoiser. */
#pragma once

#include <deepprior.h>

/* Checks the scan's shape against the limits, and the options against each other and the scan. */
dp_status dp_check_request(const dp_scan *scan, const dp_options *options, dp_error *error);

/* The same for an inverse problem. */
dp_status dp_check_inverse_request(const dp_operator *op, const dp_scan *data,
                                   const dp_options *options, dp_error *error);

/* Only those that every kind of fit has. */
dp_status dp_check_common_options(const dp_options *options, dp_error *error);
