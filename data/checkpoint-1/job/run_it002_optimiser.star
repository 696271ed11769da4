# RELION optimiser; version firn-0.1.0
# --o job/run --i particles.star --ref class1.mrc --ini_high 20 --incr_size 3 --ctf --norm --scale --zero_mask --flatten_solvent --healpix_order 1 --offset_range 2 --offset_step 2 --random_seed 1 --dont_check_norm --dont_combine_weights_via_disc --particle_diameter 67.2 --sym d2 --maxsig 20 --auto_refine --split_random_halves --low_resol_join_halves 40 --auto_ignore_angles --auto_iter_max 1 --auto_iter_max 3 --pipeline_control job/
# firn format 1

# version 30001

data_optimiser_general

_rlnOutputRootName                                       job/run
_rlnModelStarFile                                     job/run_it002_half1_model.star
_rlnModelStarFile2                                    job/run_it002_half2_model.star
_rlnExperimentalDataStarFile                          job/run_it002_data.star
_rlnOrientSamplingStarFile                            job/run_it002_sampling.star
_rlnCurrentIteration                                             2
_rlnNumberOfIterations                                           3
_rlnDoSplitRandomHalves                                          1
_rlnJoinHalvesUntilThisResolution                        40.000000
_rlnAdaptiveOversampleOrder                                      1
_rlnAdaptiveOversampleFraction                            0.999000
_rlnRandomSeed                                                   1
_rlnParticleDiameter                                     67.200000
_rlnWidthMaskEdge                                                5
_rlnDoZeroMask                                                   1
_rlnDoSolventFlattening                                          1
_rlnSolventMaskName                                         None
_rlnMaximumCoarseImageSize                                      -1
_rlnHighresLimitExpectation                               -1.00000
_rlnDoMapEstimation                                              1
_rlnTau2FudgeArg                                          1.000000
_rlnMaximumSignificantPoses                                     20
_rlnDoAutoRefine                                                 1
_rlnAutoLocalSearchesHealpixOrder                                4
_rlnMaxNumberOfPooledParticles                                   1
_rlnDoCorrectNorm                                                1
_rlnDoCorrectScale                                               1
_rlnDoCorrectCtf                                                 1
_rlnDoIgnoreCtfUntilFirstPeak                                    0
_rlnCtfDataArePhaseFlipped                                       0
_rlnDoOnlyFlipCtfPhases                                          0
_rlnRefsAreCtfCorrected                                          1
_rlnFixSigmaNoiseEstimates                                       0
_rlnFixSigmaOffsetEstimates                                      0
_rlnIncrementImageSize                                           6
_rlnNumberOfIterWithoutResolutionGain                            2
_rlnBestResolutionThusFar                                 0.052083
_rlnNumberOfIterWithoutChangingAssignments                       0
_rlnOverallAccuracyRotations                             28.433333
_rlnOverallAccuracyTranslationsAngst                      6.450000
_rlnChangesOptimalOrientations                           37.830045
_rlnChangesOptimalOffsets                                 4.906555
_rlnChangesOptimalClasses                                 0.000000
_rlnSmallestChangesOrientations                          37.830045
_rlnSmallestChangesOffsets                                3.911226
_rlnSmallestChangesClasses                                       0
_rlnHasConverged                                                 0
_rlnHasHighFscAtResolLimit                                       0
_rlnHasLargeSizeIncreaseIterationsAgo                            0
_rlnDoSolventFscCorrection                                       0
_rlnSolventMask2Name                                        None
_rlnLowresLimitExpectation                                -1.00000
_rlnDoFastSubsetOptimisation                                     0
_rlnSgdSubsetSize                                               -1
_rlnDoSkipAlign                                                  0
_rlnDoSkipRotate                                                 0
_rlnDoExternalReconstruct                                        0
_rlnDoStochasticGradientDescent                                  0
_rlnBodyStarFile                                            None
_rlnTauSpectrumName                                         None
_rlnLocalSymmetryFile                                       None
_rlnFourierMask                                             None
_rlnDoHelicalRefine                                              0
_rlnIgnoreHelicalSymmetry                                        0
_rlnHelicalTwistInitial                                   0.000000
_rlnHelicalRiseInitial                                    0.000000
_rlnHelicalCentralProportion                              0.300000
_rlnNrHelicalNStart                                              1
_rlnHelicalMaskTubeInnerDiameter                          -1.00000
_rlnHelicalMaskTubeOuterDiameter                          -1.00000
_rlnHelicalSymmetryLocalRefinement                               0
_rlnHelicalSigmaDistance                                  -1.00000
_rlnHelicalKeepTiltPriorFixed                                    0
 

# firn line 8281ce9b
# firn option i particles.star
# firn option ref class1.mrc
# firn option K 1
# firn option iter 50
# firn option tau2_fudge 1
# firn option ini_high 20
# firn option sym d2
# firn option particle_diameter 67.2
# firn option maskedge 5
# firn option zero_mask
# firn option flatten_solvent
# firn option solvent_mask2 None
# firn option lowpass_mask None
# firn option lowpass 0
# firn option pad 2
# firn option nr_parts_sigma2noise 1000
# firn option random_seed 1
# firn option ctf
# firn option norm
# firn option scale
# firn option dont_check_norm
# firn option healpix_order 1
# firn option offset_range 2
# firn option offset_step 2
# firn option oversampling 1
# firn option adaptive_fraction 0.999
# firn option maxsig 20
# firn option perturb 0.5
# firn option relax_sym
# firn option limit_tilt -91
# firn option offset 10
# firn option strict_lowres_exp -1
# firn option incr_size 3
# firn option auto_refine
# firn option split_random_halves
# firn option low_resol_join_halves 40
# firn option auto_local_healpix_order 4
# firn option auto_ignore_angles
# firn option auto_iter_max 3
# firn option helical_outer_diameter -1
# firn option helical_inner_diameter -1
# firn option helical_twist_initial 0
# firn option helical_rise_initial 0
# firn option helical_nr_asu 1
# firn option helical_z_percentage 0.3
# firn option helical_twist_min 0
# firn option helical_twist_max 0
# firn option helical_twist_inistep 0
# firn option helical_rise_min 0
# firn option helical_rise_max 0
# firn option helical_rise_inistep 0
# firn option helical_offset_step -1
# firn option helical_sigma_distance -1
# firn option helical_nstart 1
# firn option helical_exclude_resols
# firn state iteration 2
# firn state fine_enough 1
# firn state accuracy_angles 28.433333333333337
# firn state accuracy_offsets 6.4499999999999993
# firn state changes_offsets 4.9065545003032289
# firn state smallest_changes_angles 37.830045334865098
# firn state smallest_changes_offsets 3.9112263619526626
# firn state smallest_changes_classes 0
# firn state perturbation -0.38405340834287927
# firn state offset_range 12
# firn state offset_step 12
# firn state original_offset_range 12
# firn state original_offset_step 12
# firn state sigma_rot 0
# firn state sigma_tilt 0
# firn state sigma_psi 0
# firn state axial_step 0
# firn state axial_reach 0
# firn file 7670 2792f9a4 run_it002_data.star
# firn file 17408 732022b0 run_it002_half1_class001.mrc
# firn file 17408 f9af6541 run_it002_half2_class001.mrc
# firn file 4672 a0c72718 run_it002_half1_model.star
# firn file 4672 ec62901d run_it002_half2_model.star
# firn file 1263 41ca4e19 run_it002_sampling.star
# firn end 0a841178
