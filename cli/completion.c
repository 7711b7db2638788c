/* The completion script for bash. Where it offers no word, bash offers files. */
#include "commands.h"

static void print_choices(const option_spec *option) {
    printf("    *\\ --%s) words=\"", option->name);
    for (const char *letter = option->value; *letter; letter++)
        putchar(*letter == '|' ? ' ' : *letter);
    printf("\" ;;\n");
}

static void print_names(const command *listed) {
    printf("    %s\\ *) [[ $2 == -* ]] && words=\"", listed->name);
    for (const option_spec *option = OPTIONS; option->name; option++)
        if (option->commands & listed->bit)
            printf(" --%s", option->name);
    printf("\" ;;\n");
}

dp_status run_completion(const settings *call, dp_error *error) {
    (void)call, (void)error;
    printf("_deepprior() {\n    local words=\n    case \"${COMP_WORDS[1]} $3\" in\n");
    for (const option_spec *option = OPTIONS; option->name; option++)
        if (option->kind == OPTION_CHOICE)
            print_choices(option);
    for (const command *listed = COMMANDS; listed->name; listed++)
        print_names(listed);
    printf("    esac\n    ((COMP_CWORD == 1)) && words=\"--help --version");
    for (const command *listed = COMMANDS; listed->name; listed++)
        printf(" %s", listed->name);
    printf("\"\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n}\n"
           "complete -o default -F _deepprior deepprior\n");
    return DP_OK;
}
