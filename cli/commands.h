/* DP_ERROR_ARGUMENT means a wrong call. The caller prints the error. */
#pragma once

#include "options.h"

dp_status run_denoise(const settings *call, dp_error *error);
dp_status run_sweep(const settings *call, dp_error *error);
dp_status run_inverse(const settings *call, dp_error *error);
dp_status run_project(const settings *call, dp_error *error);
dp_status run_phantom(const settings *call, dp_error *error);
dp_status run_noise(const settings *call, dp_error *error);
dp_status run_compare(const settings *call, dp_error *error);
dp_status run_info(const settings *call, dp_error *error);
dp_status run_convert(const settings *call, dp_error *error);
dp_status run_selftest(const settings *call, dp_error *error);
dp_status run_manual(const settings *call, dp_error *error);
dp_status run_completion(const settings *call, dp_error *error);

void print_overview(void);
void print_help(const command *chosen);

/* The option's help, with the method that it is for. */
void describe_option(const option_spec *option, char *help, size_t size);
