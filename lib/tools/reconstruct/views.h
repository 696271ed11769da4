/* Particles whose poses are known, as views of a map: what reconstruction, projection and
 * subtraction have in common. Once it is aimed at a map, threads may share it. */
#ifndef FIRN_TOOLS_RECONSTRUCT_VIEWS_H
#define FIRN_TOOLS_RECONSTRUCT_VIEWS_H

#include "base/buffer.h"
#include "cpu/kernels/kernels.h"
#include "cpu/projector.h"
#include "fourier/fft.h"
#include "io/images/contrast.h"
#include "io/images/images.h"

/* Each array holds the largest image, or its half transform and FIRN_TILE values more. */
typedef struct {
    float *image, *other_image;
    firn_complex *spectrum, *other_spectrum;
} firn_thread_scratch;

/* Start from {0}, and fill `particles` before the calls below, which come in their order. */
typedef struct {
    firn_particles *particles; /* owned */
    /* Set before aiming, it keeps the magnification out of the slices, though not out of the CTF.
     */
    bool unmagnified_slices;
    bool keep_grey_scale, allow_opposite_contrast; /* set before the images are opened */
    firn_images *images;                           /* NULL unless they have been opened */
    firn_contrast *contrast; /* [stack]; the same, and NULL if it need not be checked */

    const firn_kernels *kernels;
    firn_padded_shape shape;
    firn_ctf_mode ctf_mode;
    firn_plane **planes;        /* [geometry]; NULL for one without particles */
    firn_optics_tables *tables; /* [optics group] */
    firn_group_optics *groups;  /* the same as a backend takes them, without noise weights */
    firn_fft *ffts;             /* [geometry] */
    int largest_box_px;
    firn_thread_scratch *scratch; /* for each of the OpenMP threads */
    firn_pool pool; /* for these arrays, and for whatever else lives as long as the views */
} firn_views;

/* Images are not cached. With a skipped_path, unusable images are dropped, and the rank that
 * `reports` lists their rows in that file. */
FIRN_NODISCARD firn_status firn_views_open_images(firn_views *views, const char *skipped_path,
                                                  bool reports, firn_error *err);

/* Makes the planes, tables, transforms and scratch space. The CTF is off whatever the mode says if
 * the particles have none. */
FIRN_NODISCARD firn_status firn_views_aim(firn_views *views, firn_padded_shape shape,
                                          firn_ctf_mode ctf_mode, firn_error *err);

void firn_views_close(firn_views *views); /* also after a failure; leaves {0} */

/* Fails if output is the particle file, one of the open stacks, or one of `count` other inputs, of
 * which any may be NULL. */
FIRN_NODISCARD firn_status firn_views_guard(const firn_views *views, const char *output,
                                            const char *const *inputs, int count, firn_error *err);

/* A map's shape, with the size that keeps detail down to limit_angstrom if that is positive. */
firn_padded_shape firn_padded_shape_for(int box_px, double pixel_angstrom, int padding,
                                        double limit_angstrom);

/* That of the first optics group with particles. */
const firn_geometry *firn_views_first_geometry(const firn_views *views);

static inline int firn_view_geometry(const firn_views *views, int64_t id)
{
    return views->particles->geometry_of_optics[views->particles->optics_group[id]];
}

static inline const firn_fft *firn_view_fft(const firn_views *views, int64_t id)
{
    return &views->ffts[firn_view_geometry(views, id)];
}

firn_imaging firn_views_imaging(const firn_views *views, int geometry);
firn_matrix firn_view_orientation(const firn_views *views, int64_t id);
firn_shift firn_view_origin_px(const firn_views *views, int64_t id);

#endif
