#include "tools/flex/settings.h"
#include "tools/program/options.h"

#define SETTINGS firn_flex_settings

/* clang-format off */
static const firn_option options[] = {
    {.section = "Input and output"},
    {.name = "data", PATH(data_path), .required = true, .unit = "STAR",
     .help = "The _data.star of a multi-body refinement"},
    {.name = "model", PATH(model_path), .required = true, .unit = "STAR", .help = "Its _model.star"},
    {.name = "bodies", PATH(bodies_path), .required = true, .unit = "STAR", .help = "Its body file"},
    {.name = "o", PATH(output_root), .unit = "root", .default_text = "analyse",
     .help = "Prefix of the output files; its folder is created if missing"},

    {.section = "Principal components"},
    {.name = "PCA_orient", SWITCH(analyses), .help = "Find the main motions of the bodies"},
    {.name = "do_maps", SWITCH(makes_maps), .help = "Write a series of maps along the first ones"},
    {.name = "k", INTEGER(movie_count), .unit = "count", .default_text = "-1",
     .help = "Along so many; -1 leaves that to --v"},
    {.name = "v", REAL(variance_share), .unit = "share", .default_text = "0.75", .range = "(0, 1]",
     .help = "Or along as many as explain this share of the variance"},
    {.name = "maps_per_movie", INTEGER(frame_count), .unit = "count", .default_text = "10",
     .range = "[1, 999]", .help = "Maps in a series, each for as many particles"},
    {.name = "bins", INTEGER(bin_count), .unit = "count", .default_text = "100",
     .range = "[1, 10000]", .help = "Bins in the histograms of the particles' scores"},
    {.name = "write_pca_projections", SWITCH(writes_scores),
     .help = "List every particle's scores in a text file"},

    {.section = "Selecting particles"},
    {.name = "select_eigenvalue", INTEGER(selected_component), .unit = "component",
     .default_text = "-1", .help = "Select by the score along this component; -1 for none"},
    {.name = "select_eigenvalue_min", REAL(least_score), .unit = "score", .default_text = "-99999",
     .help = "Keep the particles above this"},
    {.name = "select_eigenvalue_max", REAL(greatest_score), .unit = "score", .default_text = "99999",
     .help = "And below this"},

    {.section = "Not built"},
    {.name = "3dmodels", FIRN_UNSUPPORTED_SWITCH, .help = "A map for each particle"},
    {.name = "size_3dmodels", FIRN_UNSUPPORTED_VALUE, .unit = "pixels", .help = "Their box"},

    FIRN_TEAM_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_flex_analyse",
    .summary =
        "Finds the main motions in a multi-body refinement, shows them as series of maps, and "
        "selects particles along them.",
    .example = "--PCA_orient --model MultiBody/job020/run_model.star --data "
               "MultiBody/job020/run_data.star --bodies bodies.star --o MultiBody/job020/analyse "
               "--do_maps --k 3",
    .options = options};

int main(int argc, char **argv)
{
    firn_flex_settings settings = {0};
    return firn_program_main(&command, &firn_flex_analyse_program, &settings, argc, argv);
}
