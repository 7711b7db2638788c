#include "commands.h"

#include <string.h>

enum { HELP_COLUMN = 30, LINE_WIDTH = 80 };

/* Continues a line that has reached `column`, and ends it. */
static void print_wrapped(const char *text, int column, int indent) {
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        int gap = column < indent ? indent - column : column > 0;
        column += printf("%*s%.*s", gap, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

void print_overview(void) {
    print_wrapped(TAGLINE, printf("deepprior:"), 0);
    printf("\nusage: deepprior COMMAND [OPTIONS]\n\n");
    for (const command *listed = COMMANDS; listed->name; listed++)
        print_wrapped(listed->summary, printf("  %s", listed->name), 14);
    printf("\nFor example: deepprior denoise scan/ -o clean/ --report report.html\n"
           "See deepprior COMMAND --help for a command's options, or --version.\n");
}

void print_help(const command *chosen) {
    printf("usage: deepprior %s [OPTIONS] %s\n\n", chosen->name, chosen->usage);
    print_wrapped(chosen->summary, 0, 0);
    putchar('\n');
    for (const option_spec *option = OPTIONS; option->name; option++) {
        if (!(option->commands & chosen->bit))
            continue;
        int column = option->letter ? printf("  -%c,", option->letter) : printf(" ");
        column += printf(" --%s %s", option->name, option->value ? option->value : "");
        char help[256];
        describe_option(option, help, sizeof help);
        print_wrapped(help, column, HELP_COLUMN);
    }
}

void describe_option(const option_spec *option, char *help, size_t size) {
    const char *method = option->traits & PAPER_ONLY  ? "for paper: "
                         : option->traits & AUTO_ONLY ? "for auto: "
                                                      : "";
    snprintf(help, size, "%s%s", method, option->help);
}
