/* firn_star_handler: selects, joins, splits, compares and edits STAR files, and imports .cs files.
 */
#include <math.h>

#include "tools/program/options.h"
#include "tools/tables/settings.h"

#define SETTINGS firn_star_handler_args

/* clang-format off */
static const firn_option options[] = {
    {.section = "Files"},
    {.name = "i", PATH(input), .required = true,
     .help = "STAR or cryoSPARC .cs file, plain or gzipped; for --combine, several in one pair of "
             "quotes"},
    {.name = "o", TEXT(output), .default_text = "out.star", .unit = "path",
     .help = "STAR file to write; operations with several outputs add suffixes to its name"},
    {.name = "passthrough", PATH(passthrough),
     .help = "With a .cs file: its job's passthrough file, or several in one pair of quotes"},
    {.name = "upside_down", SWITCH(reading.cryosparc.upside_down),
     .help = "With a .cs file: mirror coordinates, poses, origins and astigmatism, to extract again " "from micrographs that are upside down to cryoSPARC's"},
    {.name = "allow_dark_images", SWITCH(reading.cryosparc.allow_dark_images),
     .help = "With a .cs file: convert it although its particles are dark on light"},
    {.name = "drop_aberrations", SWITCH(reading.cryosparc.drop_aberrations),
     .help = "With a .cs file: convert it without its beam tilt, higher aberrations and "
             "magnification"},
    {.name = "i_tablename", PATH(reading.table_name), .unit = "name",
     .default_help = "particles, micrographs or movies, else the first loop",
     .help = "Block to work on, without data_"},
    {.name = "ignore_optics", SWITCH(reading.table_alone), .help = "Use and write only that block"},
    {.name = "angpix", REAL(reading.pixel_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "from the file",
     .help = "Pixel size of the images, unless an optics table gives it"},

    {.section = "Keeping rows"},
    {.name = "select", PATH(select_label), .unit = "label",
     .help = "Keep the rows whose number in this column lies in a range, the ends included"},
    {.name = "minval", REAL(lowest), .default_help = "no limit", .help = "Its lower end"},
    {.name = "maxval", REAL(highest), .default_help = "no limit", .help = "Its upper end"},
    {.name = "select_by_str", PATH(text_label), .unit = "label",
     .help = "Choose rows by the text in this column"},
    {.name = "select_include", TEXT(included), .help = "Keep those that contain this"},
    {.name = "select_exclude", TEXT(excluded), .help = "Drop those that contain this"},
    {.name = "discard_on_stats", SWITCH(discard),
     .help = "Drop images whose mean or standard deviation stands out"},
    {.name = "discard_label", TEXT(discard_label), .unit = "label", .default_text = "rlnImageName",
     .help = "Column that names those images"},
    {.name = "discard_sigma", REAL(discard_deviations), .default_text = "4", .range = "(0, inf)",
     .help = "How far out, in standard deviations over all images"},
    {.name = "remove_duplicates", REAL(duplicate_angstrom), .unit = "angstrom",
     .default_text = "-1",
     .help = "Move particles that have a later one this near to the file _removed; off if negative"},
    {.name = "image_angpix", REAL(micrograph_pixel_angstrom), .unit = "angstrom",
     .default_help = "from the optics table, else that of the images",
     .help = "Pixel size of the micrographs, for that"},

    {.section = "Comparing"},
    {.name = "compare", PATH(compared_path),
     .help = "Second file; the rows go to the files _both, _only1 and _only2"},
    {.name = "label1", PATH(compared_labels[0]), .unit = "label",
     .help = "Column of text or numbers by which rows match"},
    {.name = "label2", PATH(compared_labels[1]), .unit = "label",
     .help = "Second coordinate of a point"},
    {.name = "label3", PATH(compared_labels[2]), .unit = "label", .help = "Third coordinate"},
    {.name = "max_dist", REAL(compared_distance), .default_text = "0", .range = "[0, inf)",
     .help = "Largest distance at which numbers or points match"},

    {.section = "Joining and splitting"},
    {.name = "combine", SWITCH(combine), .help = "Join the files of --i, which may hold wildcards"},
    {.name = "check_duplicates", PATH(unique_label), .unit = "label",
     .help = "Warn of repeated text in this column of the joined rows"},
    {.name = "combine_picks", FIRN_UNSUPPORTED_SWITCH, .help = "Join lists of coordinate files"},
    {.name = "split", SWITCH(split), .help = "Divide the rows among the files _split1, _split2..."},
    {.name = "nr_split", INTEGER64(parts.part_count), .unit = "files",
     .default_help = "as many as it takes", .help = "Number of files"},
    {.name = "size_split", INTEGER64(parts.part_rows), .unit = "rows", .default_help = "an equal share",
     .help = "Rows in each file"},
    {.name = "random_order", SWITCH(parts.shuffled), .help = "Shuffle the rows first"},
    {.name = "random_seed", INTEGER(parts.seed), .default_text = "-1",
     .help = "Seed of the shuffle; if negative, the clock gives one"},

    {.section = "Changing values and columns"},
    {.name = "operate", PATH(operated_labels[0]), .unit = "label", .help = "Column to change"},
    {.name = "operate2", PATH(operated_labels[1]), .unit = "label", .help = "A second one"},
    {.name = "operate3", PATH(operated_labels[2]), .unit = "label", .help = "A third one"},
    {.name = "set_to", TEXT(set_value), .unit = "value", .help = "Give every row this value"},
    {.name = "multiply_by", REAL(factor), .default_text = "1", .help = "Or multiply by this"},
    {.name = "add_to", REAL(addend), .default_text = "0", .help = "And then add this"},
    {.name = "remove_column", PATH(removed_label), .unit = "label", .help = "Column to remove"},
    {.name = "add_column", PATH(added_label), .unit = "label", .help = "Column to add or replace"},
    {.name = "add_column_value", TEXT(added_value), .unit = "value",
     .help = "Its value in every row"},
    {.name = "copy_column_from", PATH(source_label), .unit = "label",
     .help = "Or the column whose values it takes"},
    {.name = "mend_halves", SWITCH(mend_halves),
     .help = "Change rlnRandomSubset so that all copies of a particle are in one half set"},
    {.name = "particle_diameter", REAL(diameter_angstrom), .unit = "angstrom", .range = "(0, inf)",
     .default_help = "half the box", .help = "For that, picks within a tenth of this are copies"},
    {.name = "center", SWITCH(recentre),
     .help = "Change the origins so that a point of the map lies at each image's centre"},
    {.name = "center_X", REAL(centre_px.x), .unit = "pixels", .default_text = "0",
     .help = "That point along x, from the centre of the map"},
    {.name = "center_Y", REAL(centre_px.y), .unit = "pixels", .default_text = "0",
     .help = "Along y"},
    {.name = "center_Z", REAL(centre_px.z), .unit = "pixels", .default_text = "0",
     .help = "Along z"},

    {.section = "Histograms"},
    {.name = "hist_column", PATH(histogram_label), .unit = "label",
     .help = "Print this column's distribution, and draw it in a file named like --o, with .eps"},
    {.name = "hist_bins", INTEGER(histogram.bin_count), .range = "[-1, 5000]",
     .default_help = "by the spread of the values", .help = "Number of bins"},
    {.name = "hist_min", REAL(histogram.lowest), .default_help = "the lowest value",
     .help = "Start of the bins"},
    {.name = "hist_max", REAL(histogram.highest), .default_help = "the highest value",
     .help = "End of the bins"},
    {.name = "in_percent", SWITCH(histogram.in_percent), .help = "Give shares of all rows"},
    {.name = "show_cumulative", SWITCH(histogram.cumulative), .help = "Give running totals"},

    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

static const firn_command command = {
    .name = "firn_star_handler",
    .summary = "Selects, joins, splits, compares or edits the rows of STAR files, one operation a "
               "call. Without an operation it rewrites its input, which converts a cryoSPARC .cs "
               "file.",
    .example = "--i particles.star --o good.star --select rlnCtfMaxResolution --maxval 5",
    .options = options,
};

int main(int argc, char **argv)
{
    firn_star_handler_args settings = {.lowest = -INFINITY,
                                       .highest = INFINITY,
                                       .histogram = {.lowest = -INFINITY, .highest = INFINITY}};
    return firn_program_main(&command, &firn_star_handler_program, &settings, argc, argv);
}
