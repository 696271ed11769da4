/* firn_particle_symmetry_expand: a row for each particle and each of its symmetry mates. */
#include "apps/program.h"
#include "tools/tables/output.h"
#include "tools/tables/poses.h"

typedef struct {
    const char *input, *output, *symmetry;
    bool helix, ignore_optics;
    double twist_deg, rise_angstrom, pixel_angstrom, fraction_range;
    int subunit_count, fraction_count;
    firn_common_args common;
} expand_args;

static const firn_option options[] = {
    {.section = "Files"},
    {.name = "i",
     FIRN_PATH(expand_args, input),
     .required = true,
     .help = "Particles with poses (STAR or .cs)"},
    {.name = "o",
     FIRN_TEXT(expand_args, output),
     .unit = "path",
     .default_text = "expanded.star",
     .help = "STAR file to write"},
    {.name = "ignore_optics",
     FIRN_SWITCH(expand_args, ignore_optics),
     .help = "Use and write only the block of particles"},
    {.section = "Symmetry"},
    {.name = "sym",
     FIRN_TEXT(expand_args, symmetry),
     .unit = "group",
     .default_text = "C1",
     .help = "Point group: Cn, Dn, T, O, I, I1 to I4"},
    {.name = "helix", FIRN_SWITCH(expand_args, helix), .help = "Expand along a helix instead"},
    {.name = "twist",
     FIRN_REAL(expand_args, twist_deg),
     .unit = "degrees",
     .default_text = "0",
     .range = "[-360, 360]",
     .help = "Turn between subunits"},
    {.name = "rise",
     FIRN_REAL(expand_args, rise_angstrom),
     .unit = "angstrom",
     .default_text = "0",
     .range = "[-100000, 100000]",
     .help = "Distance between subunits"},
    {.name = "asu",
     FIRN_INTEGER(expand_args, subunit_count),
     .unit = "count",
     .default_text = "1",
     .range = "[1, 10000]",
     .help = "Subunits in each segment, and so its number of rows"},
    {.name = "frac_sampling",
     FIRN_INTEGER(expand_args, fraction_count),
     .unit = "count",
     .default_text = "1",
     .range = "[1, 10000]",
     .help = "Or the number of steps within one subunit"},
    {.name = "frac_range",
     FIRN_REAL(expand_args, fraction_range),
     .unit = "subunits",
     .default_text = "0.5",
     .range = "[0.001, 100]",
     .help = "How far those steps reach either way"},
    {.name = "angpix",
     FIRN_REAL(expand_args, pixel_angstrom),
     .unit = "angstrom",
     .range = "(0, inf)",
     .default_help = "from the file",
     .help = "Pixel size, for an old file with origins in pixels"},
    FIRN_COMMON_OPTIONS(expand_args),
    {0},
};

static const firn_command command = {
    .name = "firn_particle_symmetry_expand",
    .summary =
        "Repeats each particle once for each operator of a point group, or each subunit of a "
        "helix, with the pose that brings that copy into place.",
    .example = "--i Refine3D/job010/run_data.star --o expanded.star --sym D7",
    .options = options,
};

static firn_status check_arguments(const expand_args *args, const firn_parsed *parsed, int order,
                                   firn_error *err)
{
    static const char *const helical[] = {"twist", "rise", "asu", "frac_sampling", "frac_range"};
    for (size_t i = 0; i < sizeof helical / sizeof *helical; i++)
        if (!args->helix && firn_option_given(parsed, helical[i]))
            return firn_fail(err, FIRN_BAD_INPUT, "--%s needs --helix", helical[i]);
    if (!args->helix && order == 1)
        return firn_fail(err, FIRN_BAD_INPUT, "C1 has nothing to expand; give --sym or --helix");
    if (!args->helix)
        return FIRN_OK;
    if (order > 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--sym and --helix are two expansions; run one on the other's output");
    if ((args->subunit_count > 1) == (args->fraction_count > 1))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helix needs either --asu or --frac_sampling above 1");
    if (args->twist_deg == 0 && args->rise_angstrom == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "--helix needs --twist and --rise");
    return FIRN_OK;
}

static firn_helical_places helical_places(const expand_args *args)
{
    int before = (args->subunit_count - 1) / 2;
    if (args->subunit_count > 1)
        return (firn_helical_places){args->twist_deg, args->rise_angstrom, -before, 1,
                                     args->subunit_count};
    /* The upper end is left out, since it may be the next subunit's lower end. */
    int count = (int)ceil(2 * args->fraction_range * args->fraction_count - 1e-6);
    return (firn_helical_places){args->twist_deg, args->rise_angstrom, -args->fraction_range,
                                 1.0 / args->fraction_count, count};
}

static firn_status expand(const expand_args *args, const firn_symmetry *symmetry, firn_sheet *sheet,
                          firn_error *err)
{
    const firn_sheet_output output = {args->output, &args->input, 1};
    const firn_sheet_options reading = {.table_alone = args->ignore_optics,
                                        .pixel_angstrom = args->pixel_angstrom};
    const firn_helical_places places = helical_places(args);
    FIRN_TRY(firn_sheet_output_check(&output, "", err));
    FIRN_TRY(firn_sheet_open(args->input, &reading, sheet, err));
    FIRN_TRY(args->helix ? firn_poses_expand_helix(sheet, &places, err)
                         : firn_poses_expand(sheet, symmetry, err));
    return firn_sheet_write(sheet, &output, err);
}

static firn_status run(void *given, const firn_parsed *parsed, firn_team *team, firn_error *err)
{
    (void)team;
    const expand_args *args = given;
    firn_symmetry *symmetry = NULL;
    firn_sheet sheet = {0};
    firn_status status = firn_symmetry_create(args->symmetry, &symmetry, err);
    if (status != FIRN_OK)
        firn_error_context(err, "--sym");
    else if ((status = check_arguments(args, parsed, symmetry->order, err)) == FIRN_OK)
        status = expand(args, symmetry, &sheet, err);
    firn_sheet_close(&sheet);
    firn_symmetry_free(symmetry);
    return status;
}

int main(int argc, char **argv)
{
    expand_args args = {0};
    const firn_program program = {&command, &args, &args.common, run};
    return firn_program_main(&program, argc, argv);
}
