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
