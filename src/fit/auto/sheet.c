#include "fit/auto/sheet.h"

#include "base/numbers.h"

#include <math.h>

void dp_sheet_point_at(dp_sheet *sheet, const float *pixels) {
    for (int c = 0; c < sheet->channels; c++)
        sheet->planes[c] = pixels + c;
    sheet->pitch = sheet->channels;
}

void dp_sheet_gather(const dp_sheet *sheet, dp_window window, float *pixels) {
    ptrdiff_t channels = sheet->channels, pitch = sheet->pitch;
    int left = window.left - sheet->place.left;
    int first = dp_clamp(-left, 0, window.width);
    int last = dp_clamp(sheet->place.width - left, first, window.width);
    for (int i = 0; i < window.height; i++, pixels += window.width * channels) {
        int y = window.top + i - sheet->place.top;
        bool inside = y >= 0 && y < sheet->place.height;
        for (int j = 0; j < window.width * channels; j++)
            pixels[j] = NAN;
        ptrdiff_t start = (ptrdiff_t)y * sheet->place.width + left;
        for (int c = 0; inside && c < channels; c++)
            for (int x = sheet->planes[c] ? first : last; x < last; x++)
                pixels[x * channels + c] = sheet->planes[c][(start + x) * pitch];
    }
}
