#include "tools/simulate/specimen.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/text.h"
#include "io/host_memory.h"
#include "io/mrc.h"
#include "tools/simulate/atoms.h"
#include "tools/simulate/spectrum.h"
#include "volume/filter.h"
#include "volume/map_file.h"
#include "volume/resample.h"

enum { PHANTOM_BOX = 64, SMALLEST_BOX = 8 };

#define USUAL_PIXEL_ANGSTROM 4.0
#define DIAMETER_SHARE 0.6 /* of the box */
#define SUBUNIT_SHARE 0.4  /* of a filament's diameter */
#define MOST_SUBUNITS 2000
#define BUNDLE_SIDE_ANGSTROM 160.0
#define BUNDLE_PIXEL_ANGSTROM 2.5

/* Padding by 3 keeps the images free of the interpolation error of a refinement, which pads by 2.
 * It is used while the spectra stay below this. */
#define FINE_PADDING_BYTES 2e9

typedef struct {
    char *text;
    int count;
    const char *paths[FIRN_MOST_SIMULATED_CLASSES];
} path_list;

static firn_status split_paths(const char *joined, path_list *list, firn_error *err)
{
    FIRN_TRY(firn_format(&list->text, err, "%s", joined));
    for (char *rest = list->text; rest;) {
        const char *path = strsep(&rest, ",");
        if (path[0] == '\0' || list->count == FIRN_MOST_SIMULATED_CLASSES)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' must list 1 to %d files, with single commas between", joined,
                             FIRN_MOST_SIMULATED_CLASSES);
        list->paths[list->count++] = path;
    }
    return FIRN_OK;
}

/* What the user leaves open is chosen so that the box has the wanted side. */
static firn_status choose_grid(const firn_simulation *simulation, double side_angstrom,
                               double usual_pixel_angstrom, firn_specimen *specimen,
                               firn_error *err)
{
    double pixel = simulation->pixel_angstrom, box = simulation->box_px;
    if (pixel == 0)
        pixel = box > 0 ? side_angstrom / box : usual_pixel_angstrom;
    if (box == 0) {
        box = side_angstrom / pixel;
        box = fmax(SMALLEST_BOX, pixel == usual_pixel_angstrom && simulation->map_paths
                                     ? round(box)
                                     : 2 * ceil(box / 2 - 1e-3));
    }
    if (box > FIRN_LARGEST_BOX || pixel < 0.001)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the specimen would need a box of %.0f at %g A a pixel; give --box and "
                         "--angpix",
                         box, pixel);
    specimen->box_px = (int)box;
    specimen->pixel_angstrom = round(pixel * 1e6) / 1e6; /* as the STAR file has it */

    double count = specimen->class_count * (simulation->motion_deg > 0 ? 2 : 1);
    specimen->padding = count * firn_spectrum_bytes((int)box, 3) < FINE_PADDING_BYTES ? 3 : 2;
    double needed = count * firn_spectrum_bytes((int)box, specimen->padding) +
                    (count + 2) * firn_spectrum_bytes((int)box, 1);
    double available = (double)firn_host_memory_bytes();
    if (needed > available)
        return firn_fail(err, FIRN_NO_MEMORY,
                         "%.0f maps of box %.0f need %s of memory, but there are %s; lower --box "
                         "or --classes",
                         count, box, firn_describe_bytes(needed).text,
                         firn_describe_bytes(available).text);
    return FIRN_OK;
}

static firn_status adopt_map(const firn_simulation *simulation, firn_mrc *mrc, int k,
                             firn_specimen *specimen, firn_error *err)
{
    firn_map_grid own = {mrc->nx, mrc->pixel_angstrom};
    if (own.pixel_angstrom == 0 && simulation->pixel_angstrom == 0)
        return firn_fail(err, FIRN_BAD_INPUT, "its header has no pixel size; give --angpix");
    if (own.pixel_angstrom == 0)
        own.pixel_angstrom = simulation->pixel_angstrom;
    if (k == 0) {
        FIRN_TRY(choose_grid(simulation, own.box_px * own.pixel_angstrom, own.pixel_angstrom,
                             specimen, err));
        specimen->origin = firn_map_file_origin(
            mrc->origin, own, (firn_map_grid){specimen->box_px, specimen->pixel_angstrom});
    }
    if (own.box_px != specimen->box_px ||
        fabs(own.pixel_angstrom / specimen->pixel_angstrom - 1) > 1e-5)
        return firn_map_resample(mrc->values, own,
                                 (firn_map_grid){specimen->box_px, specimen->pixel_angstrom},
                                 &specimen->maps[k], err);
    specimen->maps[k] = mrc->values;
    mrc->values = NULL;
    return FIRN_OK;
}

static firn_status read_maps(const firn_simulation *simulation, const path_list *files,
                             firn_specimen *specimen, firn_error *err)
{
    firn_status status = FIRN_OK;
    for (int k = 0; k < files->count && status == FIRN_OK; k++) {
        firn_mrc mrc;
        FIRN_TRY(firn_mrc_read_map(files->paths[k], false, &mrc, err));
        status = adopt_map(simulation, &mrc, k, specimen, err);
        if (status != FIRN_OK)
            firn_error_context(err, "'%s'", files->paths[k]);
        firn_mrc_free(&mrc);
    }
    return status;
}

static firn_status add_density(const firn_cloud *cloud, const char *name, firn_vector centre, int k,
                               firn_specimen *specimen, firn_error *err)
{
    int64_t outside = 0;
    FIRN_TRY(FIRN_ALLOCATE(specimen->maps[k], firn_specimen_voxels(specimen), err));
    FIRN_TRY(firn_cloud_density(cloud, centre, specimen->box_px, specimen->pixel_angstrom,
                                specimen->maps[k], &outside, err));
    if (outside == cloud->count)
        return firn_fail(err, FIRN_BAD_INPUT, "no atom of '%s' lies in the box", name);
    if (outside > 0)
        firn_log_warning("%" PRId64 " of %" PRId64 " atoms of '%s' lie outside the box and are "
                         "left out",
                         outside, cloud->count, name);
    return FIRN_OK;
}

/* All models are moved alike, so that they stay aligned with each other. */
static firn_status read_models(const firn_simulation *simulation, const path_list *files,
                               firn_specimen *specimen, firn_error *err)
{
    firn_cloud cloud = {0};
    firn_vector centre = {0, 0, 0};
    firn_status status = FIRN_OK;
    for (int k = 0; k < files->count && status == FIRN_OK; k++) {
        cloud.count = 0;
        status = firn_cloud_read(files->paths[k], &cloud, err);
        if (status == FIRN_OK && k == 0) {
            centre = firn_cloud_centre(&cloud);
            double diameter = 2 * firn_cloud_radius_angstrom(&cloud, centre);
            firn_log_line(" Model: %" PRId64 " atoms within a diameter of %.0f A", cloud.count,
                          diameter);
            status = choose_grid(simulation, diameter / DIAMETER_SHARE, USUAL_PIXEL_ANGSTROM,
                                 specimen, err);
        }
        if (status == FIRN_OK)
            status = add_density(&cloud, files->paths[k], centre, k, specimen, err);
    }
    free(cloud.atoms);
    return status;
}

/* One filament for each class, each a little narrower than the last. */
static firn_status make_filaments(firn_helix helix, double radius_angstrom, firn_specimen *specimen,
                                  firn_error *err)
{
    int reach_px = (specimen->box_px - 1) / 2;
    double size = SUBUNIT_SHARE * radius_angstrom, reach = reach_px * specimen->pixel_angstrom;
    if (2 * reach > MOST_SUBUNITS * helix.rise_angstrom)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--helical_rise %g puts more than %d subunits into the box",
                         helix.rise_angstrom, MOST_SUBUNITS);
    firn_cloud subunit = {0}, cloud = {0};
    firn_status status = firn_cloud_make_phantom(size, 4, &subunit, err);
    for (int k = 0; k < specimen->class_count && status == FIRN_OK; k++) {
        double distance = radius_angstrom - size * (1 + 0.5 * k / specimen->class_count);
        cloud.count = 0;
        status = firn_cloud_add_helix(&subunit, distance, helix, reach, &cloud, err);
        if (status == FIRN_OK)
            status = add_density(&cloud, "the phantom", (firn_vector){0, 0, 0}, k, specimen, err);
    }
    free(subunit.atoms);
    free(cloud.atoms);
    return status;
}

static firn_status make_phantom(const firn_simulation *simulation, int symmetry_order,
                                firn_specimen *specimen, firn_error *err)
{
    bool bundle = simulation->belt_angstrom > 0; /* never a helix */
    double side =
        (simulation->box_px > 0 ? simulation->box_px : PHANTOM_BOX) *
        (simulation->pixel_angstrom > 0 ? simulation->pixel_angstrom : USUAL_PIXEL_ANGSTROM);
    FIRN_TRY(choose_grid(simulation, bundle ? BUNDLE_SIDE_ANGSTROM : side,
                         bundle ? BUNDLE_PIXEL_ANGSTROM : USUAL_PIXEL_ANGSTROM, specimen, err));
    if (!bundle)
        firn_log_line(" Phantom: diameter %.0f A", DIAMETER_SHARE * side);
    if (simulation->rise_angstrom > 0)
        return make_filaments((firn_helix){simulation->twist_deg, simulation->rise_angstrom},
                              DIAMETER_SHARE * side / 2, specimen, err);
    firn_cloud cloud = {0};
    firn_status status =
        bundle ? firn_cloud_make_bundle(&cloud, err)
               : firn_cloud_make_phantom(DIAMETER_SHARE * side / 2, symmetry_order, &cloud, err);
    if (status == FIRN_OK)
        status = add_density(&cloud, "the phantom", (firn_vector){0, 0, 0}, 0, specimen, err);
    free(cloud.atoms);
    return status;
}

static firn_status build(const firn_simulation *simulation, const firn_symmetry *symmetry,
                         path_list *files, firn_specimen *specimen, firn_error *err)
{
    if (simulation->map_paths && simulation->model_paths)
        return firn_fail(err, FIRN_BAD_INPUT, "give either --map or --model, not both");
    const char *joined = simulation->map_paths ? simulation->map_paths : simulation->model_paths;
    if (joined)
        FIRN_TRY(split_paths(joined, files, err));
    int given = joined ? files->count : 1;
    specimen->class_count = simulation->class_count > 0 ? simulation->class_count : given;
    bool helical = simulation->rise_angstrom > 0;
    if (helical && !joined)
        given = specimen->class_count;
    FIRN_TRY(firn_symmetry_require_plain(symmetry, "a simulation", err));
    if (helical && symmetry->family != 'C' && symmetry->family != 'D')
        return firn_fail(err, FIRN_BAD_INPUT, "--sym %s: a helix can only have Cn or Dn symmetry",
                         symmetry->name);
    if (helical && given < specimen->class_count)
        return firn_fail(err, FIRN_BAD_INPUT, "--classes %d of a helix needs a file for each",
                         specimen->class_count);
    if (given > 1 && given != specimen->class_count)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--classes %d does not match the %d files; give one, or one a class",
                         specimen->class_count, given);

    FIRN_TRY(simulation->map_paths ? read_maps(simulation, files, specimen, err)
             : joined              ? read_models(simulation, files, specimen, err)
                                   : make_phantom(simulation, symmetry->order, specimen, err));
    for (int k = 0; k < given && symmetry->order > 1; k++)
        FIRN_TRY(firn_map_average_rotations(specimen->maps[k], specimen->box_px, specimen->padding,
                                            symmetry->operators, symmetry->order, err));
    return given < specimen->class_count ? firn_specimen_remove_lobes(specimen, symmetry, err)
                                         : FIRN_OK;
}

firn_status firn_specimen_create(const firn_simulation *simulation, firn_specimen *out,
                                 firn_error *err)
{
    *out = (firn_specimen){0};
    firn_symmetry *symmetry = NULL;
    path_list files = {0};
    FIRN_TRY_IN(firn_symmetry_create(simulation->symmetry_name, &symmetry, err), err, "--sym");
    firn_status status = build(simulation, symmetry, &files, out, err);
    if (status != FIRN_OK)
        firn_specimen_free(out);
    free(files.text);
    firn_symmetry_free(symmetry);
    return status;
}

void firn_specimen_free(firn_specimen *specimen)
{
    for (int k = 0; k < specimen->class_count; k++)
        free(specimen->maps[k]);
    *specimen = (firn_specimen){0};
}

firn_status firn_specimen_blur(const firn_specimen *specimen, int class_count,
                               double resolution_angstrom, float **out, firn_error *err)
{
    int64_t voxels = firn_specimen_voxels(specimen);
    FIRN_TRY(FIRN_ALLOCATE(*out, voxels, err));
    for (int k = 0; k < class_count; k++)
        for (int64_t i = 0; i < voxels; i++)
            (*out)[i] += specimen->maps[k][i] / (float)class_count;
    double side_angstrom = specimen->box_px * specimen->pixel_angstrom;
    return firn_map_lowpass(specimen->box_px, 3, side_angstrom / resolution_angstrom, *out, err);
}
