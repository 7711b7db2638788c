#include "report/html.h"

#include "base/error.h"

#include <string.h>

DP_EMBED(dp_page_style, "page.css");
DP_EMBED(dp_page_plot, "plot.js");

static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
    "<title>deepprior report</title>\n";

/* With no "<" in it, no text can end the script element or open a comment. */
static void write_inert(const char *json, FILE *file) {
    for (const char *bracket; (bracket = strchr(json, '<')); json = bracket + 1)
        fprintf(file, "%.*s\\u003c", (int)(bracket - json), json);
    fputs(json, file);
}

dp_status dp_write_html(const char *markup, const char *const *scripts, const cJSON *data,
                        FILE *file, dp_error *error) {
    char *json = cJSON_PrintUnformatted(data);
    if (!json)
        return dp_fail_memory(error);
    fprintf(file, "%s<style>\n%s</style>\n%s<script id=\"data\" type=\"application/json\">", HEAD,
            dp_page_style, markup);
    write_inert(json, file);
    cJSON_free(json);
    fprintf(file, "</script>\n<script>\n\"use strict\";\n%s", dp_page_plot);
    for (; *scripts; scripts++)
        fputs(*scripts, file);
    fputs("</script>\n</html>\n", file);
    return DP_OK;
}
