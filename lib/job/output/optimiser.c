/* The _optimiser.star file: the names of a set's other files, the settings, and the schedule. */
#include "job/output/set.h"

#include "job/checkpoint/checkpoint.h"

/* RELION writes -1 for a value that is not set. */
static double or_unset(double value)
{
    return value > 0 ? value : -1;
}

static void put_path(const firn_output_set *set, const char *label, firn_file_kind kind, int half,
                     firn_table *table)
{
    firn_table_put_text(table, label, firn_set_file_path(set, (firn_set_file){kind, half, 0}).text);
}

static void put_files(const firn_output_set *set, firn_table *table)
{
    firn_table_put_text(table, "rlnOutputRootName", set->settings->output_root);
    put_path(set, "rlnModelStarFile", FIRN_FILE_MODEL, 0, table);
    if (firn_set_half_count(set) == 2)
        put_path(set, "rlnModelStarFile2", FIRN_FILE_MODEL, 1, table);
    put_path(set, "rlnExperimentalDataStarFile", FIRN_FILE_DATA, 0, table);
    put_path(set, "rlnOrientSamplingStarFile", FIRN_FILE_SAMPLING, 0, table);
    const firn_particles_options *inputs = &set->particles->options;
    if (!set->particles->tilts)
        return;
    firn_table_put_text(table, "rlnTomoTomogramsFile", inputs->tomograms_path);
    firn_table_put_text(table, "rlnTomoTrajectoriesFile",
                        inputs->trajectories_path ? inputs->trajectories_path : "");
}

static void put_job(const firn_settings *settings, const firn_model *model, firn_table *table)
{
    /* As in RELION 5, the final file has no iteration and describes one joined set. */
    bool final = model->schedule.converged;
    firn_table_put_integer(table, "rlnCurrentIteration", final ? -1 : model->schedule.iteration);
    firn_table_put_integer(table, "rlnNumberOfIterations", firn_settings_last_iteration(settings));
    firn_table_put_integer(table, "rlnDoSplitRandomHalves", settings->split_halves && !final);
    firn_table_put_real(table, "rlnJoinHalvesUntilThisResolution",
                        or_unset(settings->join_halves_angstrom));
    firn_table_put_integer(table, "rlnAdaptiveOversampleOrder", settings->engine.oversampling);
    firn_table_put_real(table, "rlnAdaptiveOversampleFraction", settings->engine.adaptive_fraction);
    firn_table_put_integer(table, "rlnRandomSeed", model->seed);
    firn_table_put_real(table, "rlnParticleDiameter", model->shape.diameter_angstrom);
    firn_table_put_integer(table, "rlnWidthMaskEdge", settings->engine.mask_edge_px);
    firn_table_put_integer(table, "rlnDoZeroMask", settings->engine.zero_mask);
    firn_table_put_integer(table, "rlnDoSolventFlattening", settings->engine.flatten_solvent);
    firn_table_put_text(table, "rlnSolventMaskName", settings->solvent_mask_path);
    firn_table_put_integer(table, "rlnMaximumCoarseImageSize",
                           (int64_t)or_unset(settings->engine.coarse_size_px));
    firn_table_put_real(table, "rlnHighresLimitExpectation",
                        or_unset(settings->engine.highres_limit_angstrom));
    firn_table_put_integer(table, "rlnDoMapEstimation", 1);
    firn_table_put_real(table, "rlnTau2FudgeArg", settings->engine.tau2_fudge);
    firn_table_put_integer(table, "rlnMaximumSignificantPoses",
                           (int64_t)or_unset(settings->engine.max_significant));
    firn_table_put_integer(table, "rlnDoAutoRefine", settings->auto_refine);
    firn_table_put_integer(table, "rlnAutoLocalSearchesHealpixOrder",
                           settings->engine.auto_local_healpix_order);
    firn_table_put_integer(table, "rlnMaxNumberOfPooledParticles",
                           (int64_t)settings->pool_size * settings->engine.thread_count);
}

static void put_corrections(const firn_output_set *set, firn_table *table)
{
    const firn_settings *settings = set->settings;
    firn_table_put_integer(table, "rlnDoCorrectNorm", settings->engine.correct_norm);
    firn_table_put_integer(table, "rlnDoCorrectScale",
                           settings->engine.correct_scale &&
                               set->model->shape.scale_group_count > 1);
    firn_table_put_integer(table, "rlnDoCorrectCtf", set->particles->has_ctf);
    firn_table_put_integer(table, "rlnDoIgnoreCtfUntilFirstPeak", settings->ctf_intact_first_peak);
    firn_table_put_integer(table, "rlnCtfDataArePhaseFlipped",
                           settings->ctf_phase_flipped || set->particles->phase_flipped);
    firn_table_put_integer(table, "rlnDoOnlyFlipCtfPhases", settings->only_flip_phases);
    firn_table_put_integer(table, "rlnRefsAreCtfCorrected",
                           !settings->engine.ctf_uncorrected_reference ||
                               set->model->schedule.iteration > 0);
    firn_table_put_integer(table, "rlnFixSigmaNoiseEstimates", settings->engine.fix_sigma_noise);
    firn_table_put_integer(table, "rlnFixSigmaOffsetEstimates", settings->engine.fix_sigma_offset);
}

static void put_schedule(const firn_model *model, firn_table *table)
{
    const firn_schedule *schedule = &model->schedule;
    const firn_changes *changes = &schedule->changes, *smallest = &schedule->smallest_changes;
    firn_table_put_integer(table, "rlnIncrementImageSize", schedule->size_increment);
    firn_table_put_integer(table, "rlnNumberOfIterWithoutResolutionGain",
                           schedule->iterations_without_gain);
    firn_table_put_real(table, "rlnBestResolutionThusFar",
                        schedule->best_resolution_shell /
                            (model->shape.box_px * model->shape.pixel_angstrom));
    firn_table_put_integer(table, "rlnNumberOfIterWithoutChangingAssignments",
                           schedule->iterations_without_change);
    firn_table_put_real(table, "rlnOverallAccuracyRotations", schedule->accuracy_deg);
    firn_table_put_real(table, "rlnOverallAccuracyTranslationsAngst", schedule->accuracy_angstrom);
    firn_table_put_real(table, "rlnChangesOptimalOrientations", changes->orientation_deg);
    firn_table_put_real(table, "rlnChangesOptimalOffsets", changes->offset_angstrom);
    firn_table_put_real(table, "rlnChangesOptimalClasses", changes->class_share);
    firn_table_put_real(table, "rlnSmallestChangesOrientations", smallest->orientation_deg);
    firn_table_put_real(table, "rlnSmallestChangesOffsets", smallest->offset_angstrom);
    /* RELION reads this share as an integer. */
    firn_table_put_integer(table, "rlnSmallestChangesClasses", (int64_t)smallest->class_share);
    firn_table_put_integer(table, "rlnHasConverged", schedule->converged);
    firn_table_put_integer(table, "rlnHasHighFscAtResolLimit", schedule->high_fsc_at_limit);
    firn_table_put_integer(table, "rlnHasLargeSizeIncreaseIterationsAgo", 0);
}

static void put_modes(const firn_output_set *set, firn_table *table)
{
    const firn_settings *settings = set->settings;
    firn_table_put_integer(table, "rlnDoSolventFscCorrection",
                           settings->solvent_correct_fsc && !settings->auto_mask);
    firn_table_put_text(table, "rlnSolventMask2Name", settings->solvent_mask2_path);
    firn_table_put_real(table, "rlnLowresLimitExpectation",
                        or_unset(settings->engine.lowres_limit_angstrom));
    firn_table_put_integer(table, "rlnDoFastSubsetOptimisation", settings->engine.fast_subsets);
    firn_table_put_integer(table, "rlnSgdSubsetSize",
                           (int64_t)or_unset((double)set->model->schedule.subset_size));
    firn_table_put_integer(table, "rlnDoSkipAlign", settings->engine.skip_align);
    firn_table_put_integer(table, "rlnDoSkipRotate", settings->engine.skip_rotate);
    /* RELION 3.1 warns of labels that it does not know. */
    if (settings->engine.center_classes)
        firn_table_put_integer(table, "rlnDoCenterClasses", 1);
    if (settings->engine.auto_sampling)
        firn_table_put_integer(table, "rlnDoAutoSampling", 1);

    if (settings->blush) {
        firn_table_put_integer(table, "rlnDoBlush", 1);
        firn_table_put_integer(table, "rlnBlushNoSpectralTrailing", settings->blush_skips_trailing);
    }
    if (settings->engine.offset_range_x_angstrom > 0) {
        firn_table_put_real(table, "rlnOffsetRangeX", settings->engine.offset_range_x_angstrom);
        firn_table_put_real(table, "rlnOffsetRangeY", settings->engine.offset_range_y_angstrom);
        firn_table_put_real(table, "rlnOffsetRangeZ", -1);
    }

    firn_table_put_integer(table, "rlnDoExternalReconstruct", settings->external_reconstruct);
    firn_table_put_integer(table, "rlnDoStochasticGradientDescent", settings->gradient.enabled);
    firn_table_put_text(table, "rlnBodyStarFile", settings->bodies_path);
    firn_table_put_text(table, "rlnTauSpectrumName", settings->tau_path);
    firn_table_put_text(table, "rlnLocalSymmetryFile", settings->local_symmetry_path);
    firn_table_put_text(table, "rlnFourierMask", settings->fourier_mask_path);
}

static const char *given(const firn_settings *settings, const char *name)
{
    const char *text = firn_settings_in_force(settings, name);
    return text ? text : "";
}

static void put_gradient(const firn_settings *settings, const firn_model *model, firn_table *table)
{
    firn_gradient_schedule schedule = firn_settings_gradient(settings, &model->shape);
    firn_gradient_options used = schedule.options;
    firn_table_put_integer(table, "rlnDoGradientRefine", 1);
    firn_table_put_integer(table, "rlnGradEmIters", used.closing_iterations);
    firn_table_put_integer(table, "rlnGradHasConverged", 0);
    firn_table_put_real(table, "rlnGradCurrentStepsize",
                        firn_gradient_step(&schedule, model->schedule.iteration));
    firn_table_put_real(table, "rlnSgdInitialIterationsFraction", used.first_share);
    firn_table_put_real(table, "rlnSgdFinalIterationsFraction", used.last_share);
    firn_table_put_integer(table, "rlnSgdInitialSubsetSize", used.first_batch);
    firn_table_put_integer(table, "rlnSgdFinalSubsetSize", used.last_batch);
    firn_table_put_real(table, "rlnSgdMuFactor", used.memory);
    firn_table_put_real(table, "rlnSgdClassInactivityThreshold", used.inactivity_threshold);
    firn_table_put_integer(table, "rlnSgdWriteEverySubset", used.write_interval);
    firn_table_put_real(table, "rlnSgdStepsize", used.step);
    firn_table_put_text(table, "rlnSgdStepsizeScheme", given(settings, "grad_stepsize_scheme"));
    firn_table_put_text(table, "rlnTau2FudgeScheme", given(settings, "tau2_fudge_scheme"));
}

static void put_helix(const firn_helix_options *helix, bool planar, firn_table *table)
{
    firn_helix_options unused = {.central_share = 0.3,
                                 .start_count = 1,
                                 .outer_diameter_angstrom =
                                     planar ? helix->outer_diameter_angstrom : 0};
    if (!helix->enabled)
        helix = &unused;
    firn_table_put_integer(table, "rlnDoHelicalRefine", helix->enabled);
    firn_table_put_integer(table, "rlnIgnoreHelicalSymmetry", helix->ignore_symmetry);
    firn_table_put_real(table, "rlnHelicalTwistInitial", helix->initial.twist_deg);
    firn_table_put_real(table, "rlnHelicalRiseInitial", helix->initial.rise_angstrom);
    firn_table_put_real(table, "rlnHelicalCentralProportion", helix->central_share);
    firn_table_put_integer(table, "rlnNrHelicalNStart", helix->start_count);
    firn_table_put_real(table, "rlnHelicalMaskTubeInnerDiameter",
                        or_unset(helix->inner_diameter_angstrom));
    firn_table_put_real(table, "rlnHelicalMaskTubeOuterDiameter",
                        or_unset(helix->outer_diameter_angstrom));
    firn_table_put_integer(table, "rlnHelicalSymmetryLocalRefinement", helix->search);
    firn_table_put_real(table, "rlnHelicalSigmaDistance", or_unset(helix->sigma_distance));
    firn_table_put_integer(table, "rlnHelicalKeepTiltPriorFixed", helix->keep_tilt_prior);
}

static void put_heading(const firn_settings *settings, firn_text *text)
{
    firn_text_printf(text, "# RELION optimiser; version firn-%s\n#", FIRN_VERSION);
    for (int i = 1; i < settings->argument_count; i++) {
        firn_text_append(text, " ", 1);
        firn_text_append_shell_word(text, settings->arguments[i]);
    }
    firn_text_append(text, "\n", 1);
    firn_record_put_format(text);
    firn_text_printf(text, "\n# version 30001\n\ndata_optimiser_general\n\n");
}

static firn_status put_block(const firn_output_set *set, firn_text *text, firn_error *err)
{
    firn_table *table = NULL;
    FIRN_TRY(firn_table_create_pairs("optimiser_general", &table, err));
    put_files(set, table);
    put_job(set->settings, set->model, table);
    put_corrections(set, table);
    put_schedule(set->model, table);
    put_modes(set, table);
    if (set->settings->gradient.enabled)
        put_gradient(set->settings, set->model, table);
    put_helix(&set->settings->helix, firn_shape_is_2d(&set->model->shape), table);
    firn_status status = firn_table_check(table, err);
    if (status == FIRN_OK)
        status = firn_table_format(table, text, err);
    firn_table_free(table);
    return status;
}

/* The unfiltered maps are the result of a finished job, and otherwise only a by-product. */
static bool is_needed(const firn_output_set *set, firn_file_kind kind)
{
    return kind != FIRN_FILE_ANGLES && kind != FIRN_FILE_UNMASKED_AVERAGES &&
           kind != FIRN_FILE_OPTIMISATION_SET &&
           (kind != FIRN_FILE_UNFILTERED_MAP || set->model->schedule.converged);
}

firn_status firn_set_write_optimiser(const firn_output_set *set, const firn_set_member *members,
                                     int count, firn_error *err)
{
    firn_set_path path = firn_set_file_path(set, (firn_set_file){.kind = FIRN_FILE_OPTIMISER});
    firn_text text = {0};
    put_heading(set->settings, &text);
    firn_status status = put_block(set, &text, err);
    firn_record_put_job(set->settings, set->model, firn_settings_normalise_images(set->settings),
                        &text);
    firn_record_put_inputs(set->inputs, &text);
    for (int i = 0; i < count; i++)
        if (is_needed(set, members[i].file.kind))
            firn_record_put_file(firn_set_file_path(set, members[i].file).text, members[i].digest,
                                 &text);
    firn_record_put_end(&text);
    if (status == FIRN_OK)
        status = firn_text_check(&text, err);
    if (status == FIRN_OK)
        status = firn_file_write(path.text, text.bytes, text.length, err);
    else
        firn_error_context(err, "writing '%s'", path.text);
    firn_text_free(&text);
    return status;
}
