/* The commands and their options. Parsing, help, the man page and completion all read these
 * tables. */
#pragma once

#include "io/io.h"

enum { MAX_OPTIONS = 96 };

typedef struct shard {
    int index, count;
} shard;

typedef struct value_range {
    double low, high;
} value_range;

/* One call, parsed. */
typedef struct settings {
    const struct command *command;
    char **inputs;
    int input_count;
    const char *output, *json, *curve, *report, *truth, *save_model, *model;
    dp_options options;
    dp_read_options read;
    value_range window;
    shard shard;
    int size, seeds;
    const char *inits;
    const char *mask, *psf, *angles;
    dp_image grid; /* the file that one of those names, once read */
    dp_beam beam;
    double centre; /* NaN if not given */
    int factor, by_fbp;
    dp_overwrite overwrite; /* --force, and every file that the call reads */
    uint64_t sources;       /* a fingerprint of other files that decide the pixels */
    bool clip, prune, resume, quiet, help;
    const char *given[MAX_OPTIONS]; /* each value as typed, by row of OPTIONS; NULL if not given */
} settings;

enum command_bit {
    DENOISE = 1 << 0,
    PHANTOM = 1 << 1,
    NOISE = 1 << 2,
    COMPARE = 1 << 3,
    INFO = 1 << 4,
    CONVERT = 1 << 5,
    SELFTEST = 1 << 6,
    MANUAL = 1 << 7,
    COMPLETION = 1 << 8,
    INPAINT = 1 << 9,
    UPSCALE = 1 << 10,
    DEBLUR = 1 << 11,
    PROJECT = 1 << 12,
    RECONSTRUCT = 1 << 13,
    SWEEP = 1 << 15,
    INVERSE = INPAINT | UPSCALE | DEBLUR | RECONSTRUCT,
};

typedef struct command {
    const char *name;
    enum command_bit bit;
    dp_status (*run)(const settings *call, dp_error *error);
    int fewest_inputs, most_inputs;
    const char *usage, *summary;
} command;

typedef enum option_kind {
    OPTION_FLAG,    /* bool */
    OPTION_INTEGER, /* int, from `low` to `high` */
    OPTION_SEED,    /* uint64_t */
    OPTION_REAL,    /* double, likewise */
    OPTION_CHOICE,  /* an enum; `value` lists the words in its order */
    OPTION_TEXT,
    OPTION_PATH,
    OPTION_WINDOW, /* value_range */
    OPTION_SHARD,
} option_kind;

enum option_trait {
    REQUIRED = 1 << 0,
    DECIDES_PIXELS = 1 << 1,
    AUTO_ONLY = 1 << 2,
    PAPER_ONLY = 1 << 3,
    NEEDS_FIT = 1 << 4,   /* means nothing with --model */
    NEEDS_TRUTH = 1 << 5, /* means nothing to denoise without --truth */
    ONE_INPUT = 1 << 6,   /* not for batches */
    SIDE_OUTPUT = 1 << 7, /* names a file written beside the result; "-" is standard output */
    DIP_ONLY = 1 << 8,
};

typedef struct option_spec {
    const char *name, *value;
    option_kind kind;
    size_t field; /* offset in settings */
    unsigned commands, traits;
    const char *help;
    double low, high;
    char letter;
} option_spec;

/* Each ends with a row whose name is NULL. */
extern const command COMMANDS[];
extern const option_spec OPTIONS[];
extern const char TAGLINE[];

/* Parses the words after the command's name, which is words[0]. Reorders and reuses `words`. */
dp_status parse_call(const command *chosen, int count, char **words, settings *call,
                     dp_error *error);

/* The first option given that has this trait, after `previous` if that is not NULL. */
const option_spec *next_given(const settings *call, enum option_trait trait,
                              const option_spec *previous);

/* As typed. */
const char *given_value(const settings *call, const option_spec *option);

/* The command and the value of every option that decides the pixels, given or not. */
void describe_recipe(const settings *call, char *recipe, size_t size);
