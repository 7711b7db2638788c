/* The DICOM format's entry in the table. */
#include "dicom.h"

/* The file last read from stays open, for its next frame. */
typedef struct open_image {
    const char *path;
    dp_dicom_image image;
} open_image;

static dp_status read_dicom(const dp_series *series, int plane, void *samples, dp_error *error) {
    dp_input *input = series->input;
    if (!input->state && !(input->state = dp_arena_alloc(&input->arena, 1, sizeof(open_image))))
        return dp_fail_memory(error);
    open_image *last = input->state;
    const char *path = dp_plane_path(series, plane);
    if (last->path != path) {
        last->path = NULL;
        dp_dataset_free(last->image.dataset);
        DP_TRY(dp_dicom_open(path, &last->image, error));
        last->path = path;
    }
    const dp_claim *claim = &last->image.claim;
    int frame = series->files ? 0 : plane;
    if (claim->height != series->info.height || claim->width != series->info.width ||
        claim->samples != series->colours || claim->type != series->info.type ||
        frame >= claim->slices)
        return dp_fail_changed(error);
    return dp_dicom_read_frame(&last->image, frame, samples, error);
}

static void close_dicom(dp_input *input) {
    dp_dataset_free(((open_image *)input->state)->image.dataset);
}

const dp_codec dp_dicom_codec = {.open = dp_dicom_add_file,
                                 .open_folder = dp_dicom_add_folder,
                                 .read = read_dicom,
                                 .close = close_dicom,
                                 .check = dp_dicom_check,
                                 .write = dp_dicom_write,
                                 .finish = dp_dicom_finish,
                                 .release = dp_dicom_release};
