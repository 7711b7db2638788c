/* Axes and spacing from the descriptions that ImageJ, OME and tifffile write. */
#include "pages.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool dp_is_imagej(const char *description) { return strncmp(description, "ImageJ=", 7) == 0; }
bool dp_is_ome(const char *description) { return strstr(description, "DimensionOrder=\""); }

/* What follows `key`; "" if it is absent. */
static const char *after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? found + strlen(key) : "";
}

static void add_axis(dp_tiff_axes *axes, const char *size, int divisor, bool z) {
    int64_t count = strtoll(size, NULL, 10) / divisor;
    axes->z = z ? axes->rank : axes->z;
    axes->sizes[axes->rank++] = count < 1 ? 1 : count;
}

static void imagej_axes(const char *description, dp_tiff_axes *axes) {
    add_axis(axes, after(description, "\nframes="), 1, false);
    add_axis(axes, after(description, "\nslices="), 1, true);
    add_axis(axes, after(description, "\nchannels="), 1, false);
}

static void ome_axes(const char *description, int samples, dp_tiff_axes *axes) {
    const char *order = after(description, "DimensionOrder=\"XY");
    if (strspn(order, "ZCT") != 3)
        return;
    for (int i = 2; i >= 0; i--) {
        char key[16];
        snprintf(key, sizeof key, " Size%c=\"", order[i]);
        add_axis(axes, after(description, key), order[i] == 'C' ? samples : 1, order[i] == 'Z');
    }
}

/* {"shape": [5, 10, 64, 64], "axes": "TZYX"}, whose last axes are the page's. */
static void shaped_axes(const char *description, int samples, dp_tiff_axes *axes) {
    const char *size = after(description, "{\"shape\": ["),
               *names = after(description, "\"axes\": \"");
    for (; isdigit((unsigned char)*size) && axes->rank < DP_MAX_AXES; size += strspn(size, ", ")) {
        add_axis(axes, size, 1, false);
        size += strspn(size, "0123456789");
    }
    axes->rank = dp_max(0, axes->rank - 2 - (samples > 1));
    size_t z = strcspn(names, "Z\"");
    axes->z = names[z] == 'Z' && z < (size_t)axes->rank ? (int)z : axes->rank - 1;
}

dp_tiff_axes dp_tiff_find_axes(const char *description, const dp_tiff_page *page) {
    dp_tiff_axes axes = {.z = -1, .planes = 1};
    if (dp_is_imagej(description))
        imagej_axes(description, &axes);
    else if (dp_is_ome(description))
        ome_axes(description, page->samples, &axes);
    else
        shaped_axes(description, page->samples, &axes);
    int long_axes = 0;
    for (int axis = 0; axis < axes.rank; axis++) {
        axes.planes *= (double)axes.sizes[axis];
        long_axes += axes.sizes[axis] > 1;
    }
    /* Plain stacks are often saved as frames, or by tifffile as channels. */
    for (int axis = 0; axis < axes.rank && long_axes == 1; axis++)
        if (axes.sizes[axis] > 4)
            axes.z = axis;
    if (dp_is_imagej(description) && long_axes == 0) {
        axes.rank = 0;
        add_axis(&axes, after(description, "\nimages="), 1, true);
        axes.planes = (double)axes.sizes[0];
    }
    return axes;
}

/* 0 for a unit that is no length. */
static double millimetres(const char *unit) {
    static const struct {
        const char *name;
        double size;
    } units[] = {{"mm", 1},    {"cm", 10},         {"um", 1e-3},        {"micron", 1e-3},
                 {"nm", 1e-6}, {"\\u00B5m", 1e-3}, {"\xc2\xb5m", 1e-3}, {"\xb5m", 1e-3}};
    for (int i = 0; i < DP_COUNT(units); i++)
        if (strncmp(unit, units[i].name, strlen(units[i].name)) == 0)
            return units[i].size;
    return 0;
}

void dp_tiff_find_spacing(TIFF *tiff, double spacing[3]) {
    const char *description = dp_tiff_description(tiff);
    /* Dots per inch are for printers, and say nothing of the specimen. */
    uint16_t unit = 0;
    TIFFGetField(tiff, TIFFTAG_RESOLUTIONUNIT, &unit);
    double mm = unit == RESUNIT_CENTIMETER ? 10 : millimetres(after(description, "\nunit="));
    float resolution[2] = {0, 0};
    TIFFGetField(tiff, TIFFTAG_XRESOLUTION, &resolution[0]);
    TIFFGetField(tiff, TIFFTAG_YRESOLUTION, &resolution[1]);
    for (int axis = 0; axis < 3; axis++) {
        double size =
            axis < 2 ? mm / resolution[axis] : mm * strtod(after(description, "\nspacing="), NULL);
        if (dp_is_ome(description)) {
            char key[32];
            snprintf(key, sizeof key, "PhysicalSize%cUnit=\"", 'X' + axis);
            size = *after(description, key) ? millimetres(after(description, key)) : 1e-3;
            snprintf(key, sizeof key, "PhysicalSize%c=\"", 'X' + axis);
            size *= strtod(after(description, key), NULL);
        }
        spacing[axis] = isfinite(size) ? fabs(size) : 0;
    }
}
