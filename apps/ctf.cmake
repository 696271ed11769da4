firn_twin(ctf_refine MPI SOURCES ctf_refine_job.c USES firn_ctf firn_refine)
