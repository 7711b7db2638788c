/* Ctrl-C exits at once, except that the first one during a fit only asks it to end. */
#pragma once

#include <stdbool.h>

enum { EXIT_INTERRUPTED = 130 };

void catch_interrupts(void);

/* True from the start of a fit until its result is saved. */
void defer_interrupts(bool defer);

bool interrupted(void);
