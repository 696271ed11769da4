/* What an automatic classification keeps in its model, and so in its files. */
#ifndef FIRN_METHODS_STATES_FINDINGS_H
#define FIRN_METHODS_STATES_FINDINGS_H

#include "engine/model.h"

enum { FIRN_MOST_STATES = 15, FIRN_MOST_NODES = 99, FIRN_NO_NODE = -1 };

/* A group of particles in the tree of splits. Node 0 is all that is not junk. */
typedef struct {
    int parent;      /* FIRN_NO_NODE for node 0 */
    int class_index; /* -1 once it is split or merged */
    int merged_into; /* a node, or FIRN_NO_NODE */
    int iteration;   /* in which it was made */
    double particle_count;

    /* The last try to split it. The first two are those of firn_component_evidence. separation is
     * how far apart the two parts lay, in deviations of one image's noise; 0 if none were made. */
    double correlation, chance, separation;
    int failed_count;     /* tries whose parts were too alike */
    double settled_count; /* its particles when it was found not to split; 0 while it is open */
} firn_state_node;

typedef struct {
    bool is_aligned; /* to one map, so that sorting can start */
    int node_count;  /* 0 until it has */
    firn_state_node nodes[FIRN_MOST_NODES];
    bool has_junk; /* the model's last class is junk */
    /* [class][half]: unfiltered half maps, after the last iteration. Borrowed. */
    const float *half_maps[FIRN_MOST_STATES + 1][2];
} firn_findings;

FIRN_NODISCARD firn_status firn_findings_attach(firn_model *model, firn_error *err);

/* These give NULL for a job of another kind. */
firn_findings *firn_findings_of(const firn_model *model);
float *firn_class_probabilities_of(const firn_model *model); /* [particle] */

/* For the model of a checkpoint. A job that had finished goes on, and tries every class again. */
void firn_findings_reopen(firn_model *model);

static inline int firn_state_count(const firn_model *model)
{
    return model->shape.class_count - firn_findings_of(model)->has_junk;
}

#endif
