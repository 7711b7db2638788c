#include "commands.h"

typedef struct tally {
    bool quiet;
    int checks, failures;
} tally;

static void print_check(void *context, const dp_check *check) {
    tally *counts = context;
    counts->checks++;
    counts->failures += !check->passed;
    if (!counts->quiet || !check->passed)
        printf("%-6s %-11s %-5s %-36s error %.1e, at most %.0e\n", check->passed ? "ok" : "FAILED",
               check->kernels, check->precision, check->name, check->error, check->tolerance);
}

dp_status run_selftest(const settings *call, dp_error *error) {
    tally counts = {.quiet = call->quiet};
    dp_status status = dp_selftest(print_check, &counts, error);
    printf("%d of %d checks passed\n", counts.checks - counts.failures, counts.checks);
    return status;
}
