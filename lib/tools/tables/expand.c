/* A row for each particle and each of its symmetry mates. */
#include "tools/tables/settings.h"

static firn_status check_arguments(const firn_expand_args *args, int order, firn_error *err)
{
    static const char *const helical[] = {"twist", "rise", "asu", "frac_sampling", "frac_range"};
    for (size_t i = 0; i < sizeof helical / sizeof *helical; i++)
        if (!args->helix && firn_option_given(args->common.parsed, helical[i]))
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

static firn_helical_places helical_places(const firn_expand_args *args)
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

static firn_status expand(const firn_expand_args *args, const firn_symmetry *symmetry,
                          firn_table_file *file, firn_error *err)
{
    const firn_table_output output = {args->output, &args->input, 1};
    const firn_helical_places places = helical_places(args);
    FIRN_TRY(firn_table_output_check(&output, "", err));
    FIRN_TRY(firn_table_file_open(&args->input, 1, &args->reading, file, err));
    FIRN_TRY(args->helix ? firn_poses_expand_helix(file, &places, err)
                         : firn_poses_expand(file, symmetry, err));
    return firn_table_file_write(file, &output, err);
}

static firn_status run_program(void *context, firn_error *err)
{
    const firn_expand_args *args = context;
    firn_symmetry *symmetry = NULL;
    firn_table_file file = {0};
    FIRN_TRY_IN(firn_symmetry_create(args->symmetry, &symmetry, err), err, "--sym");
    firn_status status = check_arguments(args, symmetry->full_order, err);
    if (status == FIRN_OK)
        status = expand(args, symmetry, &file, err);
    firn_table_file_close(&file);
    firn_symmetry_free(symmetry);
    return status;
}

const firn_program firn_particle_symmetry_expand_program = {.run = run_program};
