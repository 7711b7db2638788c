#include "options.h"

#include "base/error.h"
#include "base/numbers.h"
#include "report/windows.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_ROW = 256 }; /* getopt's code for row 0, past every letter */

/* Reads a number within the bounds that ends at `ending`; returns what follows, or NULL. */
static const char *read_number(const char *text, char ending, double low, double high,
                               double *number) {
    char *end;
    *number = strtod(text, &end);
    return end != text && *end == ending && *number >= low && *number <= high ? end + 1 : NULL;
}

static const char *read_integer(const char *text, char ending, double low, double high,
                                int *integer) {
    double number;
    const char *rest = read_number(text, ending, low, high, &number);
    if (!rest || number != floor(number))
        return NULL;
    *integer = (int)number;
    return rest;
}

static bool read_seed(const char *text, uint64_t *seed) {
    char *end;
    errno = 0;
    *seed = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno;
}

static bool read_choice(const char *text, const char *words, int *choice) {
    for (*choice = 0;; ++*choice) {
        size_t length = strcspn(words, "|");
        if (strlen(text) == length && !strncmp(text, words, length))
            return true;
        if (!words[length])
            return false;
        words += length + 1;
    }
}

static bool read_window(const char *text, value_range *window) {
    const dp_ct_window *preset = DP_CT_WINDOWS;
    while (preset->name && strcmp(preset->name, text) != 0)
        preset++;
    double centre = preset->centre, width = preset->width;
    if (!preset->name) {
        const char *rest = read_number(text, ',', -FLT_MAX, FLT_MAX, &centre);
        if (!rest || !read_number(rest, '\0', FLT_MIN, FLT_MAX, &width))
            return false;
    }
    *window = (value_range){centre - width / 2, centre + width / 2};
    return window->low < window->high;
}

static bool read_shard(const char *text, shard *share) {
    const char *rest = read_integer(text, '/', 0, INT_MAX, &share->index);
    return rest && read_integer(rest, '\0', share->index + 1.0, INT_MAX, &share->count);
}

static bool read_value(const option_spec *option, const char *text, void *field) {
    switch (option->kind) {
    case OPTION_FLAG:
        *(bool *)field = true;
        return true;
    case OPTION_INTEGER:
        return read_integer(text, '\0', option->low, option->high, field);
    case OPTION_SEED:
        return read_seed(text, field);
    case OPTION_REAL:
        return read_number(text, '\0', option->low, option->high, field);
    case OPTION_CHOICE:
        return read_choice(text, option->value, field);
    case OPTION_WINDOW:
        return read_window(text, field);
    case OPTION_SHARD:
        return read_shard(text, field);
    default:
        *(const char **)field = text;
        return *text;
    }
}

static dp_status refuse_value(const option_spec *option, const char *text, dp_error *error) {
    char range[64];
    const char *wanted = range;
    if (option->kind == OPTION_INTEGER)
        snprintf(range, sizeof range, "a whole number from %.0f to %.0f", option->low,
                 option->high);
    else if (option->kind == OPTION_REAL && option->high < FLT_MAX)
        snprintf(range, sizeof range, "a number from %g to %g", option->low, option->high);
    else if (option->kind == OPTION_REAL)
        wanted = option->low > 0 ? "a number above 0" : "a number, 0 or more";
    else if (option->kind == OPTION_SEED)
        wanted = "a whole number, 0 or more";
    else if (option->kind == OPTION_WINDOW)
        wanted = "CENTRE,WIDTH such as 40,400, or soft, lung, bone or brain";
    else if (option->kind == OPTION_SHARD)
        wanted = "I/N with I from 0 to N-1, such as 0/4";
    else
        wanted = option->value;
    return dp_fail(error, DP_ERROR_ARGUMENT, "--%s takes %s, not \"%s\"", option->name, wanted,
                   text);
}

static void list_for_getopt(const command *chosen, struct option *names, char *letters) {
    *letters++ = ':';
    for (const option_spec *option = OPTIONS; option->name; option++) {
        if (!(option->commands & chosen->bit))
            continue;
        *names++ = (struct option){option->name, option->value ? required_argument : no_argument,
                                   NULL, FIRST_ROW + (int)(option - OPTIONS)};
        if (option->letter)
            *letters++ = option->letter;
        if (option->letter && option->value)
            *letters++ = ':';
    }
}

static const option_spec *option_of(const command *chosen, int code) {
    if (code >= FIRST_ROW)
        return &OPTIONS[code - FIRST_ROW];
    const option_spec *option = OPTIONS;
    while (option->letter != code || !(option->commands & chosen->bit))
        option++;
    return option;
}

static dp_status refuse_option(const command *chosen, const char *word, dp_error *error) {
    if (optopt >= FIRST_ROW)
        return dp_fail(error, DP_ERROR_ARGUMENT, "--%s takes no value",
                       option_of(chosen, optopt)->name);
    char letter[] = {'-', (char)optopt, '\0'};
    return dp_fail(error, DP_ERROR_ARGUMENT, "%s has no option %s; see deepprior %s --help",
                   chosen->name, optopt ? letter : word, chosen->name);
}

static dp_status check_complete(const settings *call, dp_error *error) {
    const command *chosen = call->command;
    if (call->input_count < chosen->fewest_inputs || call->input_count > chosen->most_inputs)
        return dp_fail(error, DP_ERROR_ARGUMENT, "too %s inputs; the call is: deepprior %s %s",
                       call->input_count < chosen->fewest_inputs ? "few" : "many", chosen->name,
                       chosen->usage);
    for (const option_spec *option = OPTIONS; option->name; option++)
        if (option->commands & chosen->bit && option->traits & REQUIRED &&
            !call->given[option - OPTIONS])
            return dp_fail(error, DP_ERROR_ARGUMENT,
                           "--%s is missing; the call is: deepprior %s %s", option->name,
                           chosen->name, chosen->usage);
    return DP_OK;
}

/* getopt has moved the inputs behind the options, so each option given frees a word before them. */
static void protect_inputs(settings *call) {
    const char *others[] = {call->truth, call->model, call->mask, call->psf, call->angles};
    const char **first = (const char **)call->inputs;
    call->overwrite.input_count = call->input_count;
    for (int i = 0; i < DP_COUNT(others); i++)
        if (others[i]) {
            *--first = others[i];
            call->overwrite.input_count++;
        }
    call->overwrite.inputs = first;
}

dp_status parse_call(const command *chosen, int count, char **words, settings *call,
                     dp_error *error) {
    *call = (settings){.command = chosen, .options = dp_default_options(), .centre = NAN};
    struct option names[MAX_OPTIONS] = {0};
    char letters[2 * MAX_OPTIONS] = {0};
    list_for_getopt(chosen, names, letters);

    for (int code; (code = getopt_long(count, words, letters, names, NULL)) != -1;) {
        if (code == '?')
            return refuse_option(chosen, words[optind - 1], error);
        const option_spec *option = option_of(chosen, code == ':' ? optopt : code);
        if (code == ':')
            return dp_fail(error, DP_ERROR_ARGUMENT, "--%s needs a value: %s", option->name,
                           option->value);
        const char *text = call->given[option - OPTIONS] = optarg ? optarg : "";
        if (!read_value(option, text, (char *)call + option->field))
            return refuse_value(option, text, error);
    }
    call->inputs = words + optind;
    call->input_count = count - optind;
    protect_inputs(call);
    return call->help ? DP_OK : check_complete(call, error);
}

const option_spec *next_given(const settings *call, enum option_trait trait,
                              const option_spec *previous) {
    for (const option_spec *option = previous ? previous + 1 : OPTIONS; option->name; option++)
        if (call->given[option - OPTIONS] && option->traits & trait)
            return option;
    return NULL;
}

const char *given_value(const settings *call, const option_spec *option) {
    return call->given[option - OPTIONS];
}

static void describe_value(const option_spec *option, const void *field, char *text, size_t size) {
    const value_range *window = field;
    if (option->kind == OPTION_FLAG)
        snprintf(text, size, "%d", *(const bool *)field);
    else if (option->kind == OPTION_SEED)
        snprintf(text, size, "%" PRIu64, *(const uint64_t *)field);
    else if (option->kind == OPTION_REAL)
        snprintf(text, size, "%.17g", *(const double *)field);
    else if (option->kind == OPTION_WINDOW)
        snprintf(text, size, "%.17g,%.17g", window->low, window->high);
    else if (option->kind == OPTION_TEXT)
        snprintf(text, size, "%s", *(const char *const *)field ? *(const char *const *)field : "");
    else
        snprintf(text, size, "%d", *(const int *)field);
}

void describe_recipe(const settings *call, char *recipe, size_t size) {
    snprintf(recipe, size, "%s %s %" PRIx64, dp_version(), call->command->name, call->sources);
    for (const option_spec *option = OPTIONS; option->name; option++) {
        if (!(option->commands & call->command->bit && option->traits & DECIDES_PIXELS))
            continue;
        char value[64];
        describe_value(option, (const char *)call + option->field, value, sizeof value);
        size_t used = strlen(recipe);
        snprintf(recipe + used, size - used, " %s=%s", option->name, value);
    }
}
