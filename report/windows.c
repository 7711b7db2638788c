#include "report/windows.h"

const dp_ct_window DP_CT_WINDOWS[] = {
    {"soft", 40, 400}, {"lung", -600, 1500}, {"bone", 400, 1800}, {"brain", 40, 80}, {0},
};
