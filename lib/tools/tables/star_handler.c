/* From the arguments of firn_star_handler to one operation of this folder. */
#include <glob.h>
#include <string.h>

#include "tools/common/names.h"
#include "tools/tables/settings.h"

#define SPACES " \t\n"

typedef struct {
    const firn_star_handler_args *args;
    char **inputs; /* those of the files, then the passthrough files */
    int input_count;
    firn_table_file *files; /* one, unless files are joined or compared */
    int file_count;
    bool *marks[2]; /* for the rows of the first two */
    firn_table_output output;
    firn_pool pool;
} task;

/* ---- The operations ---- */

static firn_status rewrite(task *t, firn_error *err)
{
    return firn_table_file_write(t->files, &t->output, err);
}

static firn_status keep(task *t, bool marked, firn_error *err)
{
    return firn_table_file_write_marked(t->files, t->marks[0], marked, &t->output, "", err);
}

static firn_status select_range(task *t, firn_error *err)
{
    const firn_star_handler_args *a = t->args;
    FIRN_TRY(firn_mark_range(t->files, a->select_label, a->lowest, a->highest, t->marks[0], err));
    return keep(t, true, err);
}

static firn_status select_text(task *t, firn_error *err)
{
    const firn_star_handler_args *a = t->args;
    FIRN_TRY(firn_mark_substring(t->files, a->text_label, a->included ? a->included : a->excluded,
                                 t->marks[0], err));
    return keep(t, a->included, err);
}

static firn_status discard_outliers(task *t, firn_error *err)
{
    FIRN_TRY(firn_table_output_check(&t->output, "", err));
    FIRN_TRY(firn_mark_outliers(t->files, t->args->discard_label, t->args->discard_deviations,
                                t->marks[0], err));
    return keep(t, false, err);
}

static firn_status remove_duplicates(task *t, firn_error *err)
{
    FIRN_TRY(firn_table_output_check(&t->output, "_removed", err));
    FIRN_TRY(firn_mark_duplicates(t->files, t->args->duplicate_angstrom,
                                  t->args->micrograph_pixel_angstrom, t->marks[0], err));
    FIRN_TRY(keep(t, false, err));
    if (t->args->common.pipeline_control) /* Doppio counts the rows of that file's only block */
        FIRN_TRY(firn_table_file_drop_other_blocks(t->files, err));
    return firn_table_file_write_marked(t->files, t->marks[0], true, &t->output, "_removed", err);
}

static firn_status compare(task *t, firn_error *err)
{
    static const char *const suffixes[] = {"_both", "_only1", "_only2"};
    for (int i = 0; i < 3; i++)
        FIRN_TRY(firn_table_output_check(&t->output, suffixes[i], err));
    FIRN_TRY(firn_mark_matches(t->files, t->args->compared_labels, t->args->compared_distance,
                               t->marks, err));
    for (int i = 0; i < 3; i++)
        FIRN_TRY(firn_table_file_write_marked(&t->files[i / 2], t->marks[i / 2], i == 0, &t->output,
                                              suffixes[i], err));
    return FIRN_OK;
}

static firn_status combine(task *t, firn_error *err)
{
    FIRN_TRY(firn_tables_combine(t->files, t->file_count, &t->pool, err));
    if (t->args->unique_label)
        FIRN_TRY(firn_rows_warn_of_repeats(t->files, t->args->unique_label, err));
    return rewrite(t, err);
}

static firn_status split(task *t, firn_error *err)
{
    return firn_rows_split(t->files, t->args->parts, &t->output, err);
}

static firn_status operate(task *t, firn_error *err)
{
    const firn_star_handler_args *a = t->args;
    for (int i = 0; i < 3; i++) {
        const char *label = a->operated_labels[i];
        if (label && !firn_label_find(label)) /* a misspelt label must not become a column */
            FIRN_TRY(firn_column_require(t->files, label, err));
        if (label)
            FIRN_TRY(a->set_value ? firn_column_fill(t->files, label, a->set_value, err)
                                  : firn_column_scale(t->files, label, a->factor, a->addend, err));
    }
    return rewrite(t, err);
}

static firn_status remove_column(task *t, firn_error *err)
{
    FIRN_TRY(firn_column_remove(t->files, t->args->removed_label, err));
    return rewrite(t, err);
}

static firn_status add_column(task *t, firn_error *err)
{
    const firn_star_handler_args *a = t->args;
    FIRN_TRY(a->source_label ? firn_column_copy(t->files, a->added_label, a->source_label, err)
                             : firn_column_fill(t->files, a->added_label, a->added_value, err));
    return rewrite(t, err);
}

static firn_status mend_halves(task *t, firn_error *err)
{
    FIRN_TRY(firn_rows_mend_halves(t->files, t->args->diameter_angstrom, err));
    return rewrite(t, err);
}

static firn_status recentre(task *t, firn_error *err)
{
    FIRN_TRY(firn_poses_recentre(t->files, t->args->centre_px, err));
    return rewrite(t, err);
}

static firn_status histogram(task *t, firn_error *err)
{
    return firn_rows_histogram(t->files, t->args->histogram_label, t->args->histogram, &t->output,
                               err);
}

/* ---- Choosing one ---- */

typedef firn_status operation(task *t, firn_error *err);

static firn_status choose_operation(const firn_star_handler_args *a, const firn_parsed *parsed,
                                    operation **chosen, firn_error *err)
{
    const struct {
        const char *name;
        bool wanted;
        operation *run;
        const char *settings[6]; /* options that mean nothing without it */
    } operations[] = {
        {"select", a->select_label, select_range, {"minval", "maxval"}},
        {"select_by_str", a->text_label, select_text, {"select_include", "select_exclude"}},
        {"discard_on_stats", a->discard, discard_outliers, {"discard_label", "discard_sigma"}},
        {"remove_duplicates", a->duplicate_angstrom >= 0, remove_duplicates, {NULL}},
        {"compare", a->compared_path, compare, {"label1", "label2", "label3", "max_dist"}},
        {"combine", a->combine, combine, {"check_duplicates"}},
        {"split", a->split, split, {"nr_split", "size_split", "random_order"}},
        {"operate",
         a->operated_labels[0],
         operate,
         {"operate2", "operate3", "set_to", "multiply_by", "add_to"}},
        {"remove_column", a->removed_label, remove_column, {NULL}},
        {"add_column", a->added_label, add_column, {"add_column_value", "copy_column_from"}},
        {"mend_halves", a->mend_halves, mend_halves, {"particle_diameter"}},
        {"center", a->recentre, recentre, {"center_X", "center_Y", "center_Z"}},
        {"hist_column",
         a->histogram_label,
         histogram,
         {"hist_bins", "hist_min", "hist_max", "in_percent", "show_cumulative"}},
    };
    const char *name = NULL;
    *chosen = rewrite;
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        for (const char *const *setting = operations[i].settings; *setting; setting++)
            if (!operations[i].wanted && firn_option_given(parsed, *setting))
                return firn_fail(err, FIRN_BAD_INPUT, "--%s needs --%s", *setting,
                                 operations[i].name);
        if (!operations[i].wanted)
            continue;
        if (name)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--%s and --%s are two operations; run one on the other's output",
                             name, operations[i].name);
        name = operations[i].name;
        *chosen = operations[i].run;
    }
    return FIRN_OK;
}

static firn_status check_settings(const firn_star_handler_args *a, const firn_parsed *parsed,
                                  firn_error *err)
{
    bool scales = firn_option_given(parsed, "multiply_by") || firn_option_given(parsed, "add_to");
    const firn_rule rules[] = {
        {a->lowest > a->highest, "--minval is above --maxval"},
        {a->histogram.lowest >= a->histogram.highest, "--hist_min must be below --hist_max"},
        {a->text_label && !a->included == !a->excluded,
         "--select_by_str needs either --select_include or --select_exclude"},
        {a->compared_path && !a->compared_labels[0], "--compare needs --label1"},
        {a->compared_labels[2] && !a->compared_labels[1], "--label3 needs --label2"},
        {a->split && a->parts.part_count <= 0 && a->parts.part_rows <= 0,
         "--split needs a positive --nr_split or --size_split"},
        {a->operated_labels[0] && !a->set_value == !scales,
         "--operate needs either --set_to, or --multiply_by and --add_to"},
        {a->added_label && !a->added_value == !a->source_label,
         "--add_column needs either --add_column_value or --copy_column_from"},
        {0},
    };
    return firn_rules_check(rules, err);
}

/* Users copy labels from files, with the underscore. */
static void trim_labels(firn_star_handler_args *a)
{
    const char **labels[] = {&a->select_label,       &a->text_label,         &a->discard_label,
                             &a->compared_labels[0], &a->compared_labels[1], &a->compared_labels[2],
                             &a->operated_labels[0], &a->operated_labels[1], &a->operated_labels[2],
                             &a->unique_label,       &a->removed_label,      &a->added_label,
                             &a->source_label,       &a->histogram_label};
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
        if (*labels[i] && **labels[i] == '_')
            ++*labels[i];
}

/* ---- The files ---- */

static firn_status add_input(task *t, const char *path, firn_error *err)
{
    FIRN_TRY(FIRN_RESIZE(t->inputs, t->input_count + 1, err));
    FIRN_TRY(firn_pool_format(&t->pool, &t->inputs[t->input_count], err, "%s", path));
    t->input_count++;
    return FIRN_OK;
}

/* A list has names or patterns between spaces, unless it is the name of one file. */
static firn_status add_inputs(task *t, const char *list, firn_error *err)
{
    if (firn_file_exists(list) || !list[strspn(list, SPACES)])
        return add_input(t, list, err);
    char *copy = NULL;
    firn_status status = firn_pool_format(&t->pool, &copy, err, "%s", list);
    for (char *rest = copy, *word; status == FIRN_OK && (word = strsep(&rest, SPACES));) {
        glob_t found = {0};
        if (*word && glob(word, GLOB_NOCHECK, NULL, &found) != 0)
            status = firn_fail(err, FIRN_IO_ERROR, "cannot list the files '%s'", word);
        for (size_t i = 0; i < found.gl_pathc && status == FIRN_OK; i++)
            status = add_input(t, found.gl_pathv[i], err);
        globfree(&found);
    }
    return status;
}

static firn_status open_files(task *t, firn_error *err)
{
    const firn_star_handler_args *a = t->args;
    FIRN_TRY(a->combine ? add_inputs(t, a->input, err) : add_input(t, a->input, err));
    if (a->compared_path)
        FIRN_TRY(add_input(t, a->compared_path, err));
    int count = t->input_count;
    if (a->passthrough && count > 1)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "--passthrough belongs to one input; convert each .cs file first");
    if (a->passthrough)
        FIRN_TRY(add_inputs(t, a->passthrough, err));
    const char *const *paths = (const char *const *)t->inputs;
    t->output = (firn_table_output){a->output, paths, t->input_count};

    FIRN_TRY(FIRN_TAKE(&t->pool, t->files, count, err));
    t->file_count = count;
    for (int i = 0; i < count; i++) {
        FIRN_TRY(firn_table_file_open(&paths[i], 1 + t->input_count - count, &a->reading,
                                      &t->files[i], err));
        if (i < 2)
            FIRN_TRY(
                FIRN_TAKE(&t->pool, t->marks[i], firn_table_row_count(t->files[i].table), err));
    }
    return FIRN_OK;
}

/* A histogram is only printed. */
static const char *name_output(const void *untyped)
{
    const firn_star_handler_args *given = untyped;
    return given->histogram_label ? NULL : given->output;
}

static const char *name_results(const void *untyped)
{
    const firn_star_handler_args *given = untyped;
    return given->split ? "_split[0-9]+[.]star" : NULL;
}

static firn_status run_program(void *args, firn_error *err)
{
    firn_star_handler_args *a = args;
    operation *chosen = NULL;
    trim_labels(a);
    FIRN_TRY(choose_operation(a, a->common.parsed, &chosen, err));
    FIRN_TRY(check_settings(a, a->common.parsed, err));

    task t = {.args = a};
    firn_status status = open_files(&t, err);
    if (status == FIRN_OK)
        status = chosen(&t, err);
    for (int i = 0; i < t.file_count; i++)
        firn_table_file_close(&t.files[i]);
    free((void *)t.inputs);
    firn_pool_release(&t.pool);
    return status;
}

const firn_program firn_star_handler_program = {.run = run_program,
                                                .name_output = name_output,
                                                .name_results = name_results,
                                                .results_replace_extension = true};
