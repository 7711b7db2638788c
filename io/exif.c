#include "exif.h"

#include <string.h>

enum { ENTRY_SIZE = 12, ORIENTATION_TAG = 0x112 };

static size_t number_at(const uint8_t *exif, size_t offset, int size) {
    size_t number = 0;
    for (int i = 0; i < size; i++)
        number = number << 8 | exif[offset + (exif[0] == 'M' ? i : size - 1 - i)];
    return number;
}

int dp_exif_orientation(const uint8_t *exif, size_t size) {
    size_t directory = size < 8 ? size : number_at(exif, 4, 4);
    if (directory + 2 > size)
        return 0;
    size_t count = number_at(exif, directory, 2), entry = directory + 2;
    for (; count > 0 && entry + ENTRY_SIZE <= size; count--, entry += ENTRY_SIZE)
        if (number_at(exif, entry, 2) == ORIENTATION_TAG) {
            size_t orientation = number_at(exif, entry + 8, 2);
            return orientation <= 8 ? (int)orientation : 0;
        }
    return 0;
}

void dp_make_exif(int orientation, uint8_t exif[DP_EXIF_SIZE]) {
    /* The header, a count of one entry, and that entry's tag, type (short) and count. */
    static const uint8_t start[] = {'I', 'I', 42, 0, 8, 0, 0, 0, 1, 0, 0x12, 1, 3, 0, 1, 0, 0, 0};
    memset(exif, 0, DP_EXIF_SIZE);
    memcpy(exif, start, sizeof start);
    exif[sizeof start] = (uint8_t)orientation;
}
