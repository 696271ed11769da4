data_
loop_
_rlnMaskName
_rlnAngleRot
_rlnAngleTilt
_rlnAnglePsi
_rlnOriginXAngst
_rlnOriginYAngst
_rlnOriginZAngst
a.mrc 0 0 0 0 0 0
a.mrc 120 3 0 1.5 -2 8
b.mrc 1 90 -30 0 0 4
