/* The findings of an automatic classification in its STAR files. docs/states.md has the labels. */
#ifndef FIRN_METHODS_STATES_FILES_H
#define FIRN_METHODS_STATES_FILES_H

#include "io/particles/particles.h"
#include "methods/states/findings.h"
#include "star/star.h"

#define FIRN_CLASS_PROBABILITY_LABEL "firnClassProbability"

/* To a model file that has its blocks model_general and model_classes. */
void firn_findings_add_to_model(const firn_model *model, firn_star *star);

FIRN_NODISCARD firn_status firn_findings_add_to_particles(const firn_model *model,
                                                          firn_table *table, firn_error *err);

/* From a model file of so many classes. A file of another kind of job leaves zeros. */
FIRN_NODISCARD firn_status firn_findings_read(const firn_star *star, const char *path,
                                              int class_count, firn_findings *findings,
                                              firn_error *err);

#endif
