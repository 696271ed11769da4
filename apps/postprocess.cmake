firn_twin(align_symmetry USES firn_postprocess)
firn_twin(mask_create USES firn_postprocess)
firn_twin(postprocess MPI USES firn_postprocess)
