#include "console.h"

#include "report/record.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { BAR_WIDTH = 24, LABEL_WIDTH = 28 };
static const double BAR_PERIOD = 0.1, FIRST_LINE_DELAY = 1, LINE_PERIOD = 10;
static const char WIPE_LINE[] = "\r\033[K";

static bool bar_is_showing;

void say(const char *format, ...) {
    char line[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dp_make_printable(line);
    fprintf(stderr, "%sdeepprior: %s\n", bar_is_showing ? WIPE_LINE : "", line);
    bar_is_showing = false;
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

progress_meter start_progress(const char *label, bool quiet) {
    bool terminal = isatty(STDERR_FILENO);
    double now = clock_seconds();
    return (progress_meter){label, quiet, terminal, now, terminal ? now : now + FIRST_LINE_DELAY};
}

void describe_time_left(double elapsed, double done, char *text, size_t size) {
    double seconds = ceil(elapsed * (1 - done) / done);
    if (done <= 0)
        snprintf(text, size, "starting");
    else if (seconds < 100)
        snprintf(text, size, "%.0f s left", seconds);
    else if (seconds < 6000)
        snprintf(text, size, "%.0f min left", seconds / 60);
    else
        snprintf(text, size, "%.1f h left", seconds / 3600);
}

void show_progress(progress_meter *meter, double done) {
    double now = clock_seconds();
    if (meter->quiet || now < meter->next)
        return;
    meter->next = now + (meter->terminal ? BAR_PERIOD : LINE_PERIOD);
    char left[32];
    describe_time_left(now - meter->start, done, left, sizeof left);
    if (!meter->terminal) {
        say("%s: %.0f%%, %s", meter->label, floor(100 * done), left);
        return;
    }
    char label[LABEL_WIDTH + 1], bar[BAR_WIDTH + 1] = {0};
    snprintf(label, sizeof label, "%s", meter->label);
    dp_make_printable(label);
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i + 1 <= done * BAR_WIDTH ? '#' : '.';
    fprintf(stderr, "%s%s [%s] %3.0f%%, %s", WIPE_LINE, label, bar, floor(100 * done), left);
    bar_is_showing = true;
}
