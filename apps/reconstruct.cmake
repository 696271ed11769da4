firn_twin(reconstruct MPI USES firn_reconstruct firn_ranks)
firn_twin(project USES firn_reconstruct)
firn_twin(particle_subtract MPI USES firn_reconstruct)
