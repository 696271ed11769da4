#include "engine/dataset.h"

#include "base/alloc.h"
#include "io/particles/tilt_stacks.h"

void firn_dataset_close_images(firn_dataset *data)
{
    firn_images_close(data->images);
    firn_images_close(data->reconstruct_images);
    firn_particles_release_view(&data->reconstruct_view);
    data->images = data->reconstruct_images = NULL;
}

void firn_dataset_close(firn_dataset *data)
{
    for (int g = 0; data->optics_tables && g < data->particles->optics_count; g++)
        firn_optics_tables_free(&data->optics_tables[g]);
    free(data->optics_tables);
    for (int i = 0; i < data->retired_count; i++)
        firn_optics_tables_free(&data->retired_tables[i]);
    free(data->retired_tables);
    firn_dataset_close_images(data);
    firn_particles_free(data->particles);
    firn_tomo_files_release(&data->tomo_files);
    *data = (firn_dataset){0};
}

firn_status firn_dataset_renew_optics(firn_dataset *data, firn_error *err)
{
    const firn_particles *particles = data->particles;
    FIRN_TRY(FIRN_RESIZE(data->retired_tables, data->retired_count + particles->optics_count, err));
    for (int g = 0; g < particles->optics_count; g++) {
        if (particles->optics_sizes[g] == 0)
            continue;
        data->retired_tables[data->retired_count++] = data->optics_tables[g];
        FIRN_TRY(firn_optics_tables_create(particles->optics, particles->optics_count, g,
                                           &data->optics_tables[g], err));
    }
    return FIRN_OK;
}

static firn_status read_image(void *context, int64_t id, bool kept, float *image, firn_error *err)
{
    const firn_dataset *data = context;
    int64_t count = data->particles->count;
    return id < count ? firn_images_read(data->images, id, kept, image, err)
                      : firn_images_read(data->reconstruct_images, id - count, true, image, err);
}

static firn_status read_float16(void *context, int64_t id, bool kept, uint16_t *image,
                                firn_error *err)
{
    return firn_images_read_float16(((const firn_dataset *)context)->images, id, kept, image, err);
}

static firn_status read_tilt(void *context, int64_t number, bool kept, float *image,
                             firn_error *err)
{
    const firn_dataset *data = context;
    int64_t id = firn_observation_owner(data->particles, number);
    return firn_images_read_observation(
        data->images, id, (int)(number - data->particles->tilts->first[id]), kept, image, err);
}

static firn_status read_tilt_float16(void *context, int64_t number, bool kept, uint16_t *image,
                                     firn_error *err)
{
    const firn_dataset *data = context;
    int64_t id = firn_observation_owner(data->particles, number);
    return firn_images_read_observation_float16(
        data->images, id, (int)(number - data->particles->tilts->first[id]), kept, image, err);
}

firn_image_source firn_dataset_source(firn_dataset *data)
{
    firn_image_source whole = firn_dataset_particle_source(data);
    return data->particles->tilts
               ? (firn_image_source){data, read_tilt, whole.read_float16 ? read_tilt_float16 : NULL}
               : whole;
}

firn_image_source firn_dataset_particle_source(const firn_dataset *data)
{
    bool float16 = !data->reconstruct_images && firn_images_are_float16(data->images);
    return (firn_image_source){(void *)data, read_image, float16 ? read_float16 : NULL};
}

int64_t firn_dataset_image_count(const firn_dataset *data)
{
    if (data->particles->tilts)
        return data->particles->tilts->first[data->particles->count];
    return data->particles->count * (data->reconstruct_images ? 2 : 1);
}

int firn_dataset_model_shell(const firn_dataset *data, const firn_geometry *geometry, int shell)
{
    double box_ratio =
        geometry->box_px * geometry->pixel_angstrom / (data->box_px * data->pixel_angstrom);
    double model_shell = round(shell / box_ratio);
    return model_shell <= data->box_px / 2 ? (int)model_shell : -1;
}
