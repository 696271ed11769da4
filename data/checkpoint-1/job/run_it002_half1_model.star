
# version 30001

data_model_general

_rlnReferenceDimensionality                        3
_rlnDataDimensionality                             2
_rlnOriginalImageSize                             16
_rlnCurrentResolution                      19.200000
_rlnCurrentImageSize                              16
_rlnPaddingFactor                           2.000000
_rlnIsHelix                                        0
_rlnFourierSpaceInterpolator                       1
_rlnMinRadiusNnInterpolation                      10
_rlnPixelSize                               6.000000
_rlnNrClasses                                      1
_rlnNrBodies                                       1
_rlnNrGroups                                       2
_rlnNrOpticsGroups                                 1
_rlnTau2FudgeFactor                         1.000000
_rlnNormCorrectionAverage                   0.076419
_rlnSigmaOffsetsAngst                       3.928621
_rlnOrientationalPriorMode                         0
_rlnSigmaPriorRotAngle                      0.000000
_rlnSigmaPriorTiltAngle                     0.000000
_rlnSigmaPriorPsiAngle                      0.000000
_rlnLogLikelihood                       11168.590254
_rlnAveragePmax                             0.113041
 

# version 30001

data_model_classes

loop_ 
_rlnReferenceImage #1 
_rlnClassDistribution #2 
_rlnAccuracyRotations #3 
_rlnAccuracyTranslationsAngst #4 
_rlnEstimatedResolution #5 
_rlnOverallFourierCompleteness #6 
job/run_it002_half1_class001.mrc     1.000000    28.433333     6.450000    19.200000     0.799808 
 

# version 30001

data_model_class_1

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnAngstromResolution #3 
_rlnSsnrMap #4 
_rlnGoldStandardFsc #5 
_rlnFourierCompleteness #6 
_rlnReferenceSigma2 #7 
_rlnReferenceTau2 #8 
           0     0.000000   999.000000   999.000000     1.000000     1.000000 5.063386e-06  0.005058322 
           1     0.010417    96.000000   999.000000     1.000000     1.000000 1.047648e-05     0.010466 
           2     0.020833    48.000000   999.000000     1.000000     1.000000 3.664814e-06  0.003661149 
           3     0.031250    32.000000    31.488613     0.969220     1.000000 2.510949e-06 7.906630e-05 
           4     0.041667    24.000000     5.564004     0.847654     1.000000 2.757100e-06 1.534052e-05 
           5     0.052083    19.200000     1.192669     0.543935     0.559578 4.617501e-06 5.507151e-06 
           6     0.062500    16.000000     0.505699     0.335857     0.045455 8.502557e-06 4.299736e-06 
           7     0.072917    13.714286     0.001001     -0.08287     0.000000 7.138787e-06 7.145933e-09 
           8     0.083333    12.000000     0.001001     -0.12301     0.000000 1.058912e-05 1.059972e-08 
 

# version 30001

data_model_groups

loop_ 
_rlnGroupNumber #1 
_rlnGroupName #2 
_rlnGroupNrParticles #3 
_rlnGroupScaleCorrection #4 
           1 micrograph00.mrc            6     1.133050 
           2 micrograph01.mrc            6     0.866950 
 

# version 30001

data_model_optics_group_1

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnSigma2Noise #3 
           0     0.000000 2.488969e-05 
           1     0.010417 1.113052e-05 
           2     0.020833 1.099592e-05 
           3     0.031250 1.405750e-05 
           4     0.041667 1.360906e-05 
           5     0.052083 1.352821e-05 
           6     0.062500 1.309081e-05 
           7     0.072917 1.334424e-05 
           8     0.083333 1.265728e-05 
 

# version 30001

data_model_group_1

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnSigma2Noise #3 
           0     0.000000 2.488969e-05 
           1     0.010417 1.113052e-05 
           2     0.020833 1.099592e-05 
           3     0.031250 1.405750e-05 
           4     0.041667 1.360906e-05 
           5     0.052083 1.352821e-05 
           6     0.062500 1.309081e-05 
           7     0.072917 1.334424e-05 
           8     0.083333 1.265728e-05 
 

# version 30001

data_model_group_2

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnSigma2Noise #3 
           0     0.000000 2.488969e-05 
           1     0.010417 1.113052e-05 
           2     0.020833 1.099592e-05 
           3     0.031250 1.405750e-05 
           4     0.041667 1.360906e-05 
           5     0.052083 1.352821e-05 
           6     0.062500 1.309081e-05 
           7     0.072917 1.334424e-05 
           8     0.083333 1.265728e-05 
 

# version 30001

data_model_pdf_orient_class_1

loop_ 
_rlnOrientationDistribution #1 
    0.043335 
    0.140338 
    0.047274 
    0.054415 
    0.115130 
    0.083845 
    0.179325 
    0.052845 
    0.031523 
    0.051925 
    0.065651 
    0.134395 
 
