#include "methods/states/findings.h"

static const firn_attachment_kind findings = {FIRN_ONE_ITEM, sizeof(firn_findings)};
static const firn_attachment_kind probabilities = {FIRN_ITEM_BY_PARTICLE, sizeof(float)};

firn_status firn_findings_attach(firn_model *model, firn_error *err)
{
    FIRN_TRY(firn_model_attach(model, &findings, err));
    return firn_model_attach(model, &probabilities, err);
}

firn_findings *firn_findings_of(const firn_model *model)
{
    return firn_model_attached(model, &findings);
}

float *firn_class_probabilities_of(const firn_model *model)
{
    return firn_model_attached(model, &probabilities);
}

void firn_findings_reopen(firn_model *model)
{
    firn_findings *kept = firn_findings_of(model);
    for (int n = 0; kept && model->schedule.is_last && n < kept->node_count; n++)
        if (kept->nodes[n].class_index >= 0)
            kept->nodes[n].settled_count = kept->nodes[n].failed_count = 0;
    model->schedule.is_last = false;
}
