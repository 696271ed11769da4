/* Particle extraction. Both calls take settings that firn_extract_settings_check has passed. */
#ifndef FIRN_TOOLS_EXTRACT_EXTRACT_H
#define FIRN_TOOLS_EXTRACT_EXTRACT_H

#include "parallel/team.h"
#include "tools/extract/settings.h"

/* Collective. Checks every coordinate file and micrograph header, then writes a stack and a STAR
 * file for each micrograph, and last the joined STAR file. Ranks and threads share the micrographs,
 * and their numbers never change the results. */
FIRN_NODISCARD firn_status firn_extract(const firn_extract_settings *settings, firn_team *team,
                                        firn_error *err);

/* Finishes the images of settings->operate_on into settings->operate_out. */
FIRN_NODISCARD firn_status firn_operate_on_stack(const firn_extract_settings *settings,
                                                 firn_error *err);

#endif
