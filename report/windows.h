#pragma once

typedef struct dp_ct_window {
    const char *name;
    double centre, width; /* in HU */
} dp_ct_window;

/* The usual display windows of CT. The last name is NULL. */
extern const dp_ct_window DP_CT_WINDOWS[];
