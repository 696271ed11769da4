# What the user touches: options, checkpoints, output files, the log and the pipeline's markers.
set(program_sources
    checkpoint.c checkpoint_choice.c checkpoint_model.c checkpoint_options.c checkpoint_record.c
    checkpoint_inputs.c checkpoint_restore.c relion_resume.c
    log.c log_costs.c output.c output_angles.c output_data.c output_model.c output_optimiser.c
    output_report.c output_root.c output_sampling.c output_set.c pipeline.c placement.c settings.c
    settings_check.c settings_stored.c settings_table.c)
