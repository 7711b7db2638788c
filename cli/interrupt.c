#include "interrupt.h"

#include "console.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

/* `timeout` and some job runners signal both the process and its group. That is one Ctrl-C. */
static const double ECHO_SECONDS = 0.02;

static atomic_bool deferred;
static _Atomic double first_time; /* 0 until interrupted */

static void on_interrupt(int signal_number) {
    (void)signal_number;
    double now = clock_seconds(), first = 0;
    bool is_first = atomic_compare_exchange_strong(&first_time, &first, now);
    if (!deferred || (!is_first && now - first > ECHO_SECONDS))
        _exit(EXIT_INTERRUPTED);
}

void catch_interrupts(void) {
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
}

void defer_interrupts(bool defer) { deferred = defer; }

bool interrupted(void) { return first_time > 0; }
