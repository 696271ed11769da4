data_general
_rlnTomoSubTomosAre2DStacks 1
data_optics
loop_
_rlnOpticsGroup
_rlnImagePixelSize
_rlnImageSize
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
1 4 8 300 2.7 0.1
data_global
loop_
_rlnTomoName
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
_rlnTomoTiltSeriesPixelSize
_rlnTomoSizeX
_rlnTomoSizeY
_rlnTomoSizeZ
_rlnTomoHand
_rlnTomoDefocusSlope
A 300 2.7 0.1 2 100 120 31 -1 1
data_A
loop_
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnMicrographPreExposure
_rlnTomoProjX
_rlnTomoProjY
_rlnTomoProjZ
2e4 2e4 0 0 [1,0,0,0] [0,1,0,0] [0,0,1,0]
2e4 2e4 0 3 [0.8,0,0.6,0] [0,1,0,0] [-0.6,0,0.8,0]
data_particles
loop_
_rlnImageName
_rlnOpticsGroup
_rlnTomoName
_rlnTomoVisibleFrames
_rlnCoordinateX
_rlnCoordinateY
_rlnCoordinateZ
a.mrcs 1 A [1,0] 1 2 3
b.mrcs 1 A [1,1] 40 2 3
data_A/1
loop_
_rlnOriginXAngst
_rlnOriginYAngst
_rlnOriginZAngst
0 0 0
1 2 3
data_A/2
loop_
_rlnOriginXAngst
_rlnOriginYAngst
_rlnOriginZAngst
0 0 0
1 2 3
