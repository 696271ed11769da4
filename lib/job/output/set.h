/* The files of one iteration: their names and contents. Private to the output.
 *
 * The writers only read the set, so they may run at the same time. Each file is atomic. */
#ifndef FIRN_JOB_OUTPUT_SET_H
#define FIRN_JOB_OUTPUT_SET_H

#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "engine/model.h"
#include "io/particles/particles.h"
#include "job/checkpoint/inputs.h"
#include "job/settings/settings.h"
#include "methods/bodies/files.h"

typedef enum {
    FIRN_FILE_MAP,
    FIRN_FILE_UNFILTERED_MAP,
    FIRN_FILE_DATA,
    FIRN_FILE_MODEL,
    FIRN_FILE_SAMPLING,
    FIRN_FILE_ANGLES,
    FIRN_FILE_OPTIMISER,
    FIRN_FILE_OPTIMISATION_SET,
    FIRN_FILE_AVERAGES,          /* in 2D, all classes in one stack */
    FIRN_FILE_UNMASKED_AVERAGES, /* the same before flattening; each set overwrites it */
    FIRN_FILE_FIRST_MOMENT, /* in 2D all in one stack; in 3D a map for each half of each class */
    FIRN_FILE_SECOND_MOMENT,
} firn_file_kind;

/* half and class_index count from 0, and matter only for the kinds that have them. */
typedef struct {
    firn_file_kind kind;
    int half, class_index;
} firn_set_file;

/* The sampling file's table of directions as text, which lasts until the order changes. */
typedef struct {
    int healpix_order;
    firn_text text;
} firn_direction_text;

typedef struct {
    const firn_settings *settings;
    const firn_particles *particles;
    const firn_model *model;
    firn_direction_text *directions; /* changed by the writer of the sampling file alone */
    bool flush;                      /* wait until the files are on the disk */
    const firn_input_files *inputs;
    bool fixed_names; /* the results are named without the iteration */
} firn_output_set;

/* A root that has passed firn_root_claim_take fits, with any ending. */
typedef struct {
    char text[2 * PATH_MAX];
} firn_set_path;

/* The half sets that have a model of their own: the final files have one model of all particles. */
int firn_set_half_count(const firn_output_set *set);

/* "class" or "body", for the names of files and blocks. */
static inline const char *firn_set_noun(const firn_output_set *set, bool plural)
{
    return firn_class_noun(set->settings->bodies_path != NULL, plural);
}

firn_set_path firn_set_file_path(const firn_output_set *set, firn_set_file file);

FIRN_NODISCARD firn_status firn_set_write_data(const firn_output_set *set, const char *path,
                                               firn_error *err);
FIRN_NODISCARD firn_status firn_set_write_model(const firn_output_set *set, int half,
                                                const char *path, firn_error *err);
FIRN_NODISCARD firn_status firn_set_write_sampling(const firn_output_set *set, const char *path,
                                                   firn_error *err);

/* A file of a set that has been written. */
typedef struct {
    const firn_output_set *set;
    firn_set_file file;
    firn_digest digest;
} firn_set_member;

/* Ends with the record of the checkpoint, which lists the members that continuing needs. */
FIRN_NODISCARD firn_status firn_set_write_optimiser(const firn_output_set *set,
                                                    const firn_set_member *members, int count,
                                                    firn_error *err);

/* The distribution of a class's directions as cylinders, in Chimera's BILD format. */
FIRN_NODISCARD firn_status firn_set_write_angles(const firn_output_set *set, int half,
                                                 int class_index, const char *path,
                                                 firn_error *err);

/* Writes all files, side by side, and then the optimiser file. Adds their sizes to *bytes. The last
 * set of a classification writes its results under fixed names too, before the optimiser file. */
FIRN_NODISCARD firn_status firn_set_write(const firn_output_set *set, double *bytes,
                                          firn_error *err);

/* Under --offset_range_x and _y, particles without prior origins take those of the input. These
 * columns keep them for --continue. */
extern const char *const firn_first_origin_labels[2];

#endif
