/* The views of the refinement that made the half maps, whether that was firn's or RELION's. */
#include <stdio.h>

#include "base/log.h"
#include "report/columns.h"
#include "report/folder/files.h"
#include "tools/postprocess/steps.h"

enum { MODEL, SAMPLING, DATA, FILE_COUNT, MOST_UNITS = 10000 };

typedef struct {
    const double *rot_deg, *tilt_deg;
} angles;

static firn_vector direction_of(const void *context, int64_t row)
{
    const angles *a = context;
    return firn_viewing_direction(a->rot_deg[row], a->tilt_deg[row]);
}

static firn_status measure(firn_star *const stars[FILE_COUNT], firn_direction_findings *out,
                           firn_error *err)
{
    const firn_table *general = firn_star_find(stars[MODEL], "model_general");
    const firn_table *particles = firn_star_find(stars[DATA], "particles");
    if (firn_rows_of(particles) == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "there is no block data_particles with rows");
    if (firn_table_has(particles, "rlnTomoName"))
        return firn_fail(err, FIRN_BAD_INPUT, "a particle of a tilt series has many views");
    angles a = {firn_table_reals(particles, "rlnAngleRot"),
                firn_table_reals(particles, "rlnAngleTilt")};
    for (int64_t row = 0; row < firn_rows_of(particles); row++)
        if (!a.rot_deg || !a.tilt_deg || !isfinite(a.rot_deg[row] + a.tilt_deg[row]))
            return firn_fail(err, FIRN_BAD_INPUT, "not every particle has angles");

    firn_view_copies copies = {
        firn_text_of(firn_star_find(stars[SAMPLING], "sampling_general"), "rlnSymmetryGroup", 0), 1,
        0};
    double units = firn_number_of(general, "rlnNrHelicalAsymUnits", 0);
    double twist_deg =
        firn_number_of(firn_star_find(stars[MODEL], "model_classes"), "rlnHelicalTwist", 0);
    bool helical = firn_number_of(general, "rlnIsHelix", 0) == 1;
    if (helical && units >= 1 && fabs(twist_deg) <= 360)
        copies = (firn_view_copies){copies.point_group, (int)fmin(units, MOST_UNITS), twist_deg};
    FIRN_TRY(firn_coverage_of_views(direction_of, &a, firn_rows_of(particles), copies,
                                    &out->coverage, err));
    out->from_poses = true;
    out->helical = helical;
    return FIRN_OK;
}

firn_status firn_post_read_views(const firn_post_job *job, firn_direction_findings *out,
                                 firn_error *err)
{
    static const char *const endings[FILE_COUNT] = {"_model.star", "_sampling.star", "_data.star"};
    firn_job_path root;
    snprintf(root.text, sizeof root.text, "%s", job->half_paths[0]);
    if (!firn_cut_suffix(root.text, "_half1_class001_unfil.mrc") &&
        !firn_cut_suffix(root.text, "_half2_class001_unfil.mrc"))
        return FIRN_OK;
    for (int i = 0; i < FILE_COUNT; i++)
        if (!firn_job_file(root.text, endings[i]).text[0])
            return FIRN_OK;

    firn_star *stars[FILE_COUNT] = {0};
    firn_status status = FIRN_OK;
    for (int i = 0; i < FILE_COUNT && status == FIRN_OK; i++)
        status = firn_star_read_start(firn_job_file(root.text, endings[i]).text, 2, &stars[i], err);
    /* The particles of several classes are not the views of one map. */
    if (status == FIRN_OK && firn_rows_of(firn_star_find(stars[MODEL], "model_classes")) == 1)
        status = measure(stars, out, err);
    for (int i = 0; i < FILE_COUNT; i++)
        firn_star_free(stars[i]);
    if (status == FIRN_OK || status == FIRN_ABORTED)
        return status;
    firn_log_note("the views are judged without the poses of '%s': %s", root.text, err->message);
    return FIRN_OK;
}
