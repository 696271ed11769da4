data_
loop_
_rlnImageName #1
_rlnImageSize #2
_rlnMagnification #3
_rlnDetectorPixelSize #4
_rlnVoltage #5
_rlnSphericalAberration #6
_rlnAmplitudeContrast #7
_rlnDefocusU #8
_rlnDefocusV #9
_rlnDefocusAngle #10
_rlnOriginX #11
_rlnGroupName #12
1@a.mrcs 32 10000 1.5 300 2.7 0.1 9000 9100 3 1.5 one
1@b.mrcs 32 10000 1.5 200 2.7 0.1 9000 9100 3 -2 two
