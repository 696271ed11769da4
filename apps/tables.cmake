firn_twin(star_handler SOURCES star_handler_operations.c USES firn_tables)
firn_twin(particle_symmetry_expand USES firn_tables)
