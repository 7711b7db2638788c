/* The segments at the start of a JPEG or JPEG-LS frame. */
#include "dicom.h"

#include <string.h>

enum { START_OF_SCAN = 0xda, LS_FRAME = 0xf7, LS_PRESET = 0xf8, READABLE = 10 };

static int number_at(const uint8_t *bytes) { return bytes[0] << 8 | bytes[1]; }

/* The first segment with one of `markers`, up to the first scan's; NULL if there is none. It has
 * READABLE bytes at least. */
static const uint8_t *find_segment(const uint8_t *stream, size_t size, const char *markers) {
    for (size_t at = 2; at + READABLE <= size && stream[at] == 0xff;) {
        uint8_t marker = stream[at + 1];
        if (marker && strchr(markers, marker))
            return stream + at;
        if (marker == START_OF_SCAN)
            break;
        at += marker == 0xff ? 1 : 2 + number_at(stream + at + 2);
    }
    return NULL;
}

bool dp_jpeg_header(const uint8_t *stream, size_t size, dp_stream_header *header) {
    const uint8_t *frame = find_segment(stream, size, "\xc0\xc1\xc2\xc3\xc9\xca\xcb\xf7");
    if (frame)
        *header =
            (dp_stream_header){number_at(frame + 5), number_at(frame + 7), frame[9], frame[4]};
    return frame;
}

/* The thresholds are those of ITU-T T.87, C.2.4.1.1. */
size_t dp_jpeg_ls_preset(const uint8_t *stream, size_t size,
                         uint8_t preset[DP_JPEG_LS_PRESET_SIZE]) {
    const uint8_t *frame = find_segment(stream, size, (char[]){(char)LS_FRAME, 0});
    const uint8_t *scan =
        find_segment(stream, size, (char[]){(char)START_OF_SCAN, (char)LS_PRESET, 0});
    if (!frame || frame[4] >= 8 || !scan || scan[1] == LS_PRESET)
        return 0;
    size_t place = (size_t)(scan - stream), near_at = place + 5 + 2 * scan[4];
    int near = near_at < size ? stream[near_at] : 0, largest = (1 << frame[4]) - 1;
    /* The values have 16 bits, the last a reset count. A comment then makes the length even. */
    memcpy(preset, "\xff\xf8\0\x0d\1\0M\0A\0B\0C\0\x40\xff\xfe\0\3", DP_JPEG_LS_PRESET_SIZE);
    preset[6] = (uint8_t)largest;
    static const int basic[] = {3, 7, 21};
    for (int i = 0, least = near + 1; i < 3; i++) {
        int threshold = dp_max(2 + i, basic[i] / (256 >> frame[4]) + (3 + 2 * i) * near);
        least = threshold > largest || threshold < least ? least : threshold;
        preset[8 + 2 * i] = (uint8_t)least;
    }
    return place;
}
