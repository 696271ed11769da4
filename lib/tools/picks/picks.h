/* Particles without poses, as a job of several steps takes them in. */
#ifndef FIRN_TOOLS_PICKS_PICKS_H
#define FIRN_TOOLS_PICKS_PICKS_H

#include "tools/reconstruct/views.h"
#include "volume/resample.h"

typedef struct {
    const char *path;
    firn_particles_options particles;
    double diameter_angstrom;
    bool skips_bad_images;
} firn_picks_options;

/* Loads the table, opens the stacks and checks the diameter. *views starts as {0}, and is closed
 * also after a failure. skipped_path lists the images that are skipped. */
FIRN_NODISCARD firn_status firn_picks_open_views(const firn_picks_options *options,
                                                 const char *skipped_path, firn_views *views,
                                                 firn_error *err);

typedef struct {
    int64_t count;
    firn_map_grid grid;  /* of the first optics group */
    uint32_t checksum;   /* of samples of the stacks */
    bool has_whole_ctfs; /* neither flipped nor multiplied, so that they can be refined */
} firn_picks_summary;

FIRN_NODISCARD firn_status firn_picks_summarise(const firn_views *views, firn_picks_summary *out,
                                                firn_error *err);

/* Writes the table with paths that lead from the working directory, so that tables made from it in
 * other folders still find the stacks. */
FIRN_NODISCARD firn_status firn_picks_write(const firn_views *views, const char *path,
                                            firn_error *err);

/* Does that to the names of the MTF files alone. */
void firn_picks_locate_mtfs(const firn_particles *particles);

/* Whether a particle is among `wanted` that are spread evenly over `count`. */
static inline bool firn_sample_holds(int64_t index, int64_t count, int64_t wanted)
{
    return wanted >= count || (index + 1) * wanted / count > index * wanted / count;
}

#endif
