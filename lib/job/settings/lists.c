/* What firn_refine prints in place of a job, laid out as scripts expect it from RELION. */
#include <strings.h>

#include "base/log.h"
#include "base/version.h"
#include "geometry/symmetry.h"
#include "job/settings/table.h"
#include "star/labels.h"

static void print_labels(void)
{
    static const char *const types[] = {[FIRN_STAR_INTEGER] = "(int)   ",
                                        [FIRN_STAR_REAL] = "(double)",
                                        [FIRN_STAR_TEXT] = "(string)"};
    int count = 0;
    const firn_label *labels = firn_labels_sorted(&count);
    firn_log_line("+++ RELION MetaDataLabel (EMDL) definitions: +++");
    for (int i = 0; i < count; i++)
        firn_log_line("%30s %s : %s", labels[i].name, types[labels[i].type], labels[i].description);
}

static void print_matrix(char letter, int index, const firn_matrix *a)
{
    firn_log_line(" %c(%d)= ", letter, index + 1);
    for (int i = 0; i < 3; i++)
        firn_log_line("%13.8g %13.8g %13.8g ", a->m[i][0], a->m[i][1], a->m[i][2]);
}

/* Without the last digits' noise, and the sign of zero. */
static double tidy(double angle_deg)
{
    return round(angle_deg * 1e9) / 1e9 + 0.0;
}

static void print_operators(const char *name, const firn_symmetry *symmetry)
{
    const firn_matrix reversed_beam = {{{1, 0, 0}, {0, 1, 0}, {0, 0, -1}}};
    bool shows_beam = strcasecmp(name, "Ci") == 0 || strcasecmp(name, "Th") == 0 ||
                      (strncasecmp(name, "S", 1) == 0 && !firn_symmetry_is_file(name));
    firn_log_line(" ++++ Using symmetry group %s, with the following %d transformation matrices:",
                  name, symmetry->full_order);
    for (int i = 0; i < symmetry->full_order; i++) {
        firn_matrix mate = firn_symmetry_mate(symmetry, i, &symmetry->operators[0]);
        firn_euler angles = firn_matrix_to_euler(&mate);
        if (shows_beam && i >= symmetry->order)
            print_matrix('L', i, &reversed_beam);
        print_matrix('R', i, &symmetry->operators[i]);
        if (i > 0)
            firn_log_line("     Euler angles: %g %g %g", tidy(angles.rot_deg),
                          tidy(angles.tilt_deg), tidy(angles.psi_deg));
    }
}

/* Scripts skip the line with which RELION starts, so there is one here too. */
firn_status firn_settings_print_lists(const firn_parsed *parsed, bool *answered, firn_error *err)
{
    bool labels = firn_option_given(parsed, "print_metadata_labels");
    *answered = false;
    if (parsed->request != FIRN_REQUEST_RUN || parsed->denies_a_switch ||
        !(labels || firn_option_given(parsed, "print_symmetry_ops")))
        return FIRN_OK;
    const char *name = firn_option_given_text(parsed, "sym");
    name = name && !labels ? name : "C1";
    firn_symmetry *symmetry = NULL;
    FIRN_TRY_IN(firn_symmetry_create(name, &symmetry, err), err, "--sym");
    firn_log_line(" %s %s", parsed->command->name, FIRN_VERSION);
    if (labels)
        print_labels();
    else
        print_operators(name, symmetry);
    firn_symmetry_free(symmetry);
    *answered = true;
    return FIRN_OK;
}
