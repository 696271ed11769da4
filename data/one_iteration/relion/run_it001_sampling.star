
# version 30001

data_sampling_general

_rlnIs3DSampling                                    1
_rlnIs3DTranslationalSampling                       0
_rlnHealpixOrder                                    1
_rlnSymmetryGroup                        c2
_rlnTiltAngleLimit                          -91.00000
_rlnPsiStep                                 30.000000
_rlnOffsetRange                             12.000000
_rlnOffsetStep                              12.000000
_rlnHelicalOffsetStep                        -1.00000
_rlnSamplingPerturbInstance                  0.000000
_rlnSamplingPerturbFactor                    0.000000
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
   -45.00000    70.528779 
   -22.50000    48.189685 
   -67.50000    48.189685 
   -45.00000    23.556464 
    0.000000   109.471221 
   22.500000    90.000000 
   -22.50000    90.000000 
    0.000000    70.528779 
   90.000000   109.471221 
   67.500000    90.000000 
   90.000000    70.528779 
   -67.50000    90.000000 
   45.000000   156.443536 
   67.500000   131.810315 
   22.500000   131.810315 
   45.000000   109.471221 
   -45.00000   156.443536 
   -22.50000   131.810315 
   -67.50000   131.810315 
   -45.00000   109.471221 
 
