/* The man page. */
#include "commands.h"

static const char CLOSING[] =
    ".SH FILES\n"
    "An input's format comes from its content, an output's from its name: DICOM, NIfTI, TIFF,\n"
    "PNG, JPEG or NPY. A folder of DICOM files or numbered TIFF slices is a scan.\n"
    "Outputs appear whole or not at all, and an input is never overwritten.\n"
    "DICOM output keeps the patient's details; reports and records do not.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B DEEPPRIOR_KERNELS\n"
    "Forces a kernel set, such as generic, avx2 or avx512. selftest lists this machine's.\n"
    ".SH EXIT STATUS\n"
    "0 on success, 2 for a wrong call, 1 for anything else.\n"
    "The first Ctrl\\-C ends the fit, saves the best result so far and exits with 130;\n"
    "the second exits at once.\n"
    ".SH NOTES\n"
    "deepprior is a research tool, not a medical device.\n";

static void print_roff(const char *text) {
    for (; *text; text++) {
        if (*text == '-')
            putchar('\\');
        putchar(*text);
    }
}

static void print_option(const option_spec *option) {
    printf(".TP\n");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    printf("\\fB\\-\\-");
    print_roff(option->name);
    printf("\\fR \\fI%s\\fR\n", option->value ? option->value : "");
    char help[256];
    describe_option(option, help, sizeof help);
    print_roff(help);
    putchar('\n');
}

dp_status run_manual(const settings *call, dp_error *error) {
    (void)call, (void)error;
    printf(".TH DEEPPRIOR 1 \"\" \"deepprior %s\"\n.SH NAME\ndeepprior \\- %s\n", dp_version(),
           TAGLINE);
    printf(".SH SYNOPSIS\n.B deepprior\n\\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n.SH COMMANDS\n");
    for (const command *listed = COMMANDS; listed->name; listed++) {
        printf(".SS deepprior %s ", listed->name);
        print_roff(listed->usage);
        printf("\n%s.\n", listed->summary);
        for (const option_spec *option = OPTIONS; option->name; option++)
            if (option->commands & listed->bit)
                print_option(option);
    }
    fputs(CLOSING, stdout);
    return DP_OK;
}
