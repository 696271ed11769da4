#include "tools/extract/micrographs.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/offenders.h"
#include "io/particles/particles.h"
#include "tools/common/names.h"

/* What follows "Type/jobNNN/", or the whole name. */
static const char *after_job_folder(const char *name)
{
    for (const char *job = strstr(name, "/job"); job; job = strstr(job + 1, "/job")) {
        const char *number = job + strlen("/job");
        size_t digits = strspn(number, "0123456789");
        if (digits >= 3 && number[digits] == '/')
            return number + digits + 1;
    }
    return name;
}

static const char *stem_start(const char *name)
{
    const char *stem = after_job_folder(name);
    while (*stem == '/' || strncmp(stem, "./", 2) == 0 || strncmp(stem, "../", 3) == 0)
        stem = strchr(stem, '/') + 1;
    return stem;
}

static firn_status number_stem(firn_micrographs *micrographs, const char *name, int32_t *number,
                               firn_error *err)
{
    const char *stem = stem_start(name);
    return firn_key_set_add(&micrographs->stems, stem, firn_length_without_extension(stem), number,
                            err);
}

/* NULL for a name whose folder counts. cryoSPARC imports "a.mrc" as "J1/imported/UID_a.mrc". */
static const char *bare_name(const char *name)
{
    const char *file = name + firn_path_folder_length(name);
    size_t digits = strspn(file, "0123456789");
    if (strstr(name, "/imported/") && digits >= 15 && file[digits] == '_')
        return file + digits + 1;
    return file == name ? name : NULL;
}

static bool is_text(const char *text, const char *other, size_t other_length)
{
    return strlen(text) == other_length && strncmp(text, other, other_length) == 0;
}

bool firn_micrograph_is_named(const firn_micrographs *micrographs, int row, const char *name)
{
    const char *own = firn_key_set_text(&micrographs->stems, row), *stem = stem_start(name);
    const char *own_bare = own + firn_path_folder_length(own), *bare = bare_name(name);
    return is_text(own, stem, firn_length_without_extension(stem)) ||
           (bare && (strcmp(own_bare, bare) == 0 ||
                     is_text(own_bare, bare, firn_length_without_extension(bare))));
}

firn_status firn_micrographs_find(firn_micrographs *micrographs, const char *name, int *row,
                                  firn_error *err)
{
    /* A name that lacks its extension may still have a dot, so the whole of it is tried first. */
    const char *bare = bare_name(name);
    int32_t number = micrographs->bare_count, stem = 0;
    for (int whole = 1; bare && whole >= 0 && number >= micrographs->bare_count; whole--)
        FIRN_TRY(firn_key_set_add(&micrographs->bare_names, bare,
                                  whole ? strlen(bare) : firn_length_without_extension(bare),
                                  &number, err));
    bool known = number < micrographs->bare_count;
    *row = known ? micrographs->bare_rows[number] : -1;
    if (*row >= 0 && bare == name)
        return FIRN_OK;
    FIRN_TRY(number_stem(micrographs, name, &stem, err));
    *row = stem < micrographs->count ? stem : *row;
    if (known && *row < 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' may be any of several micrographs of '%s'; give its folder too",
                         name, micrographs->path);
    return FIRN_OK;
}

const char *firn_micrograph_name(const firn_micrographs *micrographs, int row)
{
    return firn_table_texts(micrographs->table, "rlnMicrographName")[row];
}

double firn_micrograph_pixel_angstrom(const firn_micrographs *micrographs, int row)
{
    int64_t group = firn_table_integers(micrographs->table, "rlnOpticsGroup")[row];
    return firn_table_reals(micrographs->optics, "rlnMicrographPixelSize")[group - 1];
}

static firn_status number_stems(firn_micrographs *micrographs, firn_error *err)
{
    firn_offenders offenders = {0};
    for (int row = 0; row < micrographs->count; row++) {
        const char *name = firn_micrograph_name(micrographs, row);
        int32_t known = micrographs->stems.count, number = 0;
        FIRN_TRY(number_stem(micrographs, name, &number, err));
        if (number < known)
            firn_offenders_add(&offenders, "line %" PRId64 ": %s",
                               firn_table_line(micrographs->table, row), name);
    }
    return firn_offenders_report(&offenders, err,
                                 "micrographs would share a stack with an earlier one, because "
                                 "their names differ at most in job folder and extension; remove "
                                 "or rename them");
}

static firn_status number_bare_names(firn_micrographs *micrographs, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(micrographs->bare_rows, micrographs->count, err));
    for (int row = 0; row < micrographs->count; row++) {
        const char *name = firn_key_set_text(&micrographs->stems, row);
        int32_t number = 0;
        name += firn_path_folder_length(name);
        FIRN_TRY(firn_key_set_add(&micrographs->bare_names, name, strlen(name), &number, err));
        micrographs->bare_rows[number] = number < micrographs->bare_count ? -1 : row;
        micrographs->bare_count = micrographs->bare_names.count;
    }
    return FIRN_OK;
}

/* What a file without an optics table gives for each micrograph. */
static const char *const optics_labels[] = {"rlnMicrographPixelSize", "rlnVoltage",
                                            "rlnSphericalAberration", "rlnAmplitudeContrast",
                                            "rlnBeamTiltX",           "rlnBeamTiltY"};
enum { OPTICS_COUNT = sizeof optics_labels / sizeof *optics_labels };

static firn_status number_optics(firn_table *table, firn_key_set *groups, firn_error *err)
{
    const double *detector_um = firn_table_reals(table, "rlnDetectorPixelSize");
    const double *magnification = firn_table_reals(table, "rlnMagnification");
    bool derive = detector_um && magnification && !firn_table_has(table, optics_labels[0]);
    for (int64_t row = 0; row < firn_table_row_count(table); row++) {
        if (derive)
            firn_table_set_real(table, optics_labels[0], row,
                                round(1e10 * detector_um[row] / magnification[row]) / 1e6);
        double key[OPTICS_COUNT];
        for (int c = 0; c < OPTICS_COUNT; c++) {
            const double *values = firn_table_reals(table, optics_labels[c]);
            key[c] = values ? values[row] : 0;
        }
        int32_t number = 0;
        FIRN_TRY(firn_key_set_add(groups, key, sizeof key, &number, err));
        firn_table_set_integer(table, "rlnOpticsGroup", row, number + 1);
    }
    return firn_table_check(table, err);
}

static firn_status create_optics(firn_micrographs *micrographs, firn_error *err)
{
    firn_key_set groups = {0};
    firn_status status = number_optics(micrographs->table, &groups, err);
    firn_table *optics = firn_star_add_loop(micrographs->document, "optics", groups.count);
    for (int32_t g = 0; g < groups.count; g++) {
        char name[32];
        (void)snprintf(name, sizeof name, "opticsGroup%d", g + 1);
        firn_table_set_text(optics, "rlnOpticsGroupName", g, name);
        firn_table_set_integer(optics, "rlnOpticsGroup", g, g + 1);
        double key[OPTICS_COUNT];
        memcpy(key, firn_key_set_text(&groups, g), sizeof key);
        for (int c = 0; c < OPTICS_COUNT; c++)
            if (firn_table_has(micrographs->table, optics_labels[c]))
                firn_table_set_real(optics, optics_labels[c], g, key[c]);
    }
    firn_log_note("'%s' has no optics table; its rows form %d optics group%s", micrographs->path,
                  groups.count, groups.count == 1 ? "" : "s");
    firn_key_set_free(&groups);
    micrographs->optics = optics;
    return status == FIRN_OK ? firn_star_check(micrographs->document, err) : status;
}

static firn_status renumber_groups(firn_micrographs *micrographs, firn_error *err)
{
    int64_t *places = NULL;
    firn_status status =
        firn_find_optics_rows(micrographs->table, micrographs->optics, &places, err);
    for (int row = 0; status == FIRN_OK && row < micrographs->count; row++)
        firn_table_set_integer(micrographs->table, "rlnOpticsGroup", row, places[row] + 1);
    free(places);
    FIRN_TRY(status);
    const double *pixel = firn_table_reals(micrographs->optics, "rlnMicrographPixelSize");
    for (int64_t g = 0; g < firn_table_row_count(micrographs->optics); g++) {
        if (!(pixel[g] >= 0.001 && pixel[g] <= 10000))
            return firn_fail(
                err, FIRN_BAD_INPUT,
                "optics group %" PRId64 " has the impossible rlnMicrographPixelSize %g",
                firn_table_integers(micrographs->optics, "rlnOpticsGroup")[g], pixel[g]);
        firn_table_set_integer(micrographs->optics, "rlnOpticsGroup", g, g + 1);
    }
    return firn_star_check(micrographs->document, err);
}

static firn_status read_tables(firn_micrographs *micrographs, firn_error *err)
{
    firn_table *table = firn_block_with_label(micrographs->document, "rlnMicrographName");
    if (!table || firn_table_row_count(table) == 0 || firn_table_row_count(table) > INT32_MAX / 2)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "it lists no micrographs under rlnMicrographName; give the STAR file of "
                         "a CTF estimation");
    micrographs->table = table;
    micrographs->count = (int)firn_table_row_count(table);
    micrographs->optics = firn_star_find(micrographs->document, "optics");
    if (!micrographs->optics)
        FIRN_TRY(create_optics(micrographs, err));
    if (!firn_table_has(micrographs->optics, "rlnMicrographPixelSize"))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the column rlnMicrographPixelSize is missing; add it to data_optics");
    FIRN_TRY(renumber_groups(micrographs, err));
    FIRN_TRY(number_stems(micrographs, err));
    return number_bare_names(micrographs, err);
}

firn_status firn_micrographs_read(const char *path, firn_micrographs *out, firn_error *err)
{
    *out = (firn_micrographs){.path = path};
    FIRN_TRY(firn_star_read(path, &out->document, err));
    FIRN_TRY_IN(read_tables(out, err), err, "'%s'", path);
    return FIRN_OK;
}

void firn_micrographs_release(firn_micrographs *micrographs)
{
    firn_star_free(micrographs->document);
    firn_key_set_free(&micrographs->stems);
    firn_key_set_free(&micrographs->bare_names);
    free(micrographs->bare_rows);
    *micrographs = (firn_micrographs){0};
}
