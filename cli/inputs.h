/* Reading, as every command does it. */
#pragma once

#include "options.h"

/* The last part of the path, without trailing slashes. `name` holds NAME_MAX + 1 bytes. */
void name_of(const char *path, char *name);

/* Starts the error's message with `path`, for errors of the core, which knows no file. */
dp_status blame(const char *path, dp_status status, dp_error *error);

/* Opens an input that stands alone: --axes is an error if it would be ignored. */
dp_status open_input(const settings *call, const char *path, dp_input **input, dp_error *error);

/* Opens one of two inputs to be compared. --series and --axes may be meant for the other. */
dp_status open_counterpart(const settings *call, const char *path, dp_input **input,
                           dp_error *error);

void list_skipped(const dp_input *input);

double series_pixels(const dp_series_info *info);

/* The series with the most pixels, among the first `count`. */
int main_series(const dp_input *input, int count);

/* All volumes of an input's one series as one scan. Grey reads as colour if `channels` is 3. */
typedef struct whole_input {
    dp_scan scan;
    dp_input *input;
} whole_input;

dp_status check_one_series(const dp_input *input, const char *path, dp_error *error);

/* Fails unless `truth` is one series with the shape of `image`'s, colour aside. */
dp_status check_comparable(const dp_input *image, const char *image_path, const dp_input *truth,
                           const char *truth_path, dp_error *error);

/* Fails unless `truth` can score the results of `image`. */
dp_status check_truth(const dp_input *image, const char *image_path, const dp_input *truth,
                      const char *truth_path, dp_error *error);

void view_whole(whole_input *whole, dp_input *input, int channels);

bool is_eight_bit(const dp_series_info *info);

/* PSNR's peak: `requested` if positive, else by the truth's type and values. */
double peak_of(const dp_series_info *truth, double requested);

/* Reads a small file whole, and ends it with a zero. Release `*bytes` with free. */
dp_status read_file(const char *path, char **bytes, size_t *size, dp_error *error);
