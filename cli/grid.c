#include "grid.h"

#include "console.h"
#include "inputs.h"

#include "base/error.h"
#include "image/shape.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The last bytes are those of a degree sign, a no-break space and a byte-order mark. */
static const char SEPARATORS[] = " \t,;\"'[]\xc2\xb0\xa0\xef\xbb\xbf";

static bool starts_number(const char *text) {
    text += strspn(text, SEPARATORS);
    text += *text == '-' || *text == '+';
    return isdigit((unsigned char)text[*text == '.']);
}

/* Fewer than half of a title's words are numbers; any other line is data, even if it is damaged. */
static bool is_title(const char *line) {
    int words = 0, numbers = 0;
    for (; *(line += strspn(line, SEPARATORS)); line += strcspn(line, SEPARATORS), words++) {
        char *end;
        (void)strtod(line, &end);
        numbers += starts_number(line) || end == line + strcspn(line, SEPARATORS);
    }
    return 2 * numbers < words;
}

/* A comma between digits is a decimal mark if something else already parts the numbers. */
static void settle_commas(char *line) {
    bool parted = strpbrk(line, ";\t"), quoted = false;
    for (char *c = line; *c; c++)
        parted |= isdigit((unsigned char)*c) && c[1] == ' ' && starts_number(c + 1) &&
                  c[1 + strspn(c + 1, " ")] != ',';
    for (char *c = line; *c; c++) {
        quoted ^= *c == '"';
        if (*c == ',' && (parted || quoted) && c > line && isdigit((unsigned char)c[-1]) &&
            isdigit((unsigned char)c[1]))
            *c = '.';
    }
}

static dp_status add_row(char *line, int number, dp_image *grid, dp_error *error) {
    float *row = grid->pixels + dp_image_values(grid);
    int count = 0;
    settle_commas(line);
    for (char *rest, *word = strtok_r(line, SEPARATORS, &rest); word;
         word = strtok_r(NULL, SEPARATORS, &rest)) {
        char *end;
        row[count] = strtof(word, &end);
        if (*end || !isfinite(row[count++]))
            return dp_fail(error, DP_ERROR_DATA, "line %d: \"%.40s\" is not a number", number,
                           word);
    }
    if (count && grid->height && count != grid->width)
        return dp_fail(error, DP_ERROR_DATA,
                       "line %d has %d numbers but the lines above have %d; make the rows equally "
                       "long, with a point for decimals",
                       number, count, grid->width);
    grid->width = count ? count : grid->width;
    grid->height += count > 0;
    return DP_OK;
}

/* A spreadsheet writes #N/A, #DIV/0! and the like for a value that it lacks. */
static bool is_failed_cell(const char *text) {
    size_t length = strspn(text, "#ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
    return strncmp(text, "#N/A", 4) == 0 ||
           (length > 1 && (text[length] == '!' || text[length] == '?'));
}

/* Titles above the first number, and comments from a #, are passed over. */
static dp_status parse_grid(const char *path, char *text, size_t size, dp_image *grid,
                            dp_error *error) {
    if (strlen(text) < size)
        return dp_fail(error, DP_ERROR_DATA, "neither an image nor plain text; save it as UTF-8");
    *grid = (dp_image){.channels = 1, .pixels = calloc(size / 2 + 1, sizeof(float))};
    dp_status status = grid->pixels ? DP_OK : dp_fail_memory(error);
    int title = 0;
    for (int number = 1; *text && !status; number++) {
        char *line = text;
        text += strcspn(text, "\r\n");
        text += text[0] == '\r' && text[1] == '\n' ? 2 : *text != '\0';
        line[strcspn(line, "\r\n")] = '\0';
        char *comment = strchr(line, '#');
        if (comment && !is_failed_cell(comment))
            *comment = '\0';
        if (grid->height || !is_title(line))
            status = add_row(line, number, grid, error);
        else
            title = number;
    }
    if (!status && !grid->height)
        return dp_fail(error, DP_ERROR_DATA, "no line is made of numbers; give only numbers");
    if (!status && title)
        say("%s: the numbers start after line %d, which is taken as a title", path, title);
    return status;
}

static dp_status read_image(dp_input *input, dp_image *grid, dp_error *error) {
    const dp_series_info *info = dp_input_series(input, 0);
    *grid = (dp_image){info->height, info->width, info->channels, NULL};
    if (dp_input_series_count(input) > 1 || info->volumes * info->slices > 1)
        return dp_fail(error, DP_ERROR_DATA,
                       "it holds several slices of %d x %d; give one, which serves for all",
                       info->height, info->width);
    if (!(grid->pixels = calloc(dp_image_values(grid), sizeof(float))))
        return dp_fail_memory(error);
    dp_scan scan = dp_input_scan(input, 0, 0);
    return scan.read(scan.context, 0, grid->pixels, error);
}

dp_status read_grid(const char *path, dp_image *grid, dp_error *error) {
    dp_input *input = NULL;
    char *text = NULL;
    size_t size;
    dp_status status = dp_input_open(path, &(dp_read_options){.lists = true}, &input, error);
    if (!status)
        status = blame(path, read_image(input, grid, error), error);
    else if (status == DP_ERROR_UNSUPPORTED && !dp_suffix_length(path) &&
             !(status = read_file(path, &text, &size, error)))
        status = blame(path, parse_grid(path, text, size, grid, error), error);
    dp_input_close(input);
    free(text);
    return status;
}
