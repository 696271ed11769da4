firn_twin(preprocess MPI USES firn_extract)
firn_twin(image_handler USES firn_images)
