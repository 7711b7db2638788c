/* Writing, as every command does it. */
#pragma once

#include "options.h"
#include "report/record.h"

/* An output being written, and what must outlive it. All zeros is closed. */
typedef struct result_file {
    dp_output *output;
    const char *path;
    char recipe[1024];
} result_file;

/* Adds to `how` the call's protected inputs, --force, window and recipe. */
dp_status create_result(result_file *result, const settings *call, const char *path,
                        dp_input *input, dp_write_options how, dp_error *error);

/* Also says what was clamped. */
dp_status commit_result(result_file *result, dp_error *error);

/* Writes `input` to the call's output, with `fill` for the pixels. */
dp_status write_result(const settings *call, dp_input *input, dp_write_options how,
                       dp_status (*fill)(const settings *call, dp_input *input, dp_output *output,
                                         dp_error *error),
                       dp_error *error);

/* A `fill` that changes nothing. */
dp_status copy_pixels(const settings *call, dp_input *input, dp_output *output, dp_error *error);

/* Checks that --json and its like can be written, and that no two share a name. */
dp_status check_side_outputs(const settings *call, dp_error *error);

/* Fails if a side output has this name. `after`, if not NULL, skips the options up to it. */
dp_status check_not_side_output(const settings *call, const char *path, const option_spec *after,
                                dp_error *error);

typedef dp_status file_writer(const void *content, FILE *file, dp_error *error);

/* These two write the file whole or not at all. "-" is standard output; NULL is nowhere. */
dp_status write_whole_file(const char *path, const dp_overwrite *overwrite, file_writer *write,
                           const void *content, dp_error *error);
dp_status write_record(const char *path, const dp_overwrite *overwrite, const cJSON *record,
                       dp_error *error);

/* Adds "shape" and "axes", in NumPy's order. */
void add_shape(cJSON *record, const dp_series_info *info);
