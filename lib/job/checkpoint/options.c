/* The options of a job, as far as RELION's files tell them. */
#include "job/checkpoint/checkpoint.h"

#include <string.h>

#include "geometry/grid.h"

typedef enum {
    SWITCH,   /* given if the value is not 0 */
    NUMBER,   /* given if the label is there */
    POSITIVE, /* given if the value is */
    NAME,     /* given unless it is empty or None */
} label_kind;

/* Lists of these end with {0}. */
typedef struct {
    const char *label, *option;
    label_kind kind;
} translation;

static const translation from_optimiser[] = {
    {"rlnDoSplitRandomHalves", "split_random_halves", SWITCH},
    {"rlnJoinHalvesUntilThisResolution", "low_resol_join_halves", POSITIVE},
    {"rlnAdaptiveOversampleOrder", "oversampling", NUMBER},
    {"rlnAdaptiveOversampleFraction", "adaptive_fraction", NUMBER},
    {"rlnRandomSeed", "random_seed", NUMBER},
    {"rlnParticleDiameter", "particle_diameter", POSITIVE},
    {"rlnWidthMaskEdge", "maskedge", POSITIVE},
    {"rlnDoZeroMask", "zero_mask", SWITCH},
    {"rlnDoSolventFlattening", "flatten_solvent", SWITCH},
    {"rlnDoSolventFscCorrection", "solvent_correct_fsc", SWITCH},
    {"rlnSolventMaskName", "solvent_mask", NAME},
    {"rlnSolventMask2Name", "solvent_mask2", NAME},
    {"rlnBodyStarFile", "multibody_masks", NAME},
    {"rlnMaximumCoarseImageSize", "coarse_size", POSITIVE},
    {"rlnHighresLimitExpectation", "strict_highres_exp", POSITIVE},
    {"rlnLowresLimitExpectation", "strict_lowres_exp", POSITIVE},
    {"rlnMaximumSignificantPoses", "maxsig", POSITIVE},
    {"rlnDoFastSubsetOptimisation", "fast_subsets", SWITCH},
    {"rlnDoAutoRefine", "auto_refine", SWITCH},
    {"rlnDoAutoSampling", "auto_sampling", SWITCH},
    {"rlnAutoLocalSearchesHealpixOrder", "auto_local_healpix_order", NUMBER},
    {"rlnDoSkipAlign", "skip_align", SWITCH},
    {"rlnDoSkipRotate", "skip_rotate", SWITCH},
    {"rlnDoCenterClasses", "center_classes", SWITCH},
    {"rlnDoCorrectNorm", "norm", SWITCH},
    {"rlnDoCorrectScale", "scale", SWITCH},
    {"rlnDoCorrectCtf", "ctf", SWITCH},
    {"rlnDoIgnoreCtfUntilFirstPeak", "ctf_intact_first_peak", SWITCH},
    {"rlnCtfDataArePhaseFlipped", "ctf_phase_flipped", SWITCH},
    {"rlnDoOnlyFlipCtfPhases", "only_flip_phases", SWITCH},
    {"rlnFixSigmaNoiseEstimates", "fix_sigma_noise", SWITCH},
    {"rlnFixSigmaOffsetEstimates", "fix_sigma_offset", SWITCH},
    {"rlnDoHelicalRefine", "helix", SWITCH},
    {"rlnIgnoreHelicalSymmetry", "ignore_helical_symmetry", SWITCH},
    {"rlnHelicalTwistInitial", "helical_twist_initial", NUMBER},
    {"rlnHelicalRiseInitial", "helical_rise_initial", POSITIVE},
    {"rlnHelicalCentralProportion", "helical_z_percentage", POSITIVE},
    {"rlnNrHelicalNStart", "helical_nstart", POSITIVE},
    {"rlnHelicalMaskTubeInnerDiameter", "helical_inner_diameter", POSITIVE},
    {"rlnHelicalMaskTubeOuterDiameter", "helical_outer_diameter", POSITIVE},
    {"rlnHelicalSymmetryLocalRefinement", "helical_symmetry_search", SWITCH},
    {"rlnHelicalSigmaDistance", "helical_sigma_distance", POSITIVE},
    {"rlnHelicalKeepTiltPriorFixed", "helical_keep_tilt_prior_fixed", SWITCH},
    {"rlnTauSpectrumName", "tau", NAME},
    {"rlnLocalSymmetryFile", "local_symmetry", NAME},
    {"rlnFourierMask", "fourier_mask", NAME},
    {"rlnDoExternalReconstruct", "external_reconstruct", SWITCH},
    {"rlnDoBlush", "blush", SWITCH},
    {"rlnBlushNoSpectralTrailing", "blush_skip_spectral_trailing", SWITCH},
    {"rlnOffsetRangeX", "offset_range_x", POSITIVE},
    {"rlnOffsetRangeY", "offset_range_y", POSITIVE},
    {"rlnTomoTomogramsFile", "tomograms", NAME},
    {"rlnTomoTrajectoriesFile", "trajectories", NAME},
    /* The table of options refuses this. */
    {"rlnOffsetRangeZ", "offset_range_z", POSITIVE},
    {0},
};

static const translation from_gradient[] = {
    {"rlnDoGradientRefine", "grad", SWITCH},
    {"rlnGradEmIters", "grad_em_iters", NUMBER},
    {"rlnSgdInitialIterationsFraction", "grad_ini_frac", POSITIVE},
    {"rlnSgdFinalIterationsFraction", "grad_fin_frac", POSITIVE},
    {"rlnSgdInitialSubsetSize", "grad_ini_subset", POSITIVE},
    {"rlnSgdFinalSubsetSize", "grad_fin_subset", POSITIVE},
    {"rlnSgdMuFactor", "mu", NUMBER},
    {"rlnSgdClassInactivityThreshold", "class_inactivity_threshold", NUMBER},
    {"rlnSgdWriteEverySubset", "grad_write_iter", POSITIVE},
    {"rlnSgdStepsize", "grad_stepsize", POSITIVE},
    {"rlnSgdStepsizeScheme", "grad_stepsize_scheme", NAME},
    {"rlnTau2FudgeScheme", "tau2_fudge_scheme", NAME},
    {"rlnTau2FudgeArg", "tau2_fudge", POSITIVE}, /* the model has the T of its iteration */
    {0},
};

static const translation from_model[] = {
    {"rlnPaddingFactor", "pad", NUMBER},
    {"rlnNrClasses", "K", NUMBER},
    {"rlnNrHelicalAsymUnits", "helical_nr_asu", POSITIVE},
    {"rlnHelicalTwistMin", "helical_twist_min", NUMBER},
    {"rlnHelicalTwistMax", "helical_twist_max", NUMBER},
    {"rlnHelicalTwistInitialStep", "helical_twist_inistep", POSITIVE},
    {"rlnHelicalRiseMin", "helical_rise_min", POSITIVE},
    {"rlnHelicalRiseMax", "helical_rise_max", POSITIVE},
    {"rlnHelicalRiseInitialStep", "helical_rise_inistep", POSITIVE},
    {0},
};

static const translation from_priors[] = {
    {"rlnSigmaPriorRotAngle", "sigma_rot", POSITIVE},
    {"rlnSigmaPriorTiltAngle", "sigma_tilt", POSITIVE},
    {"rlnSigmaPriorPsiAngle", "sigma_psi", POSITIVE},
    {0},
};

static const translation from_sampling[] = {
    {"rlnSymmetryGroup", "sym", NAME},
    {"rlnTiltAngleLimit", "limit_tilt", NUMBER},
    {"rlnSamplingPerturbFactor", "perturb", NUMBER},
    {0},
};

/* No label holds these. They matter to the first iterations, and to tell a line that only repeats
 * them from one that changes them. */
static const translation from_arguments[] = {
    {"--i", "i", NAME},
    {"--ios", "ios", NAME},
    {"--ref", "ref", NAME},
    {"--ref_angpix", "ref_angpix", NAME},
    {"--trust_ref_size", "trust_ref_size", SWITCH},
    {"--denovo_3dref", "denovo_3dref", SWITCH},
    {"--ini_high", "ini_high", NAME},
    {"--firstiter_cc", "firstiter_cc", SWITCH},
    {"--dont_check_norm", "dont_check_norm", SWITCH},
    {"--reconstruct_subtracted_bodies", "reconstruct_subtracted_bodies", SWITCH},
    {"--multibody_norm_overlap", "multibody_norm_overlap", SWITCH},
    {"--helical_offset_step", "helical_offset_step", NAME},
    {0},
};

static void translate(const firn_checkpoint_file *file, const translation *list,
                      firn_stored_options *stored)
{
    for (; list->label; list++) {
        if (!firn_table_has(file->general, list->label))
            continue;
        double value = firn_checkpoint_number(file, list->label, 0);
        const char *name =
            list->kind == NAME ? firn_table_texts(file->general, list->label)[0] : "";
        if ((list->kind == SWITCH && value != 0) || (*name && strcmp(name, "None") != 0))
            firn_stored_add(stored, list->option, name);
        else if (list->kind == NUMBER || (list->kind == POSITIVE && value > 0))
            firn_stored_add_number(stored, list->option, value);
    }
}

/* RELION does not quote the words of this line. */
static void translate_arguments(char *arguments, firn_stored_options *stored)
{
    char *rest = NULL;
    for (char *word = strtok_r(arguments, " \r", &rest); word;
         word = strtok_r(NULL, " \r", &rest)) {
        const translation *known = from_arguments;
        while (known->label && strcmp(known->label, word) != 0)
            known++;
        const char *value = known->kind == NAME ? strtok_r(NULL, " \r", &rest) : "";
        if (known->label && value)
            firn_stored_add(stored, known->option, value);
    }
}

static double step(const firn_checkpoint *checkpoint, const char *label, const char *original)
{
    double current = firn_checkpoint_number(&checkpoint->sampling, label, 0);
    return original ? firn_checkpoint_number(&checkpoint->sampling, original, current) : current;
}

/* Where the job moves its own sampling, the options are those that it began with. */
static void translate_steps(const firn_checkpoint *checkpoint, bool moves,
                            firn_stored_options *stored)
{
    double pixel = firn_checkpoint_number(&checkpoint->models[0], "rlnPixelSize", 1);
    double order = step(checkpoint, "rlnHealpixOrder", moves ? "rlnHealpixOrderOriginal" : NULL);
    double psi_step = step(checkpoint, "rlnPsiStep", moves ? "rlnPsiStepOriginal" : NULL);
    double range = step(checkpoint, "rlnOffsetRange", moves ? "rlnOffsetRangeOriginal" : NULL);
    double offset_step = step(checkpoint, "rlnOffsetStep", moves ? "rlnOffsetStepOriginal" : NULL);
    if (!checkpoint->planar)
        firn_stored_add_number(stored, "healpix_order", order);
    if (psi_step > 0 && (checkpoint->planar || fabs(psi_step - 60 / exp2(order)) > 1e-5))
        firn_stored_add_number(stored, "psi_step", psi_step);
    /* The files have angstrom, rounded; the options were pixels, with few digits. */
    firn_stored_add_number(stored, "offset_range", round(1e4 * range / pixel) / 1e4);
    firn_stored_add_number(stored, "offset_step", round(1e4 * offset_step / pixel) / 1e4);
}

void firn_checkpoint_derive_options(firn_checkpoint *checkpoint)
{
    firn_stored_options *stored = &checkpoint->record.stored;
    const firn_checkpoint_file *optimiser = &checkpoint->optimiser, *model = &checkpoint->models[0];
    translate(optimiser, from_optimiser, stored);
    translate(model, from_model, stored);
    if (firn_checkpoint_number(optimiser, "rlnDoGradientRefine", 0) != 0) {
        translate(optimiser, from_gradient, stored);
    } else {
        firn_stored_add_number(stored, "tau2_fudge",
                               firn_checkpoint_number(model, "rlnTau2FudgeFactor", 1));
        if (firn_checkpoint_number(optimiser, "rlnDoStochasticGradientDescent", 0) != 0)
            firn_stored_add(stored, "sgd", "");
    }
    translate(&checkpoint->sampling, from_sampling, stored);
    if (firn_checkpoint_number(model, "rlnOrientationalPriorMode", 0) != 0)
        translate(model, from_priors, stored);

    bool refines = firn_checkpoint_number(optimiser, "rlnDoAutoRefine", 0) != 0;
    if (!refines)
        firn_stored_add_number(stored, "iter",
                               firn_checkpoint_number(optimiser, "rlnNumberOfIterations", 0));
    if (firn_checkpoint_number(optimiser, "rlnRefsAreCtfCorrected", 1) == 0 &&
        checkpoint->iteration == 0)
        firn_stored_add(stored, "ctf_uncorrected_ref", "");
    translate_steps(checkpoint,
                    refines || firn_checkpoint_number(optimiser, "rlnDoAutoSampling", 0) != 0 ||
                        strstr(checkpoint->record.arguments, " --allow_coarser_sampling"),
                    stored);
    translate_arguments(checkpoint->record.arguments, stored);
}
