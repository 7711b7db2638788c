/* Small grids of numbers, such as angles and blur kernels. */
#pragma once

#include <deepprior.h>

/* Reads text with a row to a line, or one image of any format. Release the pixels with free. */
dp_status read_grid(const char *path, dp_image *grid, dp_error *error);
