/* Sorts DICOM files and frames into series and volumes, by where they lie. */
#include "dicom.h"
#include "io/geometry.h"

#include <stdlib.h>
#include <string.h>

static const double SAME_PLACE = 1e-3; /* mm, and in a direction's cosines */

/* What the slices of one series share. */
typedef struct layout {
    dp_claim claim;
    int bits;
    bool inverted, localizer, placed;
    double axes[6];    /* the directions of a row and of a column */
    double spacing[2]; /* between rows and between columns; 0 if unknown */
} layout;

typedef struct slice {
    const char *path, *uid;
    int frame;
    dp_scale scale;
    double origin[3], thickness, gap;
    double position;    /* along the normal */
    double sequence[5]; /* orders the slices that share a position */
    int repeat;         /* how many of those come before it */
} slice;

typedef struct group {
    layout layout;
    const char *uid, *modality;
    int number;
    bool multi_frame, compressed;
    bool mixed; /* the frames of one file differ in orientation */
    dp_list slices;
} group;

/* ---- Headers ---- */

typedef struct frame_items {
    dp_item *root, *shared, *own;
} frame_items;

/* Where an attribute stands: in the frame's functional groups, the shared ones, or the file. */
static dp_item *holder(const frame_items *items, dp_tag macro) {
    dp_item *item = dp_item_child(items->own, macro, 0);
    item = item ? item : dp_item_child(items->shared, macro, 0);
    return item ? item : items->root;
}

static frame_items items_of(const dp_dicom_image *image, int frame) {
    return (frame_items){
        image->root, dp_item_child(image->root, TAG_SHARED_FUNCTIONAL_GROUPS_SEQUENCE, 0),
        dp_item_child(image->root, TAG_PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE, frame)};
}

static layout describe_layout(const dp_dicom_image *image, const frame_items *items) {
    layout found = {.claim = image->claim,
                    .bits = image->bits,
                    .inverted = image->model == DP_MONOCHROME1,
                    .localizer = strstr(dp_item_text(image->root, TAG_IMAGE_TYPE), "LOCALIZER")};
    double origin[3], normal[3];
    found.placed = dp_item_numbers(holder(items, TAG_PLANE_ORIENTATION_SEQUENCE),
                                   TAG_IMAGE_ORIENTATION_PATIENT, 0, 6, found.axes) &&
                   dp_item_numbers(holder(items, TAG_PLANE_POSITION_SEQUENCE),
                                   TAG_IMAGE_POSITION_PATIENT, 0, 3, origin);
    dp_normal(found.axes, found.axes + 3, normal);
    found.placed &= dp_length(normal) > 0;
    if (!found.placed)
        memset(found.axes, 0, sizeof found.axes);
    if (!dp_item_numbers(holder(items, TAG_PIXEL_MEASURES_SEQUENCE), TAG_PIXEL_SPACING, 0, 2,
                         found.spacing) &&
        !dp_item_numbers(image->root, TAG_IMAGER_PIXEL_SPACING, 0, 2, found.spacing))
        found.spacing[0] = found.spacing[1] = 0;
    return found;
}

static bool same_layout(const layout *a, const layout *b) {
    bool same = a->claim.height == b->claim.height && a->claim.width == b->claim.width &&
                a->claim.samples == b->claim.samples && a->claim.type == b->claim.type &&
                a->bits == b->bits && a->inverted == b->inverted && a->localizer == b->localizer;
    for (int i = 0; i < 6; i++)
        same &= fabs(a->axes[i] - b->axes[i]) < SAME_PLACE;
    for (int i = 0; i < 2; i++)
        same &= fabs(a->spacing[i] - b->spacing[i]) <= SAME_PLACE * fabs(a->spacing[i]);
    return same;
}

static void place_slice(const group *owner, const frame_items *items, slice *found) {
    dp_item *root = items->root, *measures = holder(items, TAG_PIXEL_MEASURES_SEQUENCE);
    found->thickness = fabs(dp_item_number(measures, TAG_SLICE_THICKNESS, 0));
    found->gap = fabs(dp_item_number(measures, TAG_SPACING_BETWEEN_SLICES, found->thickness));
    /* Frames with no position of their own are a stack, in the file's order. */
    double offset = 0, normal[3];
    bool stacked =
        owner->multi_frame &&
        !(owner->layout.placed && dp_item_child(items->own, TAG_PLANE_POSITION_SEQUENCE, 0));
    if (stacked && !dp_item_numbers(root, TAG_GRID_FRAME_OFFSET_VECTOR, found->frame, 1, &offset))
        offset = found->frame * (found->gap > SAME_PLACE ? found->gap : 1);
    else if (stacked)
        offset -= dp_item_number(root, TAG_GRID_FRAME_OFFSET_VECTOR, 0);
    if (!owner->layout.placed) {
        found->position = stacked ? offset : dp_item_number(root, TAG_SLICE_LOCATION, 0);
        return;
    }
    dp_item_numbers(holder(items, TAG_PLANE_POSITION_SEQUENCE), TAG_IMAGE_POSITION_PATIENT, 0, 3,
                    found->origin);
    dp_normal(owner->layout.axes, owner->layout.axes + 3, normal);
    for (int i = 0; i < 3; i++)
        found->origin[i] += offset * normal[i];
    found->position = dp_dot(found->origin, normal);
}

static dp_status add_slice(dp_input *input, group *owner, const dp_dicom_image *image,
                           const char *path, int frame, dp_error *error) {
    slice *found = dp_arena_alloc(&input->arena, 1, sizeof *found);
    DP_TRY(dp_list_add(&owner->slices, &input->arena, found, error));
    frame_items items = items_of(image, frame);
    dp_item *root = image->root, *rescale = holder(&items, TAG_PIXEL_VALUE_TRANSFORMATION_SEQUENCE);
    double slope = dp_item_number(rescale, TAG_RESCALE_SLOPE, 1);
    *found = (slice){
        .path = path,
        .uid = dp_arena_print(&input->arena, "%s", dp_item_text(root, TAG_SOP_INSTANCE_UID)),
        .frame = frame,
        .scale = {slope ? slope : 1, dp_item_number(rescale, TAG_RESCALE_INTERCEPT, 0)},
        .sequence = {dp_item_number(root, TAG_ECHO_NUMBERS, 0),
                     dp_item_number(root, TAG_TEMPORAL_POSITION_IDENTIFIER, 0),
                     dp_item_number(root, TAG_ACQUISITION_NUMBER, 0),
                     dp_item_number(root, TAG_INSTANCE_NUMBER, 0), frame}};
    place_slice(owner, &items, found);
    if (!isfinite(found->position))
        return dp_fail_damaged(error, "its position is impossible");
    layout own = describe_layout(image, &items);
    owner->mixed |= !same_layout(&owner->layout, &own);
    owner->compressed |= image->pixels.encoding != DP_ENCODING_NATIVE;
    return found->uid ? DP_OK : dp_fail_memory(error);
}

static dp_status find_group(dp_input *input, dp_list *groups, const dp_dicom_image *image,
                            group **found, dp_error *error) {
    frame_items items = items_of(image, 0);
    group wanted = {.layout = describe_layout(image, &items),
                    .uid = dp_item_text(image->root, TAG_SERIES_INSTANCE_UID),
                    .number = dp_item_count(image->root, TAG_SERIES_NUMBER, 0),
                    .multi_frame = image->claim.slices > 1};
    for (int g = groups->count - 1; g >= 0 && !wanted.multi_frame; g--) {
        group *other = *found = groups->items[g];
        if (!other->multi_frame && strcmp(other->uid, wanted.uid) == 0 &&
            same_layout(&other->layout, &wanted.layout))
            return DP_OK;
    }
    const char *modality = dp_item_text(image->root, TAG_MODALITY);
    wanted.modality = dp_arena_print(&input->arena, "%.*s",
                                     (int)strspn(modality, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), modality);
    wanted.uid = dp_arena_print(&input->arena, "%s", wanted.uid);
    *found = dp_arena_alloc(&input->arena, 1, sizeof wanted);
    DP_TRY(dp_list_add(groups, &input->arena, *found, error));
    **found = wanted;
    return wanted.uid && wanted.modality ? DP_OK : dp_fail_memory(error);
}

static dp_status add_image(dp_input *input, dp_list *groups, const char *path, dp_error *error) {
    dp_dicom_image image;
    group *owner = NULL;
    dp_status status = dp_dicom_open(path, &image, error);
    if (status == DP_OK)
        status = find_group(input, groups, &image, &owner, error);
    for (int frame = 0; status == DP_OK && frame < image.claim.slices; frame++)
        status = add_slice(input, owner, &image, path, frame, error);
    dp_dataset_free(image.dataset);
    return status;
}

/* ---- Order ---- */

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_position(const void *first, const void *second) {
    const slice *a = *(slice *const *)first, *b = *(slice *const *)second;
    return COMPARE(a->position, b->position);
}

static int by_sequence(const void *first, const void *second) {
    const slice *a = *(slice *const *)first, *b = *(slice *const *)second;
    for (int i = 0; i < DP_COUNT(a->sequence); i++)
        if (a->sequence[i] != b->sequence[i])
            return COMPARE(a->sequence[i], b->sequence[i]);
    int order = strcmp(a->uid, b->uid);
    return order ? order : strverscmp(a->path, b->path);
}

static int by_repeat(const void *first, const void *second) {
    const slice *a = *(slice *const *)first, *b = *(slice *const *)second;
    return a->repeat != b->repeat ? COMPARE(a->repeat, b->repeat) : by_position(first, second);
}

static int by_number(const void *first, const void *second) {
    const group *a = *(group *const *)first, *b = *(group *const *)second;
    int order = a->number != b->number ? COMPARE(a->number, b->number) : strcmp(a->uid, b->uid);
    return order ? order : by_sequence(a->slices.items, b->slices.items);
}

/* Sorts the slices into volumes: each position's first slice, then each one's second, and so on.
 * Drops second copies of a file. */
static dp_status sort_slices(dp_input *input, group *owner, dp_error *error) {
    slice **slices = (slice **)owner->slices.items;
    int count = owner->slices.count, kept = 0;
    qsort(slices, count, sizeof(slice *), by_position);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && slices[end]->position - slices[first]->position < SAME_PLACE)
            end++;
        qsort(slices + first, end - first, sizeof(slice *), by_sequence);
        for (int i = first, repeat = 0; i < end; i++) {
            const slice *last = repeat ? slices[kept - 1] : NULL;
            if (last && !owner->multi_frame && *last->uid &&
                strcmp(last->uid, slices[i]->uid) == 0) {
                DP_TRY(dp_skip(input, slices[i]->path, "a second copy of an image", error));
                continue;
            }
            slices[i]->repeat = repeat++;
            slices[kept++] = slices[i];
        }
    }
    owner->slices.count = kept;
    qsort(slices, kept, sizeof(slice *), by_repeat);
    return DP_OK;
}

/* ---- Series ---- */

static dp_geometry find_geometry(const layout *shared, slice *const *slices, int count) {
    const slice *first = slices[0];
    double gap = count > 1 ? slices[1]->position - first->position : first->gap;
    dp_geometry geometry = {.spacing = {shared->spacing[1], shared->spacing[0], first->gap},
                            .thickness = first->thickness};
    double tolerance = fmax(0.02 * gap, 0.011); /* some scanners round to 0.01 mm */
    for (int i = 2; i < count; i++)
        geometry.uneven |= fabs(slices[i]->position - slices[i - 1]->position - gap) > tolerance;
    if (!shared->placed)
        return geometry;
    /* Over the whole stack, the rounding of positions does not add up. */
    int span = geometry.uneven ? 1 : count - 1;
    double normal[3];
    dp_normal(shared->axes, shared->axes + 3, normal);
    for (int i = 0; i < 3; i++) {
        geometry.origin[i] = first->origin[i];
        for (int axis = 0; axis < 2; axis++)
            geometry.steps[axis][i] = shared->axes[3 * axis + i] *
                                      (geometry.spacing[axis] > 0 ? geometry.spacing[axis] : 1);
        geometry.steps[2][i] = span ? (slices[span]->origin[i] - first->origin[i]) / span
                                    : normal[i] * (gap > 0 ? gap : 1);
    }
    dp_measure_geometry(&geometry);
    return geometry;
}

static dp_status list_planes(dp_series *series, const group *owner, slice *const *slices,
                             dp_error *error) {
    dp_arena *arena = &series->input->arena;
    int count = dp_plane_count(series);
    series->scales = dp_arena_alloc(arena, count, sizeof *series->scales);
    series->positions = dp_arena_alloc(arena, count, sizeof *series->positions);
    int *order = dp_arena_alloc(arena, count, sizeof *order);
    const char **files = dp_arena_alloc(arena, count, sizeof *files);
    dp_digest *members = dp_arena_alloc(arena, 1, sizeof *members);
    if (!series->scales || !series->positions || !order || !files || !members)
        return dp_fail_memory(error);
    for (int i = 0; i < count; i++) {
        order[i] = owner->multi_frame ? slices[i]->frame : i;
        if (order[i] != i)
            series->order = order;
        series->scales[order[i]] = slices[i]->scale;
        series->positions[i] = slices[i]->position;
        files[i] = slices[i]->path;
        dp_digest_add(members, slices[i]->uid, strlen(slices[i]->uid) + 1);
    }
    if (owner->multi_frame) {
        series->rank = 1;
        series->stack[0] = count;
    } else if (series->input->folder) {
        series->files = files;
        series->state = members;
    }
    return DP_OK;
}

static dp_status add_series(dp_input *input, const group *owner, slice *const *slices, int volumes,
                            int count, dp_error *error) {
    dp_claim claim = owner->layout.claim;
    claim.volumes = volumes;
    claim.slices = count;
    dp_series *series;
    DP_TRY(dp_add_series(input, &claim, &series, error));
    dp_series_info *info = &series->info;
    info->bits = owner->layout.bits;
    info->slope = slices[0]->scale.slope;
    info->intercept = slices[0]->scale.intercept;
    info->geometry = find_geometry(&owner->layout, slices, count);
    snprintf(info->modality, sizeof info->modality, "%s", owner->modality);
    series->path = slices[0]->path;
    series->inverted = owner->layout.inverted;
    series->spooled = owner->compressed;
    series->name = dp_arena_print(&input->arena, "%02d-series-%d", info->number, owner->number);
    return series->name ? list_planes(series, owner, slices, error) : dp_fail_memory(error);
}

static int volume_length(slice *const *slices, int count) {
    int length = 0;
    while (length < count && slices[length]->repeat == slices[0]->repeat)
        length++;
    return length;
}

static dp_status add_group(dp_input *input, const group *owner, dp_error *error) {
    slice **slices = (slice **)owner->slices.items;
    int count = owner->slices.count, length = volume_length(slices, count);
    int volumes = slices[count - 1]->repeat + 1;
    if (!owner->mixed && count == (int64_t)volumes * length)
        return add_series(input, owner, slices, volumes, length, error);
    if (owner->multi_frame) /* one file is one series, here of frames that stand alone */
        return add_series(input, owner, slices, count, 1, error);
    for (int first = 0; first < count; first += length) {
        length = volume_length(slices + first, count - first);
        DP_TRY(add_series(input, owner, slices + first, 1, length, error));
    }
    return DP_OK;
}

static dp_status add_groups(dp_input *input, const dp_list *groups, dp_error *error) {
    if (groups->count == 0)
        return DP_OK;
    for (int g = 0; g < groups->count; g++)
        DP_TRY(sort_slices(input, groups->items[g], error));
    qsort(groups->items, groups->count, sizeof *groups->items, by_number);
    for (int g = 0; g < groups->count; g++)
        DP_TRY(add_group(input, groups->items[g], error));
    return DP_OK;
}

dp_status dp_dicom_add_file(dp_input *input, dp_error *error) {
    dp_list groups = {0};
    DP_TRY(add_image(input, &groups, input->path, error));
    return add_groups(input, &groups, error);
}

/* Other objects are skipped, but a damaged image fails the folder: it would leave a gap. */
dp_status dp_dicom_add_folder(dp_input *input, const char **files, int count, dp_error *error) {
    dp_list groups = {0};
    for (int i = 0; i < count; i++) {
        dp_error cause;
        dp_status status = add_image(input, &groups, files[i], &cause);
        if (status == DP_ERROR_UNSUPPORTED) {
            cause.message[strcspn(cause.message, ";")] = 0; /* the remedy is for a lone file */
            DP_TRY(dp_skip(input, files[i], cause.message, error));
        } else if (status != DP_OK) {
            return dp_blame(dp_fail(error, status, "%s", cause.message), files[i], error);
        }
    }
    return dp_blame(add_groups(input, &groups, error), input->path, error);
}
