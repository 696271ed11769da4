
# version 30001

data_model_general

_rlnReferenceDimensionality                        3
_rlnDataDimensionality                             2
_rlnOriginalImageSize                             16
_rlnCurrentResolution                      19.200000
_rlnCurrentImageSize                              14
_rlnPaddingFactor                           2.000000
_rlnIsHelix                                        0
_rlnFourierSpaceInterpolator                       1
_rlnMinRadiusNnInterpolation                      10
_rlnPixelSize                               6.000000
_rlnNrClasses                                      2
_rlnNrBodies                                       1
_rlnNrGroups                                       2
_rlnTau2FudgeFactor                         2.000000
_rlnNormCorrectionAverage                   0.075763
_rlnSigmaOffsetsAngst                       3.000000
_rlnOrientationalPriorMode                         0
_rlnSigmaPriorRotAngle                      0.000000
_rlnSigmaPriorTiltAngle                     0.000000
_rlnSigmaPriorPsiAngle                      0.000000
_rlnLogLikelihood                       73303.127737
_rlnAveragePmax                             0.006198
 

# version 30001

data_model_classes

loop_ 
_rlnReferenceImage #1 
_rlnClassDistribution #2 
_rlnAccuracyRotations #3 
_rlnAccuracyTranslationsAngst #4 
_rlnEstimatedResolution #5 
_rlnOverallFourierCompleteness #6 
relion/run_it001_class001.mrc     0.524162    30.100000    17.904000    32.000000     1.000000 
relion/run_it001_class002.mrc     0.475838    30.100000    26.412000    32.000000     1.000000 
 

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
_rlnSpectralOrientabilityContribution #9 
           0     0.000000   999.000000   972.422591     0.000000     1.000000 3.210425e-07 1.560945e-04     0.000000 
           1     0.010417    96.000000    72.461834     0.000000     1.000000 1.923176e-06 6.967841e-05     0.000000 
           2     0.020833    48.000000    15.770850     0.000000     1.000000 1.349881e-06 1.064438e-05     0.000000 
           3     0.031250    32.000000     3.390511     0.000000     1.000000 1.217996e-06 2.064814e-06     0.000000 
           4     0.041667    24.000000     0.201536     0.000000     0.000000 1.890361e-06 1.904878e-07     0.000000 
           5     0.052083    19.200000 6.461544e-04     0.000000     0.000000 2.974887e-06 9.611182e-10     0.000000 
           6     0.062500    16.000000 1.330771e-04     0.000000     0.000000 3.772150e-06 2.509934e-10     0.000000 
           7     0.072917    13.714286 6.284722e-05     0.000000     0.000000 6.307014e-06 1.981891e-10     0.000000 
           8     0.083333    12.000000     0.000000     0.000000     0.000000     0.000000     0.000000     0.000000 
 

# version 30001

data_model_class_2

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnAngstromResolution #3 
_rlnSsnrMap #4 
_rlnGoldStandardFsc #5 
_rlnFourierCompleteness #6 
_rlnReferenceSigma2 #7 
_rlnReferenceTau2 #8 
_rlnSpectralOrientabilityContribution #9 
           0     0.000000   999.000000   775.123415     0.000000     1.000000 3.755190e-07 1.455368e-04     0.000000 
           1     0.010417    96.000000    64.562032     0.000000     1.000000 2.171625e-06 7.010227e-05     0.000000 
           2     0.020833    48.000000    18.958574     0.000000     1.000000 1.511576e-06 1.432866e-05     0.000000 
           3     0.031250    32.000000     3.867926     0.000000     1.000000 1.329582e-06 2.571361e-06     0.000000 
           4     0.041667    24.000000     0.170739     0.000000     0.000000 2.008413e-06 1.714573e-07     0.000000 
           5     0.052083    19.200000 3.184969e-04     0.000000     0.000000 3.381311e-06 5.384686e-10     0.000000 
           6     0.062500    16.000000 6.600840e-05     0.000000     0.000000 3.951978e-06 1.304319e-10     0.000000 
           7     0.072917    13.714286 3.048080e-05     0.000000     0.000000 6.941194e-06 1.057866e-10     0.000000 
           8     0.083333    12.000000     0.000000     0.000000     0.000000     0.000000     0.000000     0.000000 
 

# version 30001

data_model_groups

loop_ 
_rlnGroupNumber #1 
_rlnGroupName #2 
_rlnGroupNrParticles #3 
_rlnGroupScaleCorrection #4 
           1 micrograph00.mrc           50     1.122616 
           2 micrograph01.mrc           50     0.877384 
 

# version 30001

data_model_group_1

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnSigma2Noise #3 
           0     0.000000 2.217822e-05 
           1     0.010417 1.287713e-05 
           2     0.020833 1.295390e-05 
           3     0.031250 1.320895e-05 
           4     0.041667 1.395079e-05 
           5     0.052083 1.317791e-05 
           6     0.062500 1.285078e-05 
           7     0.072917 1.190874e-05 
           8     0.083333 1.403472e-05 
 

# version 30001

data_model_group_2

loop_ 
_rlnSpectralIndex #1 
_rlnResolution #2 
_rlnSigma2Noise #3 
           0     0.000000 1.548875e-05 
           1     0.010417 1.293232e-05 
           2     0.020833 1.301576e-05 
           3     0.031250 1.244180e-05 
           4     0.041667 1.263441e-05 
           5     0.052083 1.289576e-05 
           6     0.062500 1.260110e-05 
           7     0.072917 1.162721e-05 
           8     0.083333 1.345188e-05 
 

# version 30001

data_model_pdf_orient_class_1

loop_ 
_rlnOrientationDistribution #1 
    0.019865 
    0.024453 
    0.018795 
    0.022679 
    0.020617 
    0.020568 
    0.023824 
    0.023109 
    0.019049 
    0.018766 
    0.020115 
    0.018794 
    0.025801 
    0.021618 
    0.024586 
    0.022597 
    0.023322 
    0.025562 
    0.019239 
    0.019809 
    0.023647 
    0.020917 
    0.025176 
    0.021254 
 

# version 30001

data_model_pdf_orient_class_2

loop_ 
_rlnOrientationDistribution #1 
    0.017910 
    0.019414 
    0.017311 
    0.018788 
    0.021037 
    0.020222 
    0.020503 
    0.019774 
    0.020440 
    0.020829 
    0.020993 
    0.020031 
    0.019291 
    0.018416 
    0.019233 
    0.019733 
    0.019818 
    0.019708 
    0.018400 
    0.018195 
    0.020861 
    0.022006 
    0.021159 
    0.021765 
 
