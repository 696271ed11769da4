/* A tomogram set: the geometry, defoci and doses of its tilt series.
 *
 * A frame is one row of a series' table. Positions are in angstrom from the tomogram's centre,
 * along its axes. A loaded set is only read, so threads may share it. */
#ifndef FIRN_IO_TOMOGRAPHY_SERIES_H
#define FIRN_IO_TOMOGRAPHY_SERIES_H

#include "base/buffer.h"
#include "geometry/rotation.h"
#include "optics/optics.h"
#include "star/table.h"

enum { FIRN_MOST_TILTS = 4096 };

typedef struct {
    /* A_f, from the tomogram's axes to the image's. One that a file gives as a matrix may include a
     * slight magnification. */
    firn_matrix rotation;
    /* Where the tomogram's centre lies: from the image's first pixel, or from its pixel size / 2 if
     * the series has `shifts_from_centre`. */
    double centre_px[2];
    firn_defocus defocus;      /* at the tomogram's centre */
    double dose_per_angstrom2; /* received before this frame */
    const char *image_name;    /* as in the file; NULL if the series has one stack, or none */
} firn_tilt_frame;

typedef struct {
    const char *name;
    const char *optics_name; /* may be NULL */
    int64_t line;
    double voltage_kv, spherical_aberration_mm, amplitude_contrast;
    double pixel_angstrom; /* of the tilt images */
    int size_px[3];        /* of the tomogram, in those pixels */
    double hand;           /* 1 if the defocus grows with z in the image's axes, or -1 */
    double defocus_slope, bfactor_per_dose;
    const char *stack_name; /* of all tilt images; may be NULL */
    bool shifts_from_centre;
    bool from_warp; /* its matrices have no translation, so they find nothing in a tilt image */
    bool deformed;  /* it has 2D deformations, which are not read */
    int frame_count;
    firn_tilt_frame *frames;
} firn_tilt_series;

typedef struct firn_tomograms {
    const char *path;
    int count;
    firn_tilt_series *series; /* in the file's order */
    int *by_name;
    firn_pool pool; /* owns all of this */
} firn_tomograms;

/* Reads either layout, with angles or matrices. Opens no image. The caller owns *out, which is NULL
 * on failure. */
FIRN_NODISCARD firn_status firn_tomograms_load(const char *path, firn_tomograms **out,
                                               firn_error *err);

void firn_tomograms_free(firn_tomograms *tomograms); /* accepts NULL */

/* The place of a series, or -1. */
int firn_tomograms_find(const firn_tomograms *tomograms, const char *name);

/* Fills the frames of a series whose own values are known. Errors do not name the file. */
FIRN_NODISCARD firn_status firn_frames_read(const firn_table *table, firn_pool *pool,
                                            firn_tilt_series *series, firn_error *err);

/* What a series and the optics group of its particles both state. */
enum { FIRN_SERIES_OPTICS_COUNT = 4 };
extern const char *const firn_series_optics_labels[FIRN_SERIES_OPTICS_COUNT];
double firn_series_optics_value(const firn_tilt_series *series, int label);

/* From rlnTomoXTilt, rlnTomoYTilt and rlnTomoZRot. */
firn_matrix firn_tilt_rotation(double x_tilt_deg, double y_tilt_deg, double z_rotation_deg);

/* Where a position appears in a tilt image of that size, in pixels from 0. */
void firn_frame_project(const firn_tilt_series *series, int frame, const int image_px[2],
                        firn_vector position, double place_px[2]);

/* Whether such a place lies further than the margin from every edge. */
static inline bool firn_frame_holds(const int image_px[2], const double place_px[2],
                                    double margin_px)
{
    return fmin(place_px[0], image_px[0] - place_px[0]) > margin_px &&
           fmin(place_px[1], image_px[1] - place_px[1]) > margin_px;
}

/* The frame's defocus at a position. */
firn_defocus firn_frame_defocus(const firn_tilt_series *series, int frame, firn_vector position);

#endif
