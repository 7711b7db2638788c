/* The operator that a call names, fitted to one input. */
#pragma once

#include "options.h"

/* All zeros is closed. */
typedef struct problem {
    dp_operator op;
    dp_input *resized; /* stands for the input in the output, if their sizes differ */
} problem;

/* `input` must outlive the problem. Close it whatever this returns. */
dp_status open_problem(problem *task, const settings *call, dp_input *input, const char *path,
                       dp_error *error);

void close_problem(problem *task);

/* A scan that reads one volume of `input` and writes the same volume of `output`. */
typedef struct crossing {
    dp_scan from, to;
} crossing;
dp_scan cross_volume(crossing *ends, dp_input *input, dp_output *output, int volume);
