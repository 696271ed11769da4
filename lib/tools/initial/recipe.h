/* What firn_initial_model and firn_auto have in common: their settings, and their first steps. */
#ifndef FIRN_TOOLS_INITIAL_RECIPE_H
#define FIRN_TOOLS_INITIAL_RECIPE_H

#include "tools/picks/picks.h"
#include "tools/steps/steps.h"

extern const firn_step_program firn_refine_step, firn_align_symmetry_step, firn_select_step;

/* What both programs are told. */
typedef struct {
    firn_common_args common;
    firn_picks_options picks;
    const char *folder, *symmetry;
    firn_phrase group_name; /* these two once the settings are checked */
    int group_order;
    int seed, least_starts, most_starts;
    const char *reference_path; /* firn_auto's alone */

    /* Only handed on. */
    const char *gpu, *max_memory, *max_gpu_memory, *scratch_folder;
} firn_recipe_settings;

/* clang-format off */
#define FIRN_RECIPE_OPTIONS                                                                        \
    {.name = "starts", INTEGER(least_starts), .unit = "count", .default_text = "6",                \
     .range = "[2, 99]", .help = "Independent starts towards the initial model"},                  \
    {.name = "max_starts", INTEGER(most_starts), .unit = "count", .range = "[2, 99]",              \
     .default_help = "four times as many",                                                         \
     .help = "More are added, up to so many, while too few agree with the best"},                  \
    {.name = "random_seed", INTEGER(seed), .unit = "number", .default_text = "1",                  \
     .range = "[1, 20000000]", .help = "Seed of every random draw"},                               \
    FIRN_PICKS_REMEDIES,                                                                           \
    FIRN_TEAM_OPTIONS,                                                                             \
    {.name = "gpu", FIRN_OPTIONAL_TEXT(SETTINGS, gpu), .unit = "ids", .default_help = "the CPU",   \
     .help = "Run on GPUs, as firn_refine does"},                                                  \
    {.name = "max_memory", TEXT(max_memory), .unit = "size", .help = "As for firn_refine"},        \
    {.name = "max_gpu_memory", TEXT(max_gpu_memory), .unit = "size", .help = "Likewise"},          \
    {.name = "scratch_dir", PATH(scratch_folder), .unit = "folder", .help = "Likewise"},           \
    {.name = "resume", FIRN_IGNORED_SWITCH,                                                        \
     .help = "The same command always goes on where it stopped"}
/* clang-format on */

/* So many small particles are enough for 2D classes and an initial model. */
enum { FIRN_SMALL_SAMPLE = 10000 };

/* Collective. Checks the settings and the picks, and tells the steps of their stacks. With a path,
 * the table is also written there as firn_picks_write does. */
FIRN_NODISCARD firn_status firn_recipe_open(firn_recipe_settings *settings, firn_steps *steps,
                                            const char *copy_path, firn_picks_summary *picks,
                                            firn_error *err);

/* Collective. Makes Small/particles.star. */
FIRN_NODISCARD firn_status firn_recipe_shrink(const firn_recipe_settings *settings,
                                              firn_steps *steps, const char *particles_path,
                                              firn_error *err);

/* For the leader. Takes a map of those small particles to the picks' grid and grey scale. A
 * refinement would otherwise begin by correlation, whose hard choices send the equivalent views of
 * a symmetric particle all one way. */
FIRN_NODISCARD firn_status firn_recipe_enlarge(const firn_steps *steps, const char *small_path,
                                               firn_map_grid grid, const char *path,
                                               firn_error *err);

/* Gives a step of firn_refine its particles, its output root `run`, and the usual model. */
void firn_recipe_begin_refinement(const firn_recipe_settings *settings, firn_step *step,
                                  const char *particles_path, int seed);

/* Collective. Adds the resources, and runs a step of firn_refine or firn_initial_model. */
FIRN_NODISCARD firn_status firn_recipe_run(firn_step *step, const char *result, firn_error *err);

#endif
