/* The sums of an expectation step that are not volumes, and the parameters that follow from them.
 *
 * Sums run over particles and their surviving samples, weighted by the posterior. */
#ifndef FIRN_ENGINE_STATISTICS_H
#define FIRN_ENGINE_STATISTICS_H

#include "engine/model.h"

typedef struct {
    double particle_count, weight;
    double max_probability, log_likelihood, norm_correction;
    double offset_angstrom2; /* squared distance from the prior origin */
    /* Between each particle's previous and new best sample. */
    double turn_deg, move_angstrom2, class_changes;
} firn_totals;

/* Of one half set. All point into one block of doubles, so that sums add as one array. */
typedef struct {
    double *block;
    int64_t block_length;
    firn_totals *totals;
    double *residual;                  /* [optics group][shell] */
    double *optics_weight;             /* [optics group] */
    double *scale_cross, *scale_power; /* [scale group] */
    double *transfer;                  /* [shell]: of g C^2, over premultiplied images */
    double *direction_weight;          /* [class][direction] */
    double *class_offset;              /* [class][x, y]: of the origins in angstrom, in 2D */
} firn_statistics;

/* Zeros, for the model's present directions. Release *sums also after a failure. */
FIRN_NODISCARD firn_status firn_statistics_create(const firn_model *model, firn_statistics *sums,
                                                  firn_error *err);

void firn_statistics_release(firn_statistics *sums);

void firn_totals_add(firn_totals *totals, const firn_totals *more);
void firn_statistics_add(firn_statistics *sums, const firn_statistics *more);

double firn_statistics_class_weight(const firn_statistics *sums, const firn_model *model,
                                    int class_index);

firn_changes firn_totals_changes(const firn_totals *totals);

/* Which parameters an iteration estimates. The weights of classes always are. */
typedef struct {
    bool noise, norm, scale, offset;
    bool keep_directions; /* orientations were given, so their weights stay */
    bool premultiplied;   /* some images are, which puts a floor under the noise */
    bool correlation;     /* the log-likelihood is then the mean correlation */
    bool class_offsets;   /* the offset prior of each class has its own centre */
    double memory;        /* the share of each old value that stays; 0 to replace them */
} firn_updates;

/* Sets all parameters of a half but the maps and their spectra. */
FIRN_NODISCARD firn_status firn_statistics_update(const firn_statistics *sums, firn_updates updates,
                                                  const firn_model *model, firn_half_model *half,
                                                  firn_error *err);

/* Overwrites mean with the mean of g C^2 in each shell, counting only premultiplied images. */
void firn_statistics_mean_transfer(const firn_statistics *sums, int box_px, double *mean);

/* Overwrites counts with the number of pixels of S(box) in each shell. */
void firn_count_shell_pixels(int box_px, double *counts);

/* Gives each shell that is not positive the value of the one below, or else of the next positive
 * one above. False, with nothing changed, if none is positive. */
bool firn_noise_fill_gaps(double *noise, int shell_count);

#endif
