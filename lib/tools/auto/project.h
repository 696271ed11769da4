/* What firn_auto knows as it goes, and the page that tells it. */
#ifndef FIRN_TOOLS_AUTO_PROJECT_H
#define FIRN_TOOLS_AUTO_PROJECT_H

#include "report/job.h"
#include "tools/initial/match.h"
#include "tools/initial/recipe.h"

typedef struct {
    firn_recipe_settings *settings;
    firn_steps steps;
    firn_picks_summary picks;
    firn_phrase symmetry;       /* that is imposed */
    const char *refinement;     /* the folder of the last one */
    double resolution_angstrom; /* that it has reached */

    /* The leader's. */
    firn_text decisions; /* rows of the page's table */
    firn_text evidence;  /* its cards */
    const char *doubt;
    int64_t kept_count;
    firn_match match;
    firn_job sharpened; /* once there is a result */
} firn_project;

/* ---- For the leader ---- */

/* Logs a decision, and keeps it for the page. `step` names the folder that it rests on. The reason
 * is plain text. */
FIRN_PRINTF(5, 6)
void firn_project_decide(firn_project *project, const char *subject, const char *step,
                         const char *decision, const char *reason, ...);

void firn_project_publish(const firn_project *project, firn_steps_page page);

void firn_project_release(firn_project *project);

#endif
