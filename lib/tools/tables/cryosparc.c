#include "tools/tables/cryosparc.h"

#include <float.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/log.h"
#include "base/math.h"
#include "geometry/rotation.h"
#include "io/particles/key_set.h"
#include "tools/tables/dataset.h"

#define DEG_PER_RAD (1 / FIRN_RAD_PER_DEG)

typedef enum { PARTICLES, PICKS, MICROGRAPHS, MOVIES } content;

typedef struct {
    firn_cs_dataset dataset;
    firn_cryosparc_options options;
    content content;
    const char *path;
    int64_t count;
    firn_star *document;
    firn_table *table;
    double *scratch; /* a value for each row */
    firn_text text;
    firn_pool pool;
} conversion;

/* A column of reals: one item of a field, times a factor. A failed fit is carried through. */
static firn_status convert_reals(conversion *c, const char *field, int item, double factor,
                                 const char *label, firn_error *err)
{
    double *values = NULL;
    FIRN_TRY(firn_table_edit_reals(c->table, label, &values, err));
    FIRN_TRY(firn_cs_any_numbers(&c->dataset, field, item, values, err));
    for (int64_t row = 0; row < c->count; row++)
        values[row] *= factor;
    firn_table_keep_undefined(c->table, label);
    return FIRN_OK;
}

/* A fraction in single precision misses a whole pixel by a little, and may be truncated to the one
 * before. Upside down, the pixel that was at the box's centre stays there, so origins only change
 * their sign. */
static firn_status convert_coordinates(conversion *c, int axis, firn_error *err)
{
    const char *field = axis ? "location/center_y_frac" : "location/center_x_frac";
    const char *shape = "location/micrograph_shape"; /* rows, then columns */
    double *values = NULL;
    FIRN_TRY(
        firn_table_edit_reals(c->table, axis ? "rlnCoordinateY" : "rlnCoordinateX", &values, err));
    FIRN_TRY(firn_cs_numbers(&c->dataset, field, 0, values, err));
    FIRN_TRY(firn_cs_numbers(&c->dataset, shape, 1 - axis, c->scratch, err));
    for (int64_t row = 0; row < c->count; row++) {
        double size = c->scratch[row], place = values[row] * size;
        if (size <= 0 && values[row] != 0)
            return firn_fail(err, FIRN_BAD_INPUT, "'%s', row %" PRId64 ": %s is %g, so %s is lost",
                             c->path, row + 1, shape, size, field);
        if (fabs(place - round(place)) <= FLT_EPSILON * fabs(place))
            place = round(place);
        values[row] = axis == 1 && c->options.upside_down ? size - 1 - floor(place) : place;
    }
    return FIRN_OK;
}

/* With numbers, as images of stacks. */
static firn_status convert_paths(conversion *c, const char *field, const double *numbers,
                                 const char *label, firn_error *err)
{
    for (int64_t row = 0; row < c->count; row++) {
        c->text.length = 0;
        if (numbers)
            firn_text_printf(&c->text, "%06" PRId64 "@", (int64_t)numbers[row] + 1);
        FIRN_TRY(firn_cs_append_path(&c->dataset, field, row, &c->text, err));
        firn_table_set_text(c->table, label, row, c->text.bytes);
    }
    return FIRN_OK;
}

static firn_status convert_images(conversion *c, firn_error *err)
{
    if (c->content == MICROGRAPHS)
        return convert_paths(c, "micrograph_blob/path", NULL, "rlnMicrographName", err);
    if (c->content == MOVIES)
        return convert_paths(c, "movie_blob/path", NULL, "rlnMicrographMovieName", err);
    if (c->content == PARTICLES && !c->options.upside_down) {
        FIRN_TRY(firn_cs_numbers(&c->dataset, "blob/idx", 0, c->scratch, err));
        FIRN_TRY(convert_paths(c, "blob/path", c->scratch, "rlnImageName", err));
    }
    bool bare = !firn_table_has(c->table, "rlnImageName");
    if (bare || firn_cs_has(&c->dataset, "location/micrograph_path"))
        FIRN_TRY(convert_paths(c, "location/micrograph_path", NULL, "rlnMicrographName", err));
    for (int axis = 0; axis < 2 && (bare || firn_cs_has(&c->dataset, "location/center_x_frac"));
         axis++)
        FIRN_TRY(convert_coordinates(c, axis, err));
    if (bare)
        firn_log_note("the rows of '%s' get no images; cut them out with firn_preprocess "
                      "--reextract_data_star",
                      c->path);
    if (c->content == PICKS && firn_cs_has(&c->dataset, "pick_stats/ncc_score"))
        FIRN_TRY(convert_reals(c, "pick_stats/ncc_score", 0, 1, "rlnAutopickFigureOfMerit", err));
    return FIRN_OK;
}

static firn_status convert_ctf(conversion *c, firn_error *err)
{
    if (!firn_cs_has(&c->dataset, "ctf/df1_A")) {
        if (c->content == PARTICLES || c->content == MICROGRAPHS)
            firn_log_warning("'%s' has no CTF values; its job's passthrough file may, so give that "
                             "with --passthrough",
                             c->path);
        return FIRN_OK;
    }
    FIRN_TRY(convert_reals(c, "ctf/df1_A", 0, 1, "rlnDefocusU", err));
    FIRN_TRY(convert_reals(c, "ctf/df2_A", 0, 1, "rlnDefocusV", err));
    FIRN_TRY(convert_reals(c, "ctf/df_angle_rad", 0,
                           c->options.upside_down ? -DEG_PER_RAD : DEG_PER_RAD, "rlnDefocusAngle",
                           err));
    if (c->content >= MICROGRAPHS && firn_cs_has(&c->dataset, "ctf/ctf_fit_to_A"))
        FIRN_TRY(convert_reals(c, "ctf/ctf_fit_to_A", 0, 1, "rlnCtfMaxResolution", err));
    if (firn_cs_has(&c->dataset, "ctf/phase_shift_rad"))
        FIRN_TRY(convert_reals(c, "ctf/phase_shift_rad", 0, DEG_PER_RAD, "rlnPhaseShift", err));
    if (firn_cs_has(&c->dataset, "ctf/bfactor"))
        FIRN_TRY(convert_reals(c, "ctf/bfactor", 0, 1, "rlnCtfBfactor", err));
    /* An unset scale is 0. */
    if (firn_cs_differs(&c->dataset, "ctf/scale", 1) &&
        firn_cs_differs(&c->dataset, "ctf/scale", 0))
        FIRN_TRY(convert_reals(c, "ctf/scale", 0, 1, "rlnCtfScalefactor", err));
    return FIRN_OK;
}

/* ---- Optics groups: the rows that agree in all of these fields ---- */

enum { ANY_CONTENT = -1 };

static const struct {
    const char *field, *other_field, *label;
    int needed_by; /* one kind of content, which alone has the column */
} optics_fields[] = {
    {"ctf/exp_group_id", "mscope_params/exp_group_id", NULL, ANY_CONTENT},
    {"blob/psize_A", NULL, "rlnImagePixelSize", PARTICLES},
    {"blob/shape", NULL, "rlnImageSize", PARTICLES},
    {"micrograph_blob/psize_A", NULL, "rlnMicrographPixelSize", MICROGRAPHS},
    {"movie_blob/psize_A", NULL, "rlnMicrographOriginalPixelSize", MOVIES},
    {"ctf/accel_kv", "mscope_params/accel_kv", "rlnVoltage", ANY_CONTENT},
    {"ctf/cs_mm", "mscope_params/cs_mm", "rlnSphericalAberration", ANY_CONTENT},
    {"ctf/amp_contrast", NULL, "rlnAmplitudeContrast", ANY_CONTENT},
};
enum { OPTICS_COUNT = sizeof optics_fields / sizeof *optics_fields };

/* NULL for one that is not to be read. */
static const char *optics_field(const conversion *c, int i)
{
    const char *field = optics_fields[i].field, *other = optics_fields[i].other_field;
    if (optics_fields[i].needed_by != ANY_CONTENT)
        return optics_fields[i].needed_by == (int)c->content ? field : NULL;
    if (firn_cs_has(&c->dataset, field))
        return field;
    return other && firn_cs_has(&c->dataset, other) ? other : NULL;
}

typedef struct {
    double values[OPTICS_COUNT];
    int64_t row;
} optics_key;

static int compare_keys(const void *first, const void *second)
{
    const optics_key *a = first, *b = second;
    for (int i = 0; i < OPTICS_COUNT; i++)
        if (a->values[i] != b->values[i])
            return a->values[i] < b->values[i] ? -1 : 1;
    return 0;
}

static void describe_group(const conversion *c, const optics_key *key, firn_table *optics,
                           int64_t group)
{
    char name[32];
    (void)snprintf(name, sizeof name, "opticsGroup%" PRId64, group + 1);
    firn_table_set_text(optics, "rlnOpticsGroupName", group, name);
    firn_table_set_integer(optics, "rlnOpticsGroup", group, group + 1);
    for (int i = 0; i < OPTICS_COUNT; i++) {
        const char *label = optics_fields[i].label;
        if (!label || !optics_field(c, i))
            continue;
        if (firn_label_find(label)->type == FIRN_STAR_INTEGER)
            firn_table_set_integer(optics, label, group, (int64_t)key->values[i]);
        else
            firn_table_set_real(optics, label, group, key->values[i]);
    }
    if (c->content == PARTICLES)
        firn_table_set_integer(optics, "rlnImageDimensionality", group, 2);
}

/* Groups are numbered in the order of their exposure groups. */
static firn_status convert_optics(conversion *c, firn_error *err)
{
    if (c->content == PICKS && !firn_cs_has(&c->dataset, "ctf/accel_kv"))
        return FIRN_OK;
    optics_key *keys = NULL;
    FIRN_TRY(FIRN_TAKE(&c->pool, keys, c->count, err));
    for (int i = 0; i < OPTICS_COUNT; i++) {
        if (!optics_field(c, i))
            continue;
        FIRN_TRY(firn_cs_numbers(&c->dataset, optics_field(c, i), 0, c->scratch, err));
        for (int64_t row = 0; row < c->count; row++) {
            keys[row].values[i] = c->scratch[row];
            keys[row].row = row;
        }
    }
    qsort(keys, (size_t)c->count, sizeof *keys, compare_keys);

    int64_t *numbers = NULL, group_count = 0;
    FIRN_TRY(firn_table_edit_integers(c->table, "rlnOpticsGroup", &numbers, err));
    for (int64_t i = 0; i < c->count; i++) {
        optics_key key = keys[i];
        if (group_count == 0 || compare_keys(&key, &keys[group_count - 1]) != 0)
            keys[group_count++] = key;
        numbers[key.row] = group_count;
    }
    firn_table *optics = NULL;
    FIRN_TRY(firn_table_create_loop("optics", group_count, &optics, err));
    for (int64_t group = 0; group < group_count; group++)
        describe_group(c, &keys[group], optics, group);
    return firn_star_insert(c->document, 0, optics, err);
}

static firn_status check_aberrations(const conversion *c, firn_error *err)
{
    static const char *const fields[] = {"ctf/shift_A", "ctf/tilt_A", "ctf/trefoil_A",
                                         "ctf/tetra_A", "ctf/anisomag"};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        if (!firn_cs_differs(&c->dataset, fields[i], 0))
            continue;
        if (!c->options.drop_aberrations)
            return firn_fail(
                err, FIRN_BAD_INPUT,
                "'%s': %s cannot be converted, and a map without it is worse than cryoSPARC's. "
                "Give --drop_aberrations, and later fit them again with firn_ctf_refine",
                c->path, fields[i]);
        firn_log_note("'%s': %s is not converted; refine the CTF again", c->path, fields[i]);
    }
    return FIRN_OK;
}

/* Numbers them in order of appearance, so that half sets can be made of whole filaments. */
static firn_status convert_filaments(conversion *c, firn_error *err)
{
    const char *field = "filament/filament_uid";
    if (!firn_cs_differs(&c->dataset, field, 0))
        return FIRN_OK;
    FIRN_TRY(firn_cs_any_numbers(&c->dataset, field, 0, c->scratch, err));
    firn_key_set known = {0};
    firn_status status = FIRN_OK;
    for (int64_t row = 0; row < c->count && status == FIRN_OK; row++) {
        int32_t number = 0;
        status = firn_key_set_add(&known, &c->scratch[row], sizeof *c->scratch, &number, err);
        firn_table_set_integer(c->table, "rlnHelicalTubeID", row, number + 1);
    }
    firn_key_set_free(&known);
    firn_log_note("the segments of '%s' keep their filaments, but get no priors or track lengths",
                  c->path);
    return status;
}

static firn_status check_contrast(const conversion *c, firn_error *err)
{
    if (c->options.allow_dark_images || !firn_table_has(c->table, "rlnImageName") ||
        !firn_cs_has(&c->dataset, "blob/sign"))
        return FIRN_OK;
    FIRN_TRY(firn_cs_numbers(&c->dataset, "blob/sign", 0, c->scratch, err));
    for (int64_t row = 0; row < c->count; row++)
        if (c->scratch[row] > 0)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', row %" PRId64 ": blob/sign says that the image is dark on "
                             "light, which would give an inverted map. Give --allow_dark_images, "
                             "and then invert the images or extract them again",
                             c->path, row + 1);
    return FIRN_OK;
}

/* A file with none of these is taken for particles, and the error names the field that it lacks. */
static content find_content(const firn_cs_dataset *dataset)
{
    static const char *const signs[] = {[PARTICLES] = "blob/path",
                                        [PICKS] = "location/center_x_frac",
                                        [MICROGRAPHS] = "micrograph_blob/path",
                                        [MOVIES] = "movie_blob/path"};
    for (content kind = PARTICLES; kind <= MOVIES; kind++)
        if (firn_cs_has(dataset, signs[kind]))
            return kind;
    return PARTICLES;
}

static firn_status convert(conversion *c, firn_error *err)
{
    static const char *const blocks[] = {"particles", "particles", "micrographs", "movies"};
    c->count = c->dataset.row_count;
    c->content = find_content(&c->dataset);
    if (c->count == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' has no %s", c->path, blocks[c->content]);
    FIRN_TRY(FIRN_TAKE(&c->pool, c->scratch, c->count, err));
    FIRN_TRY(firn_star_create(&c->document, err));
    c->table = firn_star_add_loop(c->document, blocks[c->content], c->count);
    FIRN_TRY(firn_star_check(c->document, err));
    FIRN_TRY(convert_images(c, err));
    FIRN_TRY(check_contrast(c, err));
    FIRN_TRY(convert_optics(c, err));
    FIRN_TRY(firn_cs_convert_poses(&c->dataset, c->options.upside_down, c->table, err));
    FIRN_TRY(convert_ctf(c, err));
    FIRN_TRY(check_aberrations(c, err));
    FIRN_TRY(convert_filaments(c, err));
    return firn_star_check(c->document, err);
}

firn_status firn_cryosparc_read(const char *const *paths, int path_count,
                                firn_cryosparc_options options, firn_star **out, firn_error *err)
{
    conversion c = {.path = paths[0], .options = options};
    firn_status status = firn_cs_open(paths, path_count, &c.dataset, err);
    if (status == FIRN_OK)
        status = convert(&c, err);
    firn_cs_release(&c.dataset);
    firn_text_free(&c.text);
    firn_pool_release(&c.pool);
    if (status != FIRN_OK)
        firn_star_free(c.document);
    *out = status == FIRN_OK ? c.document : NULL;
    return status;
}
