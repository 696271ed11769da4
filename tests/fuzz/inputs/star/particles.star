# version 50001

data_general
_rlnTomoSubTomosAre2DStacks 0

data_optics
loop_
_rlnOpticsGroup #1
_rlnOpticsGroupName #2
_rlnImagePixelSize #3
_rlnImageSize #4
_rlnVoltage #5
_rlnSphericalAberration #6
_rlnAmplitudeContrast #7
_rlnOddZernike #8
_rlnEvenZernike #9
_rlnBeamTiltX #10
_rlnMagMat00 #11
1 first 1.5 32 300 2.7 0.1 [1,2.5,0] [0,1] 0.1 1.01
4 "the second" 3 16 200 1.4 0.07 [] [] 0 1

data_particles
loop_
_rlnImageName
_rlnMicrographName
_rlnOpticsGroup
_rlnDefocusU
_rlnDefocusV
_rlnDefocusAngle
_rlnAnglePsi
_rlnOriginXAngst
_rlnAngleTiltPrior
_rlnRandomSubset
_rlnClassNumber
_mine
000001@a.mrcs Job/job001/b.mrc 1 10000.5 9000 45 -1e-3 2 90 1 1 'x y'
2@a.mrcs:mrcs a.mrc 4 1.2e4 11000 0 179 -3.25 999 2 3 "" # a comment
