#include "star/labels.h"

#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#define INTEGER(name, description)                                                                 \
    {                                                                                              \
        name, FIRN_STAR_INTEGER, description, false                                                \
    }
#define INTEGER_OR_NAN(name, description)                                                          \
    {                                                                                              \
        name, FIRN_STAR_INTEGER, description, true                                                 \
    }
#define REAL(name, description)                                                                    \
    {                                                                                              \
        name, FIRN_STAR_REAL, description, false                                                   \
    }
#define REAL_OR_NAN(name, description)                                                             \
    {                                                                                              \
        name, FIRN_STAR_REAL, description, true                                                    \
    }
#define TEXT(name, description)                                                                    \
    {                                                                                              \
        name, FIRN_STAR_TEXT, description, false                                                   \
    }

static const firn_label labels[] = {
    /* Optics groups */
    INTEGER("rlnOpticsGroup", "Number of an optics group"),
    TEXT("rlnOpticsGroupName", "Name of an optics group"),
    REAL("rlnImagePixelSize", "Pixel size of the images (angstrom)"),
    INTEGER("rlnImageSize", "Box of the images (pixels)"),
    INTEGER("rlnImageDimensionality", "2 for images, 3 for volumes"),
    REAL("rlnVoltage", "Accelerating voltage (kV)"),
    REAL("rlnSphericalAberration", "Cs (mm)"),
    REAL("rlnAmplitudeContrast", "Fraction of amplitude contrast"),
    REAL("rlnMicrographOriginalPixelSize", "Pixel size of the raw movies (angstrom)"),
    REAL("rlnMicrographPixelSize", "Pixel size of the micrographs (angstrom)"),
    TEXT("rlnMtfFileName", "STAR file with the detector's transfer function"),
    REAL("rlnBeamTiltX", "Beam tilt along x (mrad)"),
    REAL("rlnBeamTiltY", "Beam tilt along y (mrad)"),
    TEXT("rlnOddZernike", "Antisymmetric aberrations, as a vector"),
    TEXT("rlnEvenZernike", "Symmetric aberrations, as a vector"),
    REAL("rlnMagMat00", "Magnification matrix, row 0, column 0"),
    REAL("rlnMagMat01", "Magnification matrix, row 0, column 1"),
    REAL("rlnMagMat10", "Magnification matrix, row 1, column 0"),
    REAL("rlnMagMat11", "Magnification matrix, row 1, column 1"),
    INTEGER("rlnCtfDataAreCtfPremultiplied", "Images were multiplied by their CTF"),
    INTEGER("rlnCtfDataAreCtfCorrected", "Images need no CTF correction"),
    INTEGER("rlnCtfDataArePhaseFlipped", "Images were multiplied by the sign of their CTF"),
    REAL("rlnMagnification", "With the detector's pixel, the old form of the pixel size"),
    REAL("rlnDetectorPixelSize", "Physical pixel of the detector (micrometre)"),
    INTEGER("rlnTomoSubTomosAre2DStacks", "Particles are tilt series"),
    REAL("rlnResolutionInversePixel", "Spatial frequency (1/pixel)"),
    REAL("rlnMtfValue", "Modulation transfer of the detector"),

    /* Particles */
    TEXT("rlnImageName", "Image number and stack, as 000001@stack.mrcs"),
    TEXT("rlnImageOriginalName", "The image before subtraction or re-extraction"),
    TEXT("rlnReconstructImageName", "Another image to reconstruct from"),
    INTEGER_OR_NAN("rlnImageId", "Serial number of an image"),
    TEXT("rlnMicrographName", "Micrograph that the particle was picked from"),
    REAL_OR_NAN("rlnCoordinateX", "Position in the micrograph along x (pixels)"),
    REAL_OR_NAN("rlnCoordinateY", "Position in the micrograph along y (pixels)"),
    REAL_OR_NAN("rlnCoordinateZ", "Position in the tomogram along z (pixels)"),
    REAL_OR_NAN("rlnAutopickFigureOfMerit", "Score of the particle picker"),
    REAL_OR_NAN("rlnDefocusU", "Defocus along the first axis (angstrom)"),
    REAL_OR_NAN("rlnDefocusV", "Defocus along the second axis (angstrom)"),
    REAL_OR_NAN("rlnDefocusAngle", "Angle from x to the first defocus axis (degrees)"),
    REAL_OR_NAN("rlnPhaseShift", "Shift by a phase plate (degrees)"),
    REAL_OR_NAN("rlnCtfBfactor", "Envelope of the CTF (square angstrom)"),
    REAL_OR_NAN("rlnCtfScalefactor", "Factor on the CTF"),
    REAL_OR_NAN("rlnCtfAstigmatism", "Difference of the two defoci (angstrom)"),
    REAL_OR_NAN("rlnCtfMaxResolution", "Finest detail that the CTF fit explains (angstrom)"),
    REAL_OR_NAN("rlnCtfFigureOfMerit", "Score of the CTF fit"),
    REAL_OR_NAN("rlnCtfIceRingDensity", "Power at the frequency of crystalline ice"),
    REAL_OR_NAN("rlnCtfValidationScore", "Score of a check on the CTF fit"),
    REAL_OR_NAN("rlnParticleSelectZScore", "How unusual a particle is"),
    REAL_OR_NAN("rlnParticleFigureOfMerit", "Agreement of a particle with its projection"),
    INTEGER("rlnBeamTiltClass", "Set of particles with one beam tilt (old layout)"),
    INTEGER_OR_NAN("rlnNrOfFrames", "Movie frames in the image"),
    REAL("rlnAngleRot", "First Euler angle (degrees)"),
    REAL("rlnAngleTilt", "Second Euler angle (degrees)"),
    REAL("rlnAnglePsi", "Third, in-plane Euler angle (degrees)"),
    REAL_OR_NAN("rlnAngleRotPrior", "Expected first Euler angle (degrees)"),
    REAL_OR_NAN("rlnAngleTiltPrior", "Expected second Euler angle (degrees)"),
    REAL_OR_NAN("rlnAnglePsiPrior", "Expected third Euler angle (degrees)"),
    REAL("rlnOriginXAngst", "Shift along x (angstrom)"),
    REAL("rlnOriginYAngst", "Shift along y (angstrom)"),
    REAL_OR_NAN("rlnOriginZAngst", "Shift along z (angstrom)"),
    REAL_OR_NAN("rlnOriginXPriorAngst", "Expected shift along x (angstrom)"),
    REAL_OR_NAN("rlnOriginYPriorAngst", "Expected shift along y (angstrom)"),
    REAL_OR_NAN("rlnOriginZPriorAngst", "Expected shift along z (angstrom)"),
    REAL("rlnOriginX", "Shift along x (pixels; old layout)"),
    REAL("rlnOriginY", "Shift along y (pixels; old layout)"),
    REAL_OR_NAN("rlnOriginZ", "Shift along z (pixels; old layout)"),
    REAL_OR_NAN("rlnOriginXPrior", "Expected shift along x (pixels; old layout)"),
    REAL_OR_NAN("rlnOriginYPrior", "Expected shift along y (pixels; old layout)"),
    REAL_OR_NAN("rlnOriginZPrior", "Expected shift along z (pixels; old layout)"),
    INTEGER_OR_NAN("rlnClassNumber", "Most probable class, from 1"),
    INTEGER_OR_NAN("rlnRandomSubset", "Half set, 1 or 2"),
    TEXT("rlnGroupName", "Name of a scale group"),
    INTEGER_OR_NAN("rlnGroupNumber", "Number of a scale group, from 1"),
    REAL_OR_NAN("rlnNormCorrection", "Brightness of the image relative to the others"),
    REAL_OR_NAN("rlnLogLikeliContribution", "The particle's share of the log-likelihood"),
    REAL_OR_NAN("rlnMaxValueProbDistribution", "Probability of the best pose"),
    INTEGER_OR_NAN("rlnNrOfSignificantSamples", "Coarse poses that were refined further"),

    /* Helical segments */
    INTEGER_OR_NAN("rlnHelicalTubeID", "Filament, counted within its micrograph"),
    REAL_OR_NAN("rlnHelicalTrackLengthAngst", "Position along the filament (angstrom)"),
    REAL_OR_NAN("rlnHelicalTrackLength", "Position along the filament (pixels; old layout)"),
    REAL_OR_NAN("rlnAnglePsiFlipRatio", "Probability that the polarity is opposite to the prior"),
    REAL_OR_NAN("rlnAngleRotFlipRatio",
                "Probability that the first angle is opposite to the prior"),
    INTEGER_OR_NAN("rlnAnglePsiFlip", "The polarity is opposite to the prior"),
    REAL_OR_NAN("rlnHelicalTubePitch", "Crossover distance of a filament (angstrom)"),

    /* Micrographs and their coordinates */
    TEXT("rlnMicrographCoordinates", "File of a micrograph's picks"),
    TEXT("rlnMicrographNameNoDW", "The micrograph without dose weighting"),
    TEXT("rlnMicrographMetadata", "File of a micrograph's motion"),
    TEXT("rlnCtfImage", "Picture of the CTF fit"),
    TEXT("rlnCtfPowerSpectrum", "Power spectrum of the micrograph"),
    REAL_OR_NAN("rlnAccumMotionTotal", "Motion over all frames (angstrom)"),
    REAL_OR_NAN("rlnAccumMotionEarly", "Motion over the first frames (angstrom)"),
    REAL_OR_NAN("rlnAccumMotionLate", "Motion over the other frames (angstrom)"),

    /* Measurements of images */
    REAL_OR_NAN("rlnAverageValue", "Mean of the pixels"),
    REAL_OR_NAN("rlnStandardDeviationValue", "Their standard deviation"),
    REAL_OR_NAN("rlnMinimumValue", "The lowest of them"),
    REAL_OR_NAN("rlnMaximumValue", "The highest of them"),
    REAL_OR_NAN("rlnReferenceSpectralPower", "Mean power in a shell"),
    REAL_OR_NAN("rlnFourierShellCorrelation", "Correlation of two maps in a shell"),

    /* The model */
    INTEGER("rlnReferenceDimensionality", "2 for class averages, 3 for maps"),
    INTEGER("rlnDataDimensionality", "2 for images, 3 for volumes"),
    INTEGER("rlnOriginalImageSize", "Box of the references (pixels)"),
    INTEGER("rlnCurrentImageSize", "Box that holds the frequencies in use (pixels)"),
    REAL_OR_NAN("rlnCurrentResolution", "Resolution reached (angstrom)"),
    REAL("rlnPaddingFactor", "Oversampling of Fourier space"),
    INTEGER("rlnFourierSpaceInterpolator", "0 for nearest neighbour, 1 for linear"),
    INTEGER("rlnMinRadiusNnInterpolation", "Shell below which interpolation is always linear"),
    REAL("rlnPixelSize", "Pixel size of the references (angstrom)"),
    INTEGER("rlnNrClasses", "Number of classes"),
    INTEGER("rlnNrBodies", "Number of rigid bodies"),
    INTEGER("rlnNrGroups", "Number of scale groups"),
    INTEGER("rlnNrOpticsGroups", "Number of optics groups"),
    REAL("rlnTau2FudgeFactor", "Factor on the signal prior"),
    REAL("rlnNormCorrectionAverage", "Mean brightness of the images"),
    REAL("rlnSigmaOffsetsAngst", "Width of the shift prior (angstrom)"),
    REAL("rlnSigmaOffsets", "Width of the shift prior (pixels; old layout)"),
    INTEGER("rlnOrientationalPriorMode", "0 for global searches, 1 for local ones"),
    REAL("rlnSigmaPriorRotAngle", "Width of the prior on the first angle (degrees)"),
    REAL("rlnSigmaPriorTiltAngle", "Width of the prior on the second angle (degrees)"),
    REAL("rlnSigmaPriorPsiAngle", "Width of the prior on the third angle (degrees)"),
    REAL("rlnLogLikelihood", "Sum over all particles"),
    REAL("rlnAveragePmax", "Mean probability of the best pose"),
    INTEGER("rlnIsHelix", "References have helical symmetry"),
    INTEGER("rlnNrHelicalAsymUnits", "New asymmetric units in each segment"),
    REAL("rlnHelicalTwist", "Turn between subunits (degrees)"),
    REAL("rlnHelicalTwistMin", "Smallest twist searched (degrees)"),
    REAL("rlnHelicalTwistMax", "Largest twist searched (degrees)"),
    REAL("rlnHelicalTwistInitialStep", "First step of the twist search (degrees)"),
    REAL("rlnHelicalRise", "Distance between subunits (angstrom)"),
    REAL("rlnHelicalRiseMin", "Smallest rise searched (angstrom)"),
    REAL("rlnHelicalRiseMax", "Largest rise searched (angstrom)"),
    REAL("rlnHelicalRiseInitialStep", "First step of the rise search (angstrom)"),
    TEXT("rlnReferenceImage", "File of a class's reference"),
    TEXT("rlnGradMoment1", "File of a class's first gradient moment"),
    TEXT("rlnGradMoment2", "File of a class's second gradient moment"),
    REAL("rlnClassDistribution", "Fraction of the particles in a class"),
    INTEGER("firnIsJunk", "Whether a class, or a simulated image, is junk"),
    REAL("firnClassProbability", "A particle's probability for its class"),
    INTEGER("firnIsAligned", "Whether an automatic classification has aligned to one map"),
    INTEGER("firnStateGroup", "Number of a group in the tree of splits"),
    INTEGER("firnParentGroup", "The group that it was split from, or 0"),
    INTEGER("firnJoinedGroup", "The group that it was merged into, or 0"),
    INTEGER("firnFirstIteration", "The iteration that made the group"),
    REAL("firnParticleCount", "Particles in the group"),
    REAL("firnSplitCorrelation", "Correlation between how the group's two halves vary"),
    REAL("firnChanceCorrelation", "The highest such correlation that noise gives"),
    REAL("firnSplitSeparation", "Distance between the group's parts (deviations of the noise)"),
    INTEGER("firnFailedSplits", "Splits of the group whose parts were too alike"),
    REAL("firnSettledCount", "Particles when the group was found not to split, or 0"),
    REAL("rlnClassPriorOffsetX", "Mean shift of a 2D class along x (pixels)"),
    REAL("rlnClassPriorOffsetY", "Mean shift of a 2D class along y (pixels)"),
    REAL("rlnAccuracyRotations", "Expected angular error in a class (degrees)"),
    REAL("rlnAccuracyTranslationsAngst", "Expected shift error in a class (angstrom)"),
    REAL("rlnAccuracyTranslations", "The same in pixels (old layout)"),
    REAL_OR_NAN("rlnEstimatedResolution", "Resolution of a class (angstrom)"),
    REAL_OR_NAN("rlnOverallFourierCompleteness", "Sampled fraction of Fourier space"),
    INTEGER("rlnSpectralIndex", "Fourier shell"),
    REAL("rlnResolution", "Spatial frequency (1/angstrom)"),
    REAL("rlnAngstromResolution", "Its reciprocal (angstrom)"),
    REAL("rlnSsnrMap", "Signal-to-noise ratio of a reference"),
    REAL("rlnGoldStandardFsc", "Correlation between the half maps"),
    REAL_OR_NAN("rlnFourierCompleteness", "Sampled fraction of a shell"),
    REAL("rlnReferenceSigma2", "Noise power of a reference"),
    REAL("rlnReferenceTau2", "Signal power of a reference"),
    REAL_OR_NAN("rlnSpectralOrientabilityContribution", "A shell's share in alignment"),
    INTEGER("rlnGroupNrParticles", "Particles in a scale group"),
    REAL("rlnGroupScaleCorrection", "Signal strength of a scale group"),
    REAL("rlnSigma2Noise", "Noise power of the images"),
    REAL("rlnOrientationDistribution", "Fraction of the particles seen from a direction"),

    /* Sampling */
    INTEGER("rlnIs3DSampling", "Directions are searched"),
    INTEGER("rlnIs3DTranslationalSampling", "Shifts along z are searched"),
    INTEGER("rlnHealpixOrder", "Order of the coarse grid of directions"),
    INTEGER("rlnHealpixOrderOriginal", "That order at the start of the job"),
    TEXT("rlnSymmetryGroup", "Point group"),
    REAL("rlnTiltAngleLimit", "Restriction of the tilt angle (degrees)"),
    REAL("rlnPsiStep", "Coarse in-plane step (degrees)"),
    REAL("rlnPsiStepOriginal", "That step at the start of the job"),
    REAL("rlnOffsetRange", "Radius of the shift search (angstrom)"),
    REAL("rlnOffsetRangeOriginal", "That radius at the start of the job"),
    REAL("rlnOffsetStep", "Coarse shift step (angstrom)"),
    REAL("rlnOffsetStepOriginal", "That step at the start of the job"),
    REAL("rlnHelicalOffsetStep", "Coarse shift step along a filament (angstrom)"),
    REAL("rlnSamplingPerturbInstance", "Present displacement of the grids, in steps"),
    REAL("rlnSamplingPerturbFactor", "Largest displacement of the grids, in steps"),

    /* The optimiser's settings */
    TEXT("rlnOutputRootName", "Prefix of the output files"),
    TEXT("rlnModelStarFile", "The model, or that of the first half"),
    TEXT("rlnModelStarFile2", "The model of the second half"),
    TEXT("rlnExperimentalDataStarFile", "The particles"),
    TEXT("rlnOrientSamplingStarFile", "The sampling"),
    INTEGER("rlnNumberOfIterations", "Last iteration to run"),
    INTEGER("rlnDoSplitRandomHalves", "Two half sets are refined apart"),
    REAL("rlnJoinHalvesUntilThisResolution", "The halves share coarser detail (angstrom)"),
    INTEGER("rlnAdaptiveOversampleOrder", "Halvings of the steps in the second pass"),
    REAL("rlnAdaptiveOversampleFraction", "Probability carried into the second pass"),
    INTEGER("rlnMaximumSignificantPoses", "Cap on the poses carried into it"),
    INTEGER("rlnRandomSeed", "Seed of all random draws"),
    REAL("rlnParticleDiameter", "Diameter of the mask (angstrom)"),
    INTEGER("rlnWidthMaskEdge", "Soft edge of the mask (pixels)"),
    INTEGER("rlnDoZeroMask", "Images are flat, not noise, outside the mask"),
    INTEGER("rlnDoSolventFlattening", "References are masked"),
    INTEGER("rlnDoSolventFscCorrection", "The FSC is corrected for the mask"),
    TEXT("rlnSolventMaskName", "Mask on the references"),
    TEXT("rlnSolventMask2Name", "Second solvent region"),
    TEXT("rlnBodyStarFile", "Definition of rigid bodies"),
    TEXT("rlnTauSpectrumName", "Fixed signal spectrum"),
    TEXT("rlnLocalSymmetryFile", "Masks and operators of local symmetry"),
    TEXT("rlnFourierMask", "Mask on the frequencies used in alignment"),
    INTEGER("rlnMaximumCoarseImageSize", "Largest box of the first pass (pixels)"),
    REAL("rlnHighresLimitExpectation", "Finest detail used in alignment (angstrom)"),
    REAL("rlnLowresLimitExpectation", "Coarsest detail used in alignment (angstrom)"),
    INTEGER("rlnIncrementImageSize", "Shells used beyond the resolution"),
    INTEGER("rlnDoMapEstimation", "References are regularised by the signal prior"),
    INTEGER("rlnDoAutoRefine", "Sampling and stopping are automatic"),
    INTEGER("rlnDoAutoSampling", "Sampling is automatic"),
    INTEGER("rlnAutoLocalSearchesHealpixOrder", "Order from which searches are local"),
    INTEGER("rlnDoFastSubsetOptimisation", "Early iterations see subsets"),
    INTEGER("rlnDoExternalReconstruct", "Another program reconstructs"),
    INTEGER("rlnDoBlush", "A neural network regularises"),
    INTEGER("rlnBlushNoSpectralTrailing", "Its output is not limited by the FSC"),
    INTEGER("rlnDoCenterClasses", "References are moved to their centre of mass"),
    INTEGER("rlnDoSkipAlign", "Poses are kept"),
    INTEGER("rlnDoSkipRotate", "Orientations are kept"),
    INTEGER("rlnDoCorrectNorm", "Each image's brightness is fitted"),
    INTEGER("rlnDoCorrectScale", "Each group's signal strength is fitted"),
    INTEGER("rlnDoCorrectCtf", "The CTF is modelled"),
    INTEGER("rlnDoIgnoreCtfUntilFirstPeak", "The CTF counts as 1 below its first maximum"),
    INTEGER("rlnDoOnlyFlipCtfPhases", "Only the sign of the CTF is used"),
    INTEGER("rlnRefsAreCtfCorrected", "References are free of the CTF"),
    INTEGER("rlnFixSigmaNoiseEstimates", "Noise spectra are kept"),
    INTEGER("rlnFixSigmaOffsetEstimates", "The shift prior is kept"),
    INTEGER("rlnMaxNumberOfPooledParticles", "Particles read together"),
    TEXT("rlnExtReconsDataReal", "Real parts of the sums, for an external reconstruction"),
    TEXT("rlnExtReconsDataImag", "Their imaginary parts"),
    TEXT("rlnExtReconsWeight", "Their weights"),
    TEXT("rlnExtReconsResult", "The map that the external program is to write"),
    TEXT("rlnExtReconsResultStarfile", "The spectra that it may write"),
    REAL("rlnOffsetRangeX", "Shift search along x (angstrom)"),
    REAL("rlnOffsetRangeY", "Shift search along y (angstrom)"),
    REAL("rlnOffsetRangeZ", "Shift search along z (angstrom)"),
    INTEGER("rlnDoHelicalRefine", "Particles are helical segments"),
    INTEGER("rlnIgnoreHelicalSymmetry", "Helical symmetry is not imposed"),
    REAL("rlnHelicalTwistInitial", "Starting twist (degrees)"),
    REAL("rlnHelicalRiseInitial", "Starting rise (angstrom)"),
    REAL("rlnHelicalCentralProportion", "Part of the box that defines the symmetry"),
    INTEGER("rlnNrHelicalNStart", "Strands of the helix"),
    REAL("rlnHelicalMaskTubeInnerDiameter", "Inner diameter of the tube mask (angstrom)"),
    REAL("rlnHelicalMaskTubeOuterDiameter", "Outer diameter of the tube mask (angstrom)"),
    INTEGER("rlnHelicalSymmetryLocalRefinement", "Twist and rise are searched"),
    REAL("rlnHelicalSigmaDistance", "Range over which neighbours set priors (angstrom)"),
    INTEGER("rlnHelicalKeepTiltPriorFixed", "Tilt priors are kept"),

    /* The optimiser's state */
    INTEGER("rlnCurrentIteration", "Last finished iteration"),
    REAL("rlnBestResolutionThusFar", "Highest frequency reached (1/angstrom)"),
    INTEGER("rlnNumberOfIterWithoutResolutionGain", "Iterations since it rose"),
    INTEGER("rlnNumberOfIterWithoutChangingAssignments", "Iterations since poses settled"),
    REAL("rlnOverallAccuracyRotations", "Expected angular error (degrees)"),
    REAL("rlnOverallAccuracyTranslationsAngst", "Expected shift error (angstrom)"),
    REAL("rlnOverallAccuracyTranslations", "The same in pixels (old layout)"),
    REAL("rlnChangesOptimalOrientations", "Latest change of orientations (degrees)"),
    REAL("rlnChangesOptimalOffsets", "Latest change of shifts (angstrom)"),
    REAL("rlnChangesOptimalClasses", "Fraction of the particles that changed class"),
    REAL("rlnSmallestChangesOrientations", "Smallest change of orientations so far"),
    REAL("rlnSmallestChangesOffsets", "Smallest change of shifts so far"),
    INTEGER("rlnSmallestChangesClasses", "Smallest change of classes so far"),
    INTEGER("rlnHasConverged", "Only the last iteration remains"),
    INTEGER("rlnHasHighFscAtResolLimit", "The FSC is still high at the last shell in use"),
    INTEGER("rlnHasLargeSizeIncreaseIterationsAgo",
            "Iterations since the box grew by a large step"),

    /* Gradient optimisation */
    INTEGER("rlnDoGradientRefine", "References follow gradients"),
    INTEGER("rlnDoStochasticGradientDescent", "References follow gradients (old form)"),
    INTEGER("rlnDoStochasticEM", "Expectation-maximisation runs on subsets"),
    INTEGER("rlnGradEmIters", "Closing iterations on all particles"),
    INTEGER("rlnGradHasConverged", "The gradient stage is over"),
    REAL("rlnGradCurrentStepsize", "Present step size"),
    INTEGER("rlnGradSubsetOrder", "Doublings of the subset so far"),
    INTEGER("rlnGradSuspendFinerSamplingIter", "Iterations until sampling may become finer"),
    INTEGER("rlnGradSuspendLocalSamplingIter", "Iterations until searches may become local"),
    INTEGER("rlnSgdInitialIterations", "Length of the first phase"),
    INTEGER("rlnSgdInBetweenIterations", "Length of the middle phase"),
    INTEGER("rlnSgdFinalIterations", "Length of the last phase"),
    REAL("rlnSgdInitialIterationsFraction", "Share of the first phase"),
    REAL("rlnSgdFinalIterationsFraction", "Share of the last phase"),
    REAL("rlnSgdInitialResolution", "Limit in the first phase (angstrom)"),
    REAL("rlnSgdFinalResolution", "Limit in the last phase (angstrom)"),
    REAL("rlnSgdMinimumResolution", "Resolution that the signal prior always allows (angstrom)"),
    INTEGER("rlnSgdInitialSubsetSize", "Particles a step in the first phase"),
    INTEGER("rlnSgdFinalSubsetSize", "Particles a step in the last phase"),
    INTEGER("rlnSgdSubsetSize", "Particles a step at present"),
    REAL("rlnSgdMuFactor", "Momentum"),
    REAL("rlnSgdSigma2FudgeInitial", "Starting factor on the noise"),
    INTEGER("rlnSgdSigma2FudgeHalflife", "Particles after which its excess halves"),
    INTEGER("rlnSgdSkipAnneal", "Classes are not blended in the middle phase"),
    REAL("rlnSgdClassInactivityThreshold", "Activity below which a class is dropped"),
    INTEGER("rlnSgdWriteEverySubset", "Steps between sets of output files"),
    REAL("rlnSgdStepsize", "Step size"),
    TEXT("rlnSgdStepsizeScheme", "Schedule of the step size"),
    TEXT("rlnTau2FudgeScheme", "Schedule of the factor on the signal prior"),
    REAL("rlnTau2FudgeArg", "That factor as the user gave it"),

    /* Post-processing */
    REAL("rlnFinalResolution", "Where the corrected FSC falls to 0.143 (angstrom)"),
    REAL("rlnBfactorUsedForSharpening", "Applied B-factor (square angstrom)"),
    TEXT("rlnUnfilteredMapHalf1", "First half map"),
    TEXT("rlnUnfilteredMapHalf2", "Second half map"),
    TEXT("rlnMaskName", "Mask on the half maps"),
    TEXT("rlnPostprocessedMap", "The sharpened map"),
    TEXT("rlnPostprocessedMapMasked", "The sharpened map within the mask"),
    REAL("rlnMolecularWeight", "Mass of the particle (kilodalton)"),
    REAL("rlnParticleBoxFractionMolecularWeight", "Share of the box that this mass fills"),
    REAL_OR_NAN("rlnFittedSlopeGuinierPlot", "Slope of the line through the Guinier plot"),
    REAL_OR_NAN("rlnFittedInterceptGuinierPlot", "Its value at frequency 0"),
    REAL_OR_NAN("rlnCorrelationFitGuinierPlot", "Correlation of that fit"),
    REAL("rlnParticleBoxFractionSolventMask", "Share of the box inside the mask"),
    REAL("rlnRandomiseFrom", "Phases are randomised beyond this (angstrom)"),
    REAL_OR_NAN("rlnFourierShellCorrelationCorrected", "FSC, corrected for the mask"),
    REAL_OR_NAN("rlnFourierShellCorrelationParticleMaskFraction",
                "FSC, scaled by the mask's volume"),
    REAL_OR_NAN("rlnFourierShellCorrelationParticleMolWeight",
                "FSC, scaled by the particle's mass"),
    REAL_OR_NAN("rlnAmplitudeCorrelationUnmaskedMaps",
                "Correlation of amplitudes without the mask"),
    REAL_OR_NAN("rlnAmplitudeCorrelationMaskedMaps", "Correlation of amplitudes with the mask"),
    REAL_OR_NAN("rlnDifferentialPhaseResidualUnmaskedMaps", "Mean phase difference (degrees)"),
    REAL_OR_NAN("rlnDifferentialPhaseResidualMaskedMaps", "The same with the mask"),
    REAL_OR_NAN("rlnFourierShellCorrelationUnmaskedMaps", "FSC without the mask"),
    REAL_OR_NAN("rlnFourierShellCorrelationMaskedMaps", "FSC with the mask"),
    REAL_OR_NAN("rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps",
                "FSC of masked maps with random phases"),
    REAL("rlnResolutionSquared", "Squared frequency (1/square angstrom)"),
    REAL_OR_NAN("rlnLogAmplitudesOriginal", "Log of the mean amplitude"),
    REAL_OR_NAN("rlnLogAmplitudesMTFCorrected", "The same after division by the MTF"),
    REAL_OR_NAN("rlnLogAmplitudesWeighted", "The same after weighting by the FSC"),
    REAL_OR_NAN("rlnLogAmplitudesSharpened", "The same after sharpening"),
    REAL_OR_NAN("rlnLogAmplitudesIntercept", "The fitted line's value at frequency 0"),
};

enum { LABEL_COUNT = sizeof labels / sizeof *labels };

static firn_label sorted[LABEL_COUNT];
static pthread_once_t sorting = PTHREAD_ONCE_INIT;

static int compare_labels(const void *a, const void *b)
{
    return strcasecmp(((const firn_label *)a)->name, ((const firn_label *)b)->name);
}

static void sort_labels(void)
{
    for (int i = 0; i < LABEL_COUNT; i++)
        sorted[i] = labels[i];
    qsort(sorted, LABEL_COUNT, sizeof *sorted, compare_labels);
    for (int i = 1; i < LABEL_COUNT; i++)
        assert(compare_labels(&sorted[i - 1], &sorted[i]) != 0 && "a label is listed twice");
}

const firn_label *firn_labels_sorted(int *count)
{
    pthread_once(&sorting, sort_labels);
    *count = LABEL_COUNT;
    return sorted;
}

const firn_label *firn_label_find(const char *name)
{
    pthread_once(&sorting, sort_labels);
    firn_label key = {.name = name};
    return bsearch(&key, sorted, LABEL_COUNT, sizeof *sorted, compare_labels);
}
