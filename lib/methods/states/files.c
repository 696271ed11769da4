#include "methods/states/files.h"

#include <stddef.h>

#define GROUPS_BLOCK "model_state_groups"

/* Files count from 1, and have 0 for none. */
static const struct {
    const char *label;
    size_t offset;
    enum { INDEX, COUNT, REAL } type;
} columns[] = {
    {"firnParentGroup", offsetof(firn_state_node, parent), INDEX},
    {"rlnClassNumber", offsetof(firn_state_node, class_index), INDEX},
    {"firnJoinedGroup", offsetof(firn_state_node, merged_into), INDEX},
    {"firnFirstIteration", offsetof(firn_state_node, iteration), COUNT},
    {"firnParticleCount", offsetof(firn_state_node, particle_count), REAL},
    {"firnSplitCorrelation", offsetof(firn_state_node, correlation), REAL},
    {"firnChanceCorrelation", offsetof(firn_state_node, chance), REAL},
    {"firnSplitSeparation", offsetof(firn_state_node, separation), REAL},
    {"firnFailedSplits", offsetof(firn_state_node, failed_count), COUNT},
    {"firnSettledCount", offsetof(firn_state_node, settled_count), REAL},
};

enum { COLUMN_COUNT = sizeof columns / sizeof *columns };

void firn_findings_add_to_model(const firn_model *model, firn_star *star)
{
    const firn_findings *findings = firn_findings_of(model);
    firn_table_put_integer(firn_star_find(star, "model_general"), "firnIsAligned",
                           findings->is_aligned);
    for (int c = 0; c < model->shape.class_count; c++)
        firn_table_set_integer(firn_star_find(star, "model_classes"), "firnIsJunk", c,
                               c == firn_state_count(model));
    if (findings->node_count == 0)
        return;
    firn_table *table = firn_star_add_loop(star, GROUPS_BLOCK, findings->node_count);
    for (int n = 0; n < findings->node_count; n++) {
        firn_table_set_integer(table, "firnStateGroup", n, n + 1);
        for (int i = 0; i < COLUMN_COUNT; i++) {
            const void *field = (const char *)&findings->nodes[n] + columns[i].offset;
            if (columns[i].type == REAL)
                firn_table_set_real(table, columns[i].label, n, *(const double *)field);
            else
                firn_table_set_integer(table, columns[i].label, n,
                                       *(const int *)field + (columns[i].type == INDEX));
        }
    }
}

firn_status firn_findings_add_to_particles(const firn_model *model, firn_table *table,
                                           firn_error *err)
{
    double *values = NULL;
    FIRN_TRY(firn_table_edit_reals(table, FIRN_CLASS_PROBABILITY_LABEL, &values, err));
    for (int64_t id = 0; id < model->shape.particle_count; id++)
        values[id] = firn_class_probabilities_of(model)[id];
    return FIRN_OK;
}

static bool read_nodes(const firn_table *table, firn_findings *findings)
{
    for (int i = 0; i < COLUMN_COUNT; i++) {
        bool is_real = columns[i].type == REAL;
        const double *reals = is_real ? firn_table_reals(table, columns[i].label) : NULL;
        const int64_t *integers = is_real ? NULL : firn_table_integers(table, columns[i].label);
        if (!reals && !integers)
            return false;
        for (int n = 0; n < findings->node_count; n++) {
            void *field = (char *)&findings->nodes[n] + columns[i].offset;
            if (reals)
                *(double *)field = reals[n];
            else if (integers[n] >= 0 && integers[n] <= INT32_MAX)
                *(int *)field = (int)integers[n] - (columns[i].type == INDEX);
            else
                return false;
        }
    }
    return true;
}

/* Each state is the class of one node, and each node but the first has an earlier one as parent. */
static bool is_tree(const firn_findings *findings, int state_count)
{
    bool is_taken[FIRN_MOST_STATES] = {false};
    int leaf_count = 0;
    if (state_count < 1 || state_count > FIRN_MOST_STATES)
        return false;
    for (int n = 0; n < findings->node_count; n++) {
        const firn_state_node *node = &findings->nodes[n];
        if (node->parent >= n || (n > 0 && node->parent < 0) ||
            node->merged_into >= findings->node_count || node->class_index >= state_count ||
            (node->class_index >= 0 && is_taken[node->class_index]))
            return false;
        if (node->class_index >= 0)
            leaf_count += is_taken[node->class_index] = true;
    }
    return leaf_count == state_count || (findings->node_count == 0 && state_count == 1);
}

firn_status firn_findings_read(const firn_star *star, const char *path, int class_count,
                               firn_findings *findings, firn_error *err)
{
    const firn_table *general = firn_star_find(star, "model_general");
    const firn_table *classes = firn_star_find(star, "model_classes");
    const firn_table *groups = firn_star_find(star, GROUPS_BLOCK);
    const int64_t *aligned = general ? firn_table_integers(general, "firnIsAligned") : NULL;
    const int64_t *junk = classes ? firn_table_integers(classes, "firnIsJunk") : NULL;
    *findings = (firn_findings){0};
    if (!aligned)
        return FIRN_OK;
    int64_t count = groups ? firn_table_row_count(groups) : 0;
    bool is_sound = junk && class_count > 0 && firn_table_row_count(classes) == class_count &&
                    count <= FIRN_MOST_NODES;
    if (is_sound) {
        findings->is_aligned = *aligned != 0;
        findings->has_junk = junk[class_count - 1] != 0;
        findings->node_count = (int)count;
    }
    if (is_sound && (!groups || read_nodes(groups, findings)) &&
        is_tree(findings, class_count - findings->has_junk))
        return FIRN_OK;
    *findings = (firn_findings){0};
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s': block data_" GROUPS_BLOCK " is not a tree of the file's classes", path);
}
