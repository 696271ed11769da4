/* The command line of firn_select. */
#include <math.h>

#include "tools/program/options.h"
#include "tools/select/select.h"

#define SETTINGS firn_select_args

/* clang-format off */
static const firn_option options[] = {
    {.section = "Files"},
    {.name = "i", PATH(selection.input), .required = true, .unit = "job",
     .help = "A classification's folder, for its last iteration; the STAR file of one iteration; "
             "or any file of particles"},
    {.name = "o", PATH(selection.output), .required = true, .unit = "file.star",
     .help = "The particles that are kept"},
    {.name = "o_map", PATH(selection.output_map), .unit = "file.mrc",
     .help = "A copy of the largest class that is kept, as the next job's reference"},
    {.section = "By class"},
    {.name = "classes", TEXT(selection.classes), .unit = "list",
     .help = "Keep these classes, as 6,7,11-13"},
    {.name = "auto", SWITCH(selection.automatic),
     .help = "Keep the classes that look like particles: one body in a clean background, of the "
             "usual mass and resolution"},
    {.name = "min_score", REAL(selection.least_score), .unit = "score", .default_text = "0.5",
     .range = "[0, 1]", .help = "The lowest score that --auto keeps"},
    {.name = "largest", SWITCH(selection.largest),
     .help = "Of those classes, keep only the one with the most particles; not one that the job "
             "marks as junk, unless --classes names it"},
    {.section = "By particle"},
    {.name = "min_probability", REAL(selection.least_probability), .unit = "probability",
     .range = "[0, 1]",
     .help = "Keep particles whose assignment is at least this probable: by firnClassProbability, "
             "or else by rlnMaxValueProbDistribution"},
    {.name = "component", INTEGER(selection.component), .unit = "number", .range = "[1, 1000]",
     .help = "Keep a range of this component of firn_variability"},
    {.name = "minval", REAL(selection.low), .default_help = "no limit",
     .help = "The range's lower end"},
    {.name = "maxval", REAL(selection.high), .default_help = "no limit",
     .help = "The range's upper end"},
    FIRN_COMMON_OPTIONS,
    {0},
};
/* clang-format on */

const firn_command firn_select_command = {
    .name = "firn_select",
    .summary = "Keeps the particles of chosen classes, of the classes that look good, of certain "
               "assignment, or in a range of a component. A particle must pass every test given.",
    .example = "--i Class2D/job005/ --classes 6,7,11 --o Select/particles.star",
    .options = options,
};

static firn_status run(void *context, firn_error *err)
{
    const firn_select_args *args = context;
    const firn_parsed *parsed = args->common.parsed;
    firn_select_options wish = args->selection;
    bool has_low = firn_option_given(parsed, "minval"),
         has_high = firn_option_given(parsed, "maxval");
    wish.low = has_low ? wish.low : -INFINITY;
    wish.high = has_high ? wish.high : INFINITY;
    const firn_rule rules[] = {
        {wish.component == 0 && (has_low || has_high), "--minval and --maxval need --component"},
        {wish.component > 0 && !has_low && !has_high, "--component needs --minval or --maxval"},
        {wish.low > wish.high, "--minval is above --maxval"},
        {!wish.automatic && firn_option_given(parsed, "min_score"), "--min_score needs --auto"},
        {!wish.classes && !wish.automatic && !wish.largest && wish.component == 0 &&
             !firn_option_given(parsed, "min_probability"),
         "say what to keep: --classes, --auto, --largest, --min_probability or --component"},
        {0},
    };
    FIRN_TRY(firn_rules_check(rules, err));
    firn_selection_outcome own = {0};
    firn_status status = firn_select_particles(&wish, args->outcome ? args->outcome : &own, err);
    firn_selection_outcome_release(&own);
    return status;
}

const firn_program firn_select_program = {.run = run};
