data_model_general

_rlnNrClasses	2
_rlnCurrentResolution inf
_rlnMaskName "it's"

data_empty
loop_
_rlnResolution
