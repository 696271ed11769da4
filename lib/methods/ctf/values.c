#include "methods/ctf/values.h"

static firn_defocus defocus_of(const firn_ctf_values *values)
{
    const double *of = values->of;
    double half = hypot(of[FIRN_CTF_ASTIG_COS], of[FIRN_CTF_ASTIG_SIN]);
    return (firn_defocus){.defocus_u_angstrom = of[FIRN_CTF_DEFOCUS] + half,
                          .defocus_v_angstrom = of[FIRN_CTF_DEFOCUS] - half,
                          .defocus_angle_deg =
                              atan2(of[FIRN_CTF_ASTIG_SIN], of[FIRN_CTF_ASTIG_COS]) / 2 /
                              FIRN_RAD_PER_DEG,
                          .phase_shift_deg = of[FIRN_CTF_PHASE_DEG],
                          .bfactor_angstrom2 = of[FIRN_CTF_BFACTOR],
                          .scale = of[FIRN_CTF_SCALE]};
}

firn_ctf firn_ctf_from_values(const firn_optics_group *group, const firn_ctf_values *values)
{
    firn_defocus defocus = defocus_of(values);
    firn_ctf ctf = firn_ctf_make(group, &defocus);
    ctf.quartic = (float)firn_ctf_quartic(group->voltage_kv, values->of[FIRN_CTF_CS_MM]);
    return ctf;
}

void firn_ctf_values_read(const firn_particles *particles, firn_ctf_values *values)
{
    const firn_table *table = particles->table;
    const double *u = firn_table_reals(table, "rlnDefocusU");
    const double *v = firn_table_reals(table, "rlnDefocusV");
    const double *angle = firn_table_reals(table, "rlnDefocusAngle");
    const double *phase = firn_table_reals(table, "rlnPhaseShift");
    const double *cs = firn_table_reals(table, "rlnSphericalAberration");
    const double *bfactor = firn_table_reals(table, "rlnCtfBfactor");
    const double *scale = firn_table_reals(table, "rlnCtfScalefactor");
    for (int64_t id = 0; id < particles->count; id++) {
        const firn_optics_group *group = &particles->optics[particles->optics_group[id]];
        double half = (u[id] - v[id]) / 2, twice_rad = 2 * angle[id] * FIRN_RAD_PER_DEG;
        values[id] = (firn_ctf_values){{
            [FIRN_CTF_PHASE_DEG] = phase ? phase[id] : 0,
            [FIRN_CTF_DEFOCUS] = (u[id] + v[id]) / 2,
            [FIRN_CTF_ASTIG_COS] = half * cos(twice_rad),
            [FIRN_CTF_ASTIG_SIN] = half * sin(twice_rad),
            [FIRN_CTF_CS_MM] = cs ? cs[id] : group->spherical_aberration_mm,
            [FIRN_CTF_BFACTOR] = bfactor ? bfactor[id] : 0,
            [FIRN_CTF_SCALE] = scale ? scale[id] : 1,
        }};
    }
}

/* ---- Writing ---- */

/* Of the angles that describe an astigmatism, takes the one nearest to the present one. */
static firn_status write_defoci(const firn_ctf_values *values, firn_table *table, firn_error *err)
{
    double *u = NULL, *v = NULL, *angle = NULL;
    FIRN_TRY(firn_table_edit_reals(table, "rlnDefocusU", &u, err));
    FIRN_TRY(firn_table_edit_reals(table, "rlnDefocusV", &v, err));
    FIRN_TRY(firn_table_edit_reals(table, "rlnDefocusAngle", &angle, err));
    for (int64_t id = 0; id < firn_table_row_count(table); id++) {
        firn_defocus new = defocus_of(&values[id]);
        double quarters = round((angle[id] - new.defocus_angle_deg) / 90);
        bool swapped = fmod(quarters, 2) != 0;
        u[id] = swapped ? new.defocus_v_angstrom : new.defocus_u_angstrom;
        v[id] = swapped ? new.defocus_u_angstrom : new.defocus_v_angstrom;
        if (u[id] != v[id])
            angle[id] = new.defocus_angle_deg + 90 * quarters;
    }
    return FIRN_OK;
}

static firn_status write_column(const firn_ctf_values *values, int index, const char *label,
                                firn_table *table, firn_error *err)
{
    double *column = NULL;
    FIRN_TRY(firn_table_edit_reals(table, label, &column, err));
    for (int64_t id = 0; id < firn_table_row_count(table); id++)
        column[id] = values[id].of[index];
    return FIRN_OK;
}

/* The terms nearly cancel at the frequencies of an image, so they need all their digits. */
static firn_status write_zernike(const firn_zernike *zernike, const char *label, int g,
                                 firn_table *optics, firn_error *err)
{
    firn_text text = {0};
    firn_text_printf(&text, "[%s", zernike->count == 0 ? "0" : "");
    for (int i = 0; i < zernike->count; i++)
        firn_text_printf(&text, "%s%.17g", i > 0 ? "," : "", zernike->coefficients[i]);
    firn_text_printf(&text, "]");
    firn_status status = firn_text_check(&text, err);
    if (status == FIRN_OK)
        firn_table_set_text(optics, label, g, firn_text_string(&text));
    firn_text_free(&text);
    return status;
}

static void write_exactly(double value, const char *label, int g, firn_table *optics)
{
    firn_table_set_real(optics, label, g, value);
    firn_table_keep_digits(optics, label);
}

static firn_status write_optics(firn_ctf_columns columns, firn_particles *particles,
                                firn_error *err)
{
    static const char *const matrix[] = {"rlnMagMat00", "rlnMagMat01", "rlnMagMat10",
                                         "rlnMagMat11"};
    firn_table *optics = firn_star_find(particles->document, "optics");
    for (int g = 0; g < particles->optics_count; g++) {
        const firn_optics_group *group = &particles->optics[g];
        if (columns.beam_tilt) {
            write_exactly(group->beam_tilt_x_mrad, "rlnBeamTiltX", g, optics);
            write_exactly(group->beam_tilt_y_mrad, "rlnBeamTiltY", g, optics);
        }
        if (columns.odd)
            FIRN_TRY(write_zernike(&group->odd, "rlnOddZernike", g, optics, err));
        if (columns.even)
            FIRN_TRY(write_zernike(&group->even, "rlnEvenZernike", g, optics, err));
        for (int i = 0; columns.magnification && i < 4; i++)
            write_exactly(group->geometry.magnification[i / 2][i % 2], matrix[i], g, optics);
    }
    return firn_table_check(optics, err);
}

firn_status firn_ctf_values_write(const firn_ctf_values *values, firn_ctf_columns columns,
                                  firn_particles *particles, firn_error *err)
{
    firn_table *table = particles->table;
    if (columns.defocus)
        FIRN_TRY(write_defoci(values, table, err));
    if (columns.phase_shift)
        FIRN_TRY(write_column(values, FIRN_CTF_PHASE_DEG, "rlnPhaseShift", table, err));
    if (columns.spherical_aberration)
        FIRN_TRY(write_column(values, FIRN_CTF_CS_MM, "rlnSphericalAberration", table, err));
    if (columns.envelope) {
        FIRN_TRY(write_column(values, FIRN_CTF_BFACTOR, "rlnCtfBfactor", table, err));
        FIRN_TRY(write_column(values, FIRN_CTF_SCALE, "rlnCtfScalefactor", table, err));
    }
    for (int64_t id = 0; id < particles->count; id++)
        particles->ctf[id] =
            firn_ctf_from_values(&particles->optics[particles->optics_group[id]], &values[id]);
    return write_optics(columns, particles, err);
}
