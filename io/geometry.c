#include "geometry.h"

#include "base/numbers.h"

void dp_measure_geometry(dp_geometry *geometry) {
    double normal[3];
    dp_normal(geometry->steps[0], geometry->steps[1], normal);
    geometry->placed = true;
    geometry->spacing[0] = dp_length(geometry->steps[0]);
    geometry->spacing[1] = dp_length(geometry->steps[1]);
    geometry->spacing[2] = fabs(dp_dot(normal, geometry->steps[2]));
    double stride = dp_length(geometry->steps[2]);
    double tilt = stride > 0 ? acos(fmin(geometry->spacing[2] / stride, 1)) * 180 / DP_PI : 0;
    geometry->tilt = tilt < 0.05 ? 0 : tilt; /* positions are rounded in the files */
}
