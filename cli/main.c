#include "commands.h"
#include "console.h"
#include "interrupt.h"

#include "base/error.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

static bool is_one_of(const char *word, const char *a, const char *b) {
    return !strcmp(word, a) || !strcmp(word, b);
}

static dp_status find_command(const char *name, const command **chosen, dp_error *error) {
    for (*chosen = COMMANDS; (*chosen)->name; ++*chosen)
        if (!strcmp((*chosen)->name, name))
            return DP_OK;
    return dp_fail(error, DP_ERROR_ARGUMENT, "there is no command \"%s\"; see deepprior --help",
                   name);
}

static dp_status dispatch(int count, char **words, dp_error *error) {
    if (count == 0)
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "give a command, as in: deepprior denoise IN -o OUT; see deepprior --help");
    if (is_one_of(words[0], "--version", "-V")) {
        printf("deepprior %s\n", dp_version());
        return DP_OK;
    }
    bool help = is_one_of(words[0], "--help", "-h") || !strcmp(words[0], "help");
    if (help && count == 1) {
        print_overview();
        return DP_OK;
    }
    const command *chosen;
    settings call;
    dp_status status = find_command(words[help], &chosen, error);
    if (!status && !help)
        status = parse_call(chosen, count, words, &call, error);
    if (status)
        return status;
    if (help || call.help) {
        print_help(chosen);
        return DP_OK;
    }
    return chosen->run(&call, error);
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an ordinary write error */
    catch_interrupts();

    dp_error error = {0};
    dp_status status = dispatch(argc - 1, argv + 1, &error);
    if (!status && (fflush(stdout) != 0 || ferror(stdout)))
        status = dp_fail(&error, DP_ERROR_IO, "standard output: %s", strerror(errno));
    if (status)
        say("%s", error.message);
    if (interrupted())
        return EXIT_INTERRUPTED;
    return status == DP_ERROR_ARGUMENT ? 2 : status != DP_OK;
}
