#include "star/labels.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>

#define INTEGER(name, description)                                                                 \
    {                                                                                              \
        name, FIRN_STAR_INTEGER, description, false                                                \
    }
#define REAL(name, description)                                                                    \
    {                                                                                              \
        name, FIRN_STAR_REAL, description, false                                                   \
    }
#define STATISTIC(name, description)                                                               \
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
    INTEGER("rlnImageId", "Serial number of an image"),
    TEXT("rlnMicrographName", "Micrograph that the particle was picked from"),
    REAL("rlnCoordinateX", "Position in the micrograph along x (pixels)"),
    REAL("rlnCoordinateY", "Position in the micrograph along y (pixels)"),
    REAL("rlnCoordinateZ", "Position in the tomogram along z (pixels)"),
    REAL("rlnAutopickFigureOfMerit", "Score of the particle picker"),
    REAL("rlnDefocusU", "Defocus along the first axis (angstrom)"),
    REAL("rlnDefocusV", "Defocus along the second axis (angstrom)"),
    REAL("rlnDefocusAngle", "Angle from x to the first defocus axis (degrees)"),
    REAL("rlnPhaseShift", "Shift by a phase plate (degrees)"),
    REAL("rlnCtfBfactor", "Envelope of the CTF (square angstrom)"),
    REAL("rlnCtfScalefactor", "Factor on the CTF"),
    REAL("rlnCtfAstigmatism", "Difference of the two defoci (angstrom)"),
    REAL("rlnCtfMaxResolution", "Finest detail that the CTF fit explains (angstrom)"),
    REAL("rlnCtfFigureOfMerit", "Score of the CTF fit"),
    REAL("rlnAngleRot", "First Euler angle (degrees)"),
    REAL("rlnAngleTilt", "Second Euler angle (degrees)"),
    REAL("rlnAnglePsi", "Third, in-plane Euler angle (degrees)"),
    REAL("rlnAngleRotPrior", "Expected first Euler angle (degrees)"),
    REAL("rlnAngleTiltPrior", "Expected second Euler angle (degrees)"),
    REAL("rlnAnglePsiPrior", "Expected third Euler angle (degrees)"),
    REAL("rlnOriginXAngst", "Shift along x (angstrom)"),
    REAL("rlnOriginYAngst", "Shift along y (angstrom)"),
    REAL("rlnOriginZAngst", "Shift along z (angstrom)"),
    REAL("rlnOriginXPriorAngst", "Expected shift along x (angstrom)"),
    REAL("rlnOriginYPriorAngst", "Expected shift along y (angstrom)"),
    REAL("rlnOriginZPriorAngst", "Expected shift along z (angstrom)"),
    REAL("rlnOriginX", "Shift along x (pixels; old layout)"),
    REAL("rlnOriginY", "Shift along y (pixels; old layout)"),
    REAL("rlnOriginZ", "Shift along z (pixels; old layout)"),
    REAL("rlnOriginXPrior", "Expected shift along x (pixels; old layout)"),
    REAL("rlnOriginYPrior", "Expected shift along y (pixels; old layout)"),
    REAL("rlnOriginZPrior", "Expected shift along z (pixels; old layout)"),
    INTEGER("rlnClassNumber", "Most probable class, from 1"),
    INTEGER("rlnRandomSubset", "Half set, 1 or 2"),
    TEXT("rlnGroupName", "Name of a scale group"),
    INTEGER("rlnGroupNumber", "Number of a scale group, from 1"),
    REAL("rlnNormCorrection", "Brightness of the image relative to the others"),
    REAL("rlnLogLikeliContribution", "The particle's share of the log-likelihood"),
    REAL("rlnMaxValueProbDistribution", "Probability of the best pose"),
    INTEGER("rlnNrOfSignificantSamples", "Coarse poses that were refined further"),

    /* Helical segments */
    INTEGER("rlnHelicalTubeID", "Filament, counted within its micrograph"),
    REAL("rlnHelicalTrackLengthAngst", "Position along the filament (angstrom)"),
    REAL("rlnHelicalTrackLength", "Position along the filament (pixels; old layout)"),
    REAL("rlnAnglePsiFlipRatio", "Probability that the polarity is opposite to the prior"),
    REAL("rlnAngleRotFlipRatio", "Probability that the first angle is opposite to the prior"),

    /* The model */
    INTEGER("rlnReferenceDimensionality", "2 for class averages, 3 for maps"),
    INTEGER("rlnDataDimensionality", "2 for images, 3 for volumes"),
    INTEGER("rlnOriginalImageSize", "Box of the references (pixels)"),
    INTEGER("rlnCurrentImageSize", "Box that holds the frequencies in use (pixels)"),
    STATISTIC("rlnCurrentResolution", "Resolution reached (angstrom)"),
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
    REAL("rlnClassPriorOffsetX", "Mean shift of a 2D class along x (pixels)"),
    REAL("rlnClassPriorOffsetY", "Mean shift of a 2D class along y (pixels)"),
    REAL("rlnAccuracyRotations", "Expected angular error in a class (degrees)"),
    REAL("rlnAccuracyTranslationsAngst", "Expected shift error in a class (angstrom)"),
    REAL("rlnAccuracyTranslations", "The same in pixels (old layout)"),
    STATISTIC("rlnEstimatedResolution", "Resolution of a class (angstrom)"),
    STATISTIC("rlnOverallFourierCompleteness", "Sampled fraction of Fourier space"),
    INTEGER("rlnSpectralIndex", "Fourier shell"),
    REAL("rlnResolution", "Spatial frequency (1/angstrom)"),
    REAL("rlnAngstromResolution", "Its reciprocal (angstrom)"),
    REAL("rlnSsnrMap", "Signal-to-noise ratio of a reference"),
    REAL("rlnGoldStandardFsc", "Correlation between the half maps"),
    STATISTIC("rlnFourierCompleteness", "Sampled fraction of a shell"),
    REAL("rlnReferenceSigma2", "Noise power of a reference"),
    REAL("rlnReferenceTau2", "Signal power of a reference"),
    STATISTIC("rlnSpectralOrientabilityContribution", "A shell's share in alignment"),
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
    REAL("rlnParticleBoxFractionSolventMask", "Share of the box inside the mask"),
    REAL("rlnRandomiseFrom", "Phases are randomised beyond this (angstrom)"),
    STATISTIC("rlnFourierShellCorrelationCorrected", "FSC, corrected for the mask"),
    STATISTIC("rlnFourierShellCorrelationParticleMaskFraction", "FSC, scaled by the mask's volume"),
    STATISTIC("rlnFourierShellCorrelationUnmaskedMaps", "FSC without the mask"),
    STATISTIC("rlnFourierShellCorrelationMaskedMaps", "FSC with the mask"),
    STATISTIC("rlnCorrectedFourierShellCorrelationPhaseRandomizedMaskedMaps",
              "FSC of masked maps with random phases"),
    REAL("rlnResolutionSquared", "Squared frequency (1/square angstrom)"),
    STATISTIC("rlnLogAmplitudesOriginal", "Log of the mean amplitude"),
    STATISTIC("rlnLogAmplitudesWeighted", "The same after weighting by the FSC"),
    STATISTIC("rlnLogAmplitudesSharpened", "The same after sharpening"),
    {0},
};

enum { LABEL_COUNT = sizeof labels / sizeof *labels - 1 };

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
}

const firn_label *firn_label_find(const char *name)
{
    pthread_once(&sorting, sort_labels);
    firn_label key = {.name = name};
    return bsearch(&key, sorted, LABEL_COUNT, sizeof *sorted, compare_labels);
}

const firn_label *firn_labels(void)
{
    return labels;
}
