data_
loop_
_rlnCoordinateX
_rlnCoordinateY
5 30
300.5 70
