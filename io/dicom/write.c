/* Writes a derived image of a DICOM source, or a secondary capture of any other. */
#include "dicom.h"

#include <string.h>

enum { UID_SIZE = 65 };
#define STORAGE "1.2.840.10008.5.1.4.1.1."
#define SECONDARY_CAPTURE STORAGE "7"

/* ---- UIDs ---- */

__extension__ typedef unsigned __int128 uint128;

static uint128 wide(uint64_t high, uint64_t low) { return (uint128)high << 64 | low; }

void dp_digest_add(dp_digest *digest, const void *bytes, size_t size) {
    uint128 hash = wide(digest->high, digest->low);
    if (hash == 0)
        hash = wide(0x6c62272e07bb0142, 0x62b821756295c58d);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * wide(0x1000000, 0x13b);
    *digest = (dp_digest){(uint64_t)(hash >> 64), (uint64_t)hash};
}

static void add_text(dp_digest *digest, const char *text) {
    dp_digest_add(digest, text ? text : "", text ? strlen(text) + 1 : 1);
}

/* Under the root 2.25, which stands for a UUID: here one of version 8. */
static bool set_uid(dp_item *root, dp_tag tag, dp_digest digest) {
    dp_digest_add(&digest, &tag, sizeof tag);
    add_text(&digest, dp_version());
    uint128 uuid =
        wide((digest.high & ~UINT64_C(0xf000)) | 0x8000, digest.low << 2 >> 2 | UINT64_C(1) << 63);
    char digits[40] = {0}, *first = digits + sizeof digits - 1, uid[UID_SIZE];
    for (; uuid; uuid /= 10)
        *--first = (char)('0' + (int)(uuid % 10));
    snprintf(uid, sizeof uid, "2.25.%s", first);
    return dp_item_set(root, tag, uid);
}

static bool renew_uids(dp_item *root, const dp_sink *sink, int plane, const void *samples) {
    dp_digest digest =
        sink->native && sink->series->state ? *(dp_digest *)sink->series->state : (dp_digest){0};
    const char *instance = dp_item_text(root, TAG_SOP_INSTANCE_UID);
    if (!*instance && !sink->series->files) /* only its pixels tell it from any other image */
        dp_digest_add(&digest, samples, dp_sink_bytes(sink));
    if (!sink->native && !set_uid(root, TAG_STUDY_INSTANCE_UID, digest))
        return false;
    add_text(&digest, dp_item_text(root, TAG_SERIES_INSTANCE_UID));
    add_text(&digest, sink->options->label);
    add_text(&digest, sink->options->recipe);
    dp_digest series = digest;
    add_text(&digest, instance);
    dp_digest_add(&digest, &plane, sizeof plane);
    return set_uid(root, TAG_SERIES_INSTANCE_UID, series) &&
           set_uid(root, TAG_SOP_INSTANCE_UID, digest);
}

/* ---- The header ---- */

static bool set_number(dp_item *item, dp_tag tag, int number) {
    char text[16];
    snprintf(text, sizeof text, "%d", number);
    return dp_item_set(item, tag, text);
}

static bool copy_text(dp_item *from, dp_tag source, dp_item *to, dp_tag target) {
    return dp_item_set(to, target, dp_item_text(from, source));
}

static bool set_code(dp_item *item, dp_tag sequence, const char *value, const char *meaning) {
    dp_item *code = dp_item_set_child(item, sequence);
    return dp_item_set(code, TAG_CODE_VALUE, value) &&
           dp_item_set(code, TAG_CODING_SCHEME_DESIGNATOR, "DCM") &&
           dp_item_set(code, TAG_CODE_MEANING, meaning);
}

static bool name_source(dp_item *root, dp_item *reference) {
    return copy_text(root, TAG_SOP_CLASS_UID, reference, TAG_REFERENCED_SOP_CLASS_UID) &&
           copy_text(root, TAG_SOP_INSTANCE_UID, reference, TAG_REFERENCED_SOP_INSTANCE_UID);
}

static bool add_source_image(dp_item *root, dp_item *holder) {
    dp_item *reference = dp_item_set_child(holder, TAG_SOURCE_IMAGE_SEQUENCE);
    return name_source(root, reference) &&
           set_code(reference, TAG_PURPOSE_OF_REFERENCE_CODE_SEQUENCE, "121322",
                    "Source image for image processing operation");
}

/* `ending` follows the root that all storage classes share. */
static bool has_class(dp_item *root, const char *ending) {
    const char *class = dp_item_text(root, TAG_SOP_CLASS_UID);
    return strncmp(class, STORAGE, strlen(STORAGE)) == 0 &&
           strcmp(class + strlen(STORAGE), ending) == 0;
}

static bool is_enhanced_mr(dp_item *root) {
    return has_class(root, "4.1") || has_class(root, "4.3");
}

/* Enhanced CT, MR and PET cite a source in their functional groups, and list its study. */
static bool cite_in_groups(dp_item *root) {
    dp_item *shared = dp_item_child(root, TAG_SHARED_FUNCTIONAL_GROUPS_SEQUENCE, 0), *frame;
    if (!shared || !(has_class(root, "2.1") || is_enhanced_mr(root) || has_class(root, "130")))
        return true;
    for (int i = 0; (frame = dp_item_child(root, TAG_PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, i)); i++)
        dp_item_remove(frame, TAG_DERIVATION_IMAGE_SEQUENCE);
    dp_item *derivation = dp_item_set_child(shared, TAG_DERIVATION_IMAGE_SEQUENCE);
    dp_item *study = dp_item_set_child(root, TAG_SOURCE_IMAGE_EVIDENCE_SEQUENCE);
    dp_item *series = dp_item_set_child(study, TAG_REFERENCED_SERIES_SEQUENCE);
    return add_source_image(root, derivation) &&
           set_code(derivation, TAG_DERIVATION_CODE_SEQUENCE, "110001", "Image Processing") &&
           copy_text(root, TAG_STUDY_INSTANCE_UID, study, TAG_STUDY_INSTANCE_UID) &&
           copy_text(root, TAG_SERIES_INSTANCE_UID, series, TAG_SERIES_INSTANCE_UID) &&
           name_source(root, dp_item_set_child(series, TAG_REFERENCED_SOP_SEQUENCE));
}

static bool cite_source(dp_item *root) {
    return !*dp_item_text(root, TAG_SOP_INSTANCE_UID) ||
           (add_source_image(root, root) && cite_in_groups(root));
}

/* Makes the first value DERIVED, and the second SECONDARY where asked. */
static bool mark_derived(dp_item *item, dp_tag tag, bool secondary) {
    const char *rest = dp_item_text(item, tag);
    rest += strcspn(rest, "\\");
    secondary |= !*rest;
    if (secondary && *rest)
        rest += 1 + strcspn(rest + 1, "\\");
    char type[256];
    snprintf(type, sizeof type, "DERIVED%s%s", secondary ? "\\SECONDARY" : "", rest);
    return dp_item_set(item, tag, type);
}

static bool mark_frames_derived(dp_item *root, dp_tag groups) {
    static const dp_tag macros[] = {TAG_CT_IMAGE_FRAME_TYPE_SEQUENCE,
                                    TAG_MR_IMAGE_FRAME_TYPE_SEQUENCE, TAG_PET_FRAME_TYPE_SEQUENCE,
                                    TAG_XRAY_3D_FRAME_TYPE_SEQUENCE,
                                    TAG_FRAME_PIXEL_DATA_PROPERTIES_SEQUENCE};
    bool done = true;
    dp_item *group;
    for (int index = 0; (group = dp_item_child(root, groups, index)); index++)
        for (int m = 0; m < DP_COUNT(macros); m++) {
            dp_item *macro = dp_item_child(group, macros[m], 0);
            done &= !macro || mark_derived(macro, TAG_FRAME_TYPE, false);
        }
    return done;
}

static bool mark_image_derived(dp_item *root, const dp_sink *sink) {
    /* Enhanced and nuclear medicine images must stay PRIMARY. */
    bool classic = has_class(root, "2") || has_class(root, "4");
    int number = sink->native ? dp_item_count(root, TAG_SERIES_NUMBER, 0) % 1000000000 + 1000 : 1;
    return mark_derived(root, TAG_IMAGE_TYPE, classic) &&
           mark_frames_derived(root, TAG_SHARED_FUNCTIONAL_GROUPS_SEQUENCE) &&
           mark_frames_derived(root, TAG_PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE) &&
           set_number(root, TAG_SERIES_NUMBER, number);
}

/* The longest start of `text` within `room` bytes that splits no character, in any character set.
 */
static int fitting_length(const char *text, int room) {
    if (strlen(text) <= (size_t)room)
        return (int)strlen(text);
    room = dp_min(room, (int)strcspn(text, "\x1b"));
    while (room > 0 && (unsigned char)text[room - 1] > 127)
        room--;
    return room;
}

static bool describe(dp_item *root, const char *label) {
    char series[65], derivation[1025];
    const char *old = dp_item_text(root, TAG_SERIES_DESCRIPTION);
    int kept = fitting_length(old, dp_max(0, (int)sizeof series - 2 - (int)strlen(label)));
    snprintf(series, sizeof series, "%.*s%s%s", kept, old, kept ? " " : "", label);
    old = dp_item_text(root, TAG_DERIVATION_DESCRIPTION);
    kept = fitting_length(old, (int)sizeof derivation - 128);
    snprintf(derivation, sizeof derivation, "%.*s%s%s by deepprior %s", kept, old, kept ? "; " : "",
             label, dp_version());
    return dp_item_set(root, TAG_SERIES_DESCRIPTION, series) &&
           dp_item_set(root, TAG_DERIVATION_DESCRIPTION, derivation);
}

static void drop_stale(dp_item *root) {
    static const dp_tag stale[] = {TAG_INSTANCE_CREATION_DATE,
                                   TAG_INSTANCE_CREATION_TIME,
                                   TAG_INSTANCE_CREATOR_UID,
                                   TAG_SMALLEST_IMAGE_PIXEL_VALUE,
                                   TAG_LARGEST_IMAGE_PIXEL_VALUE,
                                   TAG_SMALLEST_PIXEL_VALUE_IN_SERIES,
                                   TAG_LARGEST_PIXEL_VALUE_IN_SERIES,
                                   TAG_SMALLEST_IMAGE_PIXEL_VALUE_IN_PLANE,
                                   TAG_LARGEST_IMAGE_PIXEL_VALUE_IN_PLANE,
                                   TAG_ICON_IMAGE_SEQUENCE,
                                   TAG_MAC_PARAMETERS_SEQUENCE,
                                   TAG_DIGITAL_SIGNATURES_SEQUENCE,
                                   TAG_DATA_SET_TRAILING_PADDING};
    for (int i = 0; i < DP_COUNT(stale); i++)
        dp_item_remove(root, stale[i]);
}

/* The MR Pulse Sequence module and its like describe an acquisition, and validators reject them in
 * a derived image. Echo and repetition times stay, in the functional groups. */
static void drop_pulse_sequence(dp_item *root) {
    static const dp_tag module[] = {
        0x00180023, 0x00189005, 0x00189008, 0x00189011, 0x00189012, 0x00189014, 0x00189015,
        0x00189017, 0x00189018, 0x00189024, 0x00189025, 0x00189029, 0x00189032, 0x00189033,
        0x00189034, 0x00189092, 0x00189093, 0x00189094, 0x00189172, 0x00189173, 0x00189250};
    for (int i = 0; i < DP_COUNT(module); i++)
        dp_item_remove(root, module[i]);
}

static bool set_pixel_layout(dp_item *root, const dp_sink *sink) {
    int allocated = 8 * (int)dp_type_size(sink->type);
    int bits = sink->native ? sink->series->info.bits : allocated;
    if (sink->colours == 3 && !(dp_item_set(root, TAG_PHOTOMETRIC_INTERPRETATION, "RGB") &&
                                set_number(root, TAG_PLANAR_CONFIGURATION, 0)))
        return false;
    return dp_type_is_float(sink->type) ||
           (set_number(root, TAG_SAMPLES_PER_PIXEL, sink->colours) &&
            set_number(root, TAG_BITS_ALLOCATED, allocated) &&
            set_number(root, TAG_BITS_STORED, bits) && set_number(root, TAG_HIGH_BIT, bits - 1) &&
            set_number(root, TAG_PIXEL_REPRESENTATION, dp_type_is_signed(sink->type)));
}

static dp_status start_from_source(dp_sink *sink, int plane, dp_error *error) {
    dp_dicom_image source;
    const char *path = dp_plane_path(sink->series, plane);
    dp_status status = dp_dicom_open(path, &source, error);
    sink->state = source.dataset;
    DP_TRY(dp_blame(status, path, error));
    drop_stale(source.root);
    if (is_enhanced_mr(source.root))
        drop_pulse_sequence(source.root);
    for (int c = 0; c < 3 && source.model == DP_PALETTE; c++) {
        dp_item_remove(source.root, TAG_RED_PALETTE_DESCRIPTOR + c);
        dp_item_remove(source.root, TAG_RED_PALETTE_DATA + c);
        dp_item_remove(source.root, TAG_PALETTE_UID);
    }
    /* The output is uncompressed, so only this flag still tells of the loss. */
    bool unflagged =
        source.pixels.lossy && !*dp_item_text(source.root, TAG_LOSSY_IMAGE_COMPRESSION);
    return unflagged && !dp_item_set(source.root, TAG_LOSSY_IMAGE_COMPRESSION, "01")
               ? dp_fail_memory(error)
               : DP_OK;
}

static dp_status start_capture(dp_sink *sink, dp_error *error) {
    static const dp_tag unknown[] = {TAG_STUDY_DATE,         TAG_STUDY_TIME,
                                     TAG_ACCESSION_NUMBER,   TAG_REFERRING_PHYSICIAN_NAME,
                                     TAG_PATIENT_NAME,       TAG_PATIENT_ID,
                                     TAG_PATIENT_BIRTH_DATE, TAG_PATIENT_SEX,
                                     TAG_STUDY_ID,           TAG_PATIENT_ORIENTATION,
                                     TAG_LATERALITY};
    if (!(sink->state = dp_dataset_create()))
        return dp_fail_memory(error);
    dp_item *root = dp_dataset_root(sink->state);
    bool done =
        dp_item_set(root, TAG_MODALITY, "OT") && dp_item_set(root, TAG_CONVERSION_TYPE, "WSD") &&
        dp_item_set(root, TAG_PHOTOMETRIC_INTERPRETATION,
                    sink->series->inverted && sink->scaled ? "MONOCHROME1" : "MONOCHROME2") &&
        set_number(root, TAG_INSTANCE_NUMBER, 1) &&
        set_number(root, TAG_ROWS, sink->series->info.height) &&
        set_number(root, TAG_COLUMNS, sink->series->info.width);
    for (int i = 0; i < DP_COUNT(unknown); i++)
        done &= dp_item_set(root, unknown[i], "");
    return done ? DP_OK : dp_fail_memory(error);
}

/* ---- The file ---- */

static uint64_t pixel_bytes(const dp_sink *sink) {
    return (uint64_t)dp_sink_bytes(sink) * (uint64_t)sink->planes;
}

static void start_pixel_data(const dp_sink *sink) {
    dp_tag tag = sink->type == DP_FLOAT32   ? TAG_FLOAT_PIXEL_DATA
                 : sink->type == DP_FLOAT64 ? TAG_DOUBLE_FLOAT_PIXEL_DATA
                                            : TAG_PIXEL_DATA;
    char kind = dp_type_size(sink->type) == 1 ? 'B' : 'W';
    if (tag != TAG_PIXEL_DATA)
        kind = tag == TAG_FLOAT_PIXEL_DATA ? 'F' : 'D';
    struct {
        uint16_t group, element;
        char representation[4];
        uint32_t length;
    } start = {tag >> 16, tag & 0xffff, {'O', kind}, (uint32_t)(pixel_bytes(sink) + 1) / 2 * 2};
    fwrite(&start, sizeof start, 1, sink->file);
}

static dp_status write_header(dp_sink *sink, int plane, const void *samples, dp_error *error) {
    DP_TRY(sink->native ? start_from_source(sink, plane, error) : start_capture(sink, error));
    dp_item *root = dp_dataset_root(sink->state);
    bool done = (*dp_item_text(root, TAG_SOP_CLASS_UID) ||
                 dp_item_set(root, TAG_SOP_CLASS_UID, SECONDARY_CAPTURE)) &&
                cite_source(root) && renew_uids(root, sink, plane, samples) &&
                mark_image_derived(root, sink) && set_pixel_layout(root, sink) &&
                describe(root, sink->options->label ? sink->options->label : "converted");
    if (!done)
        return dp_fail_memory(error);
    DP_TRY(dp_dataset_write_head(sink->state, sink->file, error));
    start_pixel_data(sink);
    return DP_OK;
}

dp_status dp_dicom_check(dp_sink *sink, dp_error *error) {
    const dp_series *series = sink->series;
    if (!sink->native && dp_is_dicom(series->input))
        return dp_fail(error, DP_ERROR_ARGUMENT,
                       "DICOM keeps its source's values; leave out --window, or write .png");
    if (pixel_bytes(sink) >= UINT32_MAX || dp_max(series->info.height, series->info.width) > 65535)
        return dp_fail(
            error, DP_ERROR_LIMIT,
            "a DICOM file holds at most 4 GB and 65535 pixels a side; write .nii or .npy");
    return DP_OK;
}

dp_status dp_dicom_write(dp_sink *sink, int plane, void *samples, dp_error *error) {
    if (!sink->state)
        DP_TRY(write_header(sink, plane, samples, error));
    fwrite(samples, 1, dp_sink_bytes(sink), sink->file);
    return DP_OK;
}

dp_status dp_dicom_finish(dp_sink *sink, dp_error *error) {
    if (pixel_bytes(sink) % 2)
        fputc(0, sink->file);
    return dp_dataset_write_tail(sink->state, sink->file, error);
}

void dp_dicom_release(dp_sink *sink) { dp_dataset_free(sink->state); }
