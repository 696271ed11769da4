/* Naming the classes of an ordinary 3D classification that end up empty, or like another. */
#ifndef FIRN_METHODS_STATES_VERDICT_H
#define FIRN_METHODS_STATES_VERDICT_H

#include "engine/model.h"

/* Whether a class has so few particles that it cannot gain any: a fiftieth of an even share. */
static inline bool firn_share_is_emptied(double share, int class_count)
{
    return share * class_count < 0.02;
}

static inline bool firn_class_is_emptied(const firn_model *model, int class_index)
{
    return firn_share_is_emptied(model->halves[0].classes[class_index].summary.weight,
                                 model->shape.class_count);
}

/* Sets each class's alike_class. Two maps are alike if they nowhere differ by much of their
 * density, once small differences of place, turn, strength and sharpness are taken out. */
FIRN_NODISCARD firn_status firn_find_alike_classes(firn_model *model, firn_error *err);

#endif
