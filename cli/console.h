/* Messages and progress, on standard error. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* One line, whatever characters the arguments hold. Wipes a progress bar first. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

double clock_seconds(void);

/* Such as "3 min left". */
void describe_time_left(double elapsed, double done, char *text, size_t size);

typedef struct progress_meter {
    const char *label;
    bool quiet, terminal;
    double start, next; /* when the work began, and when to show it again */
} progress_meter;

progress_meter start_progress(const char *label, bool quiet);

/* A bar on a terminal, else a line now and then. `done` runs from 0 to 1. */
void show_progress(progress_meter *meter, double done);
