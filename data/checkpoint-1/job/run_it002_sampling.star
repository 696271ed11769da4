
# version 30001

data_sampling_general

_rlnIs3DSampling                                    1
_rlnIs3DTranslationalSampling                       0
_rlnHealpixOrder                                    1
_rlnSymmetryGroup                                d2
_rlnTiltAngleLimit                          -91.00000
_rlnPsiStep                                 30.000000
_rlnOffsetRange                             12.000000
_rlnOffsetStep                              12.000000
_rlnHelicalOffsetStep                        -1.00000
_rlnSamplingPerturbInstance                  -0.38405
_rlnSamplingPerturbFactor                    0.500000
_rlnHealpixOrderOriginal                            1
_rlnPsiStepOriginal                         30.000000
_rlnOffsetRangeOriginal                     12.000000
_rlnOffsetStepOriginal                      12.000000
 

# version 30001

data_sampling_directions

loop_ 
_rlnAngleRot #1 
_rlnAngleTilt #2 
   45.000000    70.528779 
   67.500000    48.189685 
   22.500000    48.189685 
   45.000000    23.556464 
  135.000000    70.528779 
  157.500000    48.189685 
  112.500000    48.189685 
  135.000000    23.556464 
   22.500000    90.000000 
    0.000000    70.528779 
  112.500000    90.000000 
   90.000000    70.528779 
 
