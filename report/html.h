/* What the pages share: a frame with the style and the plots, around their own parts and data. */
#pragma once

#include "report/record.h"

/* Declares `name` as the text of a file in assets/. */
#define DP_EMBED(name, file)                                                                       \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" DP_ASSETS "/" file "\"\n.byte 0\n"      \
            ".popsection");                                                                        \
    extern __attribute__((visibility("hidden"))) const char(name)[]

/* `scripts` ends with NULL. They find `data` as JSON in the element "data". */
dp_status dp_write_html(const char *markup, const char *const *scripts, const cJSON *data,
                        FILE *file, dp_error *error);
