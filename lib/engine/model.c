#include "engine/model.h"

#include <string.h>

#include "base/alloc.h"

#define COPY_ITEMS(to, from, count) memcpy(to, from, (size_t)(count) * sizeof *(to))

static firn_status allocate_half(const firn_model_shape *shape, firn_half_model *half,
                                 firn_error *err)
{
    int shells = shape->shell_count;
    FIRN_TRY(FIRN_ALLOCATE(half->classes, shape->class_count, err));
    for (int c = 0; c < shape->class_count; c++) {
        firn_class_model *class = &half->classes[c];
        FIRN_TRY(FIRN_ALLOCATE(class->ssnr, FIRN_CLASS_SPECTRUM_COUNT * shells, err));
        class->fsc = class->ssnr + shells;
        class->completeness = class->fsc + shells;
        class->sigma2 = class->completeness + shells;
        class->tau2 = class->sigma2 + shells;
    }
    FIRN_TRY(FIRN_ALLOCATE(half->noise, (int64_t)shape->optics_group_count * shells, err));
    FIRN_TRY(FIRN_ALLOCATE(half->group_scale, shape->scale_group_count, err));
    return FIRN_ALLOCATE(half->group_particle_count, shape->scale_group_count, err);
}

static firn_status allocate_arrays(firn_model *model, firn_error *err)
{
    for (int h = 0; h < model->shape.half_count; h++)
        FIRN_TRY(allocate_half(&model->shape, &model->halves[h], err));
    FIRN_TRY(FIRN_ALLOCATE(model->assignments, model->shape.particle_count, err));
    return FIRN_ALLOCATE(model->half_of, model->shape.particle_count, err);
}

firn_status firn_model_create(const firn_model_shape *shape, firn_model **out, firn_error *err)
{
    firn_model *model = NULL;
    *out = NULL;
    FIRN_TRY(FIRN_ALLOCATE(model, 1, err));
    model->shape = *shape;
    firn_status status = allocate_arrays(model, err);
    if (status == FIRN_OK)
        *out = model;
    else
        firn_model_free(model);
    return status;
}

static int64_t attachment_bytes(const firn_model_shape *shape, const firn_attachment_kind *kind)
{
    const int64_t counts[] = {[FIRN_ONE_ITEM] = 1,
                              [FIRN_ITEM_BY_CLASS] = shape->class_count,
                              [FIRN_ITEM_BY_PARTICLE] = shape->particle_count,
                              [FIRN_ITEM_BY_CLASS_AND_PARTICLE] =
                                  shape->class_count * shape->particle_count};
    return counts[kind->items] * (int64_t)kind->item_bytes;
}

firn_status firn_model_attach(firn_model *model, const firn_attachment_kind *kind, firn_error *err)
{
    FIRN_TRY(FIRN_RESIZE(model->attachments, model->attachment_count + 1, err));
    firn_attachment *added = &model->attachments[model->attachment_count++];
    *added = (firn_attachment){.kind = kind};
    return FIRN_ALLOCATE(added->items, attachment_bytes(&model->shape, kind), err);
}

void *firn_model_attached(const firn_model *model, const firn_attachment_kind *kind)
{
    for (int i = 0; i < model->attachment_count; i++)
        if (model->attachments[i].kind == kind)
            return model->attachments[i].items;
    return NULL;
}

static void copy_class(const firn_model_shape *shape, const firn_class_model *from,
                       firn_class_model *to)
{
    to->map = from->map;
    to->unmasked = from->unmasked;
    to->unfiltered = from->unfiltered;
    to->summary = from->summary;
    COPY_ITEMS(to->ssnr, from->ssnr, FIRN_CLASS_SPECTRUM_COUNT * shape->shell_count);
}

/* Between two models without halves that have the same directions and kinds of attachments. */
static void copy_whole_class(const firn_model *source, int from, firn_model *target, int to)
{
    const firn_half_model *given = &source->halves[0];
    firn_half_model *half = &target->halves[0];
    int64_t count = source->direction_count;
    copy_class(&source->shape, &given->classes[from], &half->classes[to]);
    COPY_ITEMS(half->direction_weight + to * count, given->direction_weight + from * count, count);
    for (int i = 0; i < source->attachment_count; i++) {
        const firn_attachment *attachment = &source->attachments[i];
        size_t bytes = attachment->kind->item_bytes;
        if (attachment->kind->items == FIRN_ITEM_BY_CLASS)
            memcpy(target->attachments[i].items + to * bytes, attachment->items + from * bytes,
                   bytes);
    }
}

void firn_model_copy_class(firn_model *model, int from, int to)
{
    copy_whole_class(model, from, model, to);
}

static void copy_half(const firn_model *model, const firn_half_model *from, firn_half_model *to)
{
    const firn_model_shape *shape = &model->shape;
    for (int c = 0; c < shape->class_count; c++)
        copy_class(shape, &from->classes[c], &to->classes[c]);
    if (model->direction_count > 0)
        COPY_ITEMS(to->direction_weight, from->direction_weight,
                   (int64_t)shape->class_count * model->direction_count);
    COPY_ITEMS(to->noise, from->noise, (int64_t)shape->optics_group_count * shape->shell_count);
    COPY_ITEMS(to->group_scale, from->group_scale, shape->scale_group_count);
    COPY_ITEMS(to->group_particle_count, from->group_particle_count, shape->scale_group_count);
    to->norm_average = from->norm_average;
    to->sigma_offset_angstrom = from->sigma_offset_angstrom;
    to->log_likelihood = from->log_likelihood;
    to->average_pmax = from->average_pmax;
}

static firn_status list_directions(firn_model *model, const int32_t *pixels, int32_t count,
                                   firn_error *err)
{
    model->direction_count = 0;
    if (count == 0)
        return FIRN_OK;
    FIRN_TRY(FIRN_RESIZE(model->direction_pixel, count, err));
    for (int h = 0; h < model->shape.half_count; h++)
        FIRN_TRY(FIRN_RESIZE(model->halves[h].direction_weight,
                             (int64_t)model->shape.class_count * count, err));
    COPY_ITEMS(model->direction_pixel, pixels, count);
    model->direction_count = count;
    return FIRN_OK;
}

/* Zeros of a shape, with the directions and the kinds of attachments of a model. */
static firn_status create_like(const firn_model *model, const firn_model_shape *shape,
                               firn_model **out, firn_error *err)
{
    FIRN_TRY(firn_model_create(shape, out, err));
    firn_status status = list_directions(*out, model->direction_pixel, model->direction_count, err);
    for (int i = 0; status == FIRN_OK && i < model->attachment_count; i++)
        status = firn_model_attach(*out, model->attachments[i].kind, err);
    if (status != FIRN_OK) {
        firn_model_free(*out);
        *out = NULL;
    }
    return status;
}

#define SWAP(a, b)                                                                                 \
    do {                                                                                           \
        __typeof__(a) kept = (a);                                                                  \
        (a) = (b);                                                                                 \
        (b) = kept;                                                                                \
    } while (0)

firn_status firn_model_choose_classes(firn_model *model, const int *sources, int count,
                                      firn_error *err)
{
    firn_model_shape shape = model->shape;
    shape.class_count = count;
    shape.particle_count = 0;
    firn_model *chosen = NULL;
    FIRN_TRY(create_like(model, &shape, &chosen, err));
    for (int c = 0; c < count; c++)
        copy_whole_class(model, sources[c], chosen, c);
    SWAP(model->shape.class_count, chosen->shape.class_count);
    SWAP(model->halves[0].classes, chosen->halves[0].classes);
    SWAP(model->halves[0].direction_weight, chosen->halves[0].direction_weight);
    for (int i = 0; i < model->attachment_count; i++)
        if (model->attachments[i].kind->items == FIRN_ITEM_BY_CLASS)
            SWAP(model->attachments[i].items, chosen->attachments[i].items);
    firn_model_free(chosen);
    return FIRN_OK;
}

firn_status firn_model_copy(const firn_model *model, firn_model **out, firn_error *err)
{
    FIRN_TRY(create_like(model, &model->shape, out, err));
    firn_model *copy = *out;
    copy->seed = model->seed;
    copy->sampling = model->sampling;
    copy->schedule = model->schedule;
    for (int h = 0; h < model->shape.half_count; h++)
        copy_half(model, &model->halves[h], &copy->halves[h]);
    COPY_ITEMS(copy->assignments, model->assignments, model->shape.particle_count);
    COPY_ITEMS(copy->half_of, model->half_of, model->shape.particle_count);
    for (int i = 0; i < model->attachment_count; i++)
        COPY_ITEMS(copy->attachments[i].items, model->attachments[i].items,
                   attachment_bytes(&model->shape, model->attachments[i].kind));
    return FIRN_OK;
}

firn_status firn_model_set_directions(firn_model *model, const int32_t *pixels, int32_t count,
                                      firn_error *err)
{
    FIRN_TRY(list_directions(model, pixels, count, err));
    int64_t pair_count = (int64_t)model->shape.class_count * count;
    for (int h = 0; h < model->shape.half_count; h++)
        for (int64_t i = 0; i < pair_count; i++)
            model->halves[h].direction_weight[i] = 1.0 / (double)pair_count;
    return FIRN_OK;
}

void firn_model_free(firn_model *model)
{
    if (!model)
        return;
    for (int h = 0; h < model->shape.half_count; h++) {
        firn_half_model *half = &model->halves[h];
        for (int c = 0; half->classes && c < model->shape.class_count; c++)
            free(half->classes[c].ssnr);
        free(half->classes);
        free(half->direction_weight);
        free(half->noise);
        free(half->group_scale);
        free(half->group_particle_count);
    }
    free(model->direction_pixel);
    free(model->assignments);
    free(model->half_of);
    for (int i = 0; i < model->attachment_count; i++)
        free(model->attachments[i].items);
    free(model->attachments);
    free(model);
}

double firn_model_resolution_angstrom(const firn_model *model, int shell)
{
    return shell > 0 ? model->shape.box_px * model->shape.pixel_angstrom / shell : FIRN_UNMEASURED;
}
