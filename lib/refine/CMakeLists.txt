include(program.cmake)
firn_library(refine
    SOURCES
        accuracy.c batch.c crew.c ctf_job.c dataset.c dispatch.c exchange.c exchange_link.c exchange_sums.c hosts.c expectation.c first_model.c first_noise.c
        helix_job.c input_maps.c iteration.c map_store.c maximisation.c model.c particle.c priors.c reconstruction.c refine.c refinement.c
        resources.c roster.c schedule.c search_plan.c spectra.c start.c statistics.c team.c ${program_sources}
        first_references.c gradient.c gradient_job.c host_classes.c moment_files.c moment_store.c
        first_survey.c radial_profile.c
        planar_references.c workshop.c
        regularise.c regularise_quarters.c
    USES firn_backend firn_classes firn_ctf firn_geometry firn_helix firn_io firn_maps firn_report firn_star)
