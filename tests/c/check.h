/* cmocka, with the headers it needs and comparisons that fail on NaN (its own does not). */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define assert_at_most(value, limit) check_at_most(value, limit, #value, __FILE__, __LINE__)
#define assert_near(value, expected, tolerance)                                                    \
    assert_at_most(fabs((double)(value) - (expected)), tolerance)

static inline void check_at_most(double value, double limit, const char *text, const char *file,
                                 int line) {
    if (value <= limit)
        return;
    print_error("%s is %g, not at most %g\n", text, value, limit);
    _fail(file, line);
}
