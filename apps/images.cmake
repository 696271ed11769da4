firn_twin(preprocess MPI USES firn_extract)
