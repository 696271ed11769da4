#include "tools/select/select.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/number.h"
#include "job/checkpoint/root_files.h"
#include "report/columns.h"
#include "tools/select/classification.h"
#include "tools/tables/output.h"

enum { MOST_CLASSES = 100000 };

typedef struct {
    const firn_select_options *selection;
    firn_selection_outcome *outcome;
    firn_classification job;
    firn_table_file file;
    bool *marks; /* of the rows that are kept so far */
} chooser;

/* ---- Classes ---- */

static firn_status count_classes(chooser *s, firn_error *err)
{
    firn_selection_outcome *out = s->outcome;
    FIRN_TRY(firn_input_require(&s->file, "rlnClassNumber", err));
    const int64_t *numbers = firn_table_integers(s->file.table, "rlnClassNumber");
    int64_t highest = s->job.class_count, limit = highest > 0 ? highest : MOST_CLASSES;
    for (int64_t row = 0; row < out->particle_count; row++) {
        if (numbers[row] > limit)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s', line %" PRId64 ": rlnClassNumber is %" PRId64
                             ", but there are at most %" PRId64 " classes",
                             s->file.path, firn_table_line(s->file.table, row), numbers[row],
                             limit);
        highest = numbers[row] > highest ? numbers[row] : highest;
    }
    FIRN_TRY(FIRN_ALLOCATE(out->classes, highest, err));
    FIRN_TRY(FIRN_ALLOCATE(out->kept, highest, err));
    out->class_count = (int)highest;
    for (int64_t row = 0; row < out->particle_count; row++)
        if (numbers[row] > 0)
            out->classes[numbers[row] - 1].particle_count++;
    for (int c = 0; c < out->class_count; c++) {
        out->classes[c].marked_junk = firn_class_is_junk(s->job.classes, c);
        out->kept[c] = !s->selection->classes && !out->classes[c].marked_junk;
    }
    return FIRN_OK;
}

static bool parse_class(const char *text, size_t length, int64_t *number)
{
    return strspn(text, "0123456789") >= length && firn_parse_integer(text, length, number) &&
           *number > 0;
}

static firn_status keep_listed(const chooser *s, firn_error *err)
{
    const char *list = s->selection->classes, *item = list + strspn(list, ", ");
    do {
        size_t length = strcspn(item, ", "), dash = strcspn(item, "-, ");
        size_t second = dash < length ? dash + 1 : 0;
        int64_t first = 0, last = 0;
        if (!parse_class(item, dash, &first) ||
            !parse_class(item + second, length - second, &last) || last < first)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--classes '%s': '%.*s' is no class or range of classes; write them "
                             "as 6,7,11-13",
                             list, (int)length, item);
        if (last > s->outcome->class_count)
            return firn_fail(err, FIRN_BAD_INPUT,
                             "--classes: no particle is in class %" PRId64
                             "; the highest class of '%s' is %d",
                             last, s->file.path, s->outcome->class_count);
        for (int64_t number = first; number <= last; number++)
            s->outcome->kept[number - 1] = true;
        item += length + strspn(item + length, ", ");
    } while (*item);
    return FIRN_OK;
}

static void log_classes(const chooser *s)
{
    const firn_selection_outcome *out = s->outcome;
    bool scored = s->selection->automatic;
    firn_text list = {0};
    if (scored)
        firn_log_line(" Class  Particles  Resolution  Clutter  Score");
    for (int c = 0; c < out->class_count; c++) {
        const firn_class_quality *q = &out->classes[c];
        if (out->kept[c])
            firn_text_printf(&list, "%s%d", list.length ? "," : "", c + 1);
        char resolution[16] = "-";
        if (q->resolution_angstrom < 998)
            snprintf(resolution, sizeof resolution, "%.1f A", q->resolution_angstrom);
        if (scored && q->particle_count > 0)
            firn_log_line(" %5d %10" PRId64 " %11s %8.3f %6.2f  %s", c + 1, q->particle_count,
                          resolution, fmin(q->looks.clutter, 9.999), q->score,
                          out->kept[c]                           ? "kept"
                          : q->score < s->selection->least_score ? q->weakness
                                                                 : "");
    }
    if (list.length > 0)
        firn_log_line(" Kept classes: %s", list.bytes);
    firn_text_free(&list);
}

static firn_status keep_classes(chooser *s, firn_error *err)
{
    const firn_select_options *wish = s->selection;
    firn_selection_outcome *out = s->outcome;
    FIRN_TRY(count_classes(s, err));
    if (wish->classes)
        FIRN_TRY(keep_listed(s, err));
    if (wish->automatic)
        FIRN_TRY(firn_classification_judge(&s->job, out->classes, err));
    int64_t most = 0;
    for (int c = 0; c < out->class_count; c++) {
        const firn_class_quality *q = &out->classes[c];
        out->kept[c] &= q->particle_count > 0 &&
                        (!wish->automatic || (q->score >= wish->least_score && !q->marked_junk));
        if (out->kept[c] && q->particle_count > most) {
            most = q->particle_count;
            out->largest_kept = c;
        }
    }
    for (int c = 0; wish->largest && c < out->class_count; c++)
        out->kept[c] &= c == out->largest_kept;
    log_classes(s);
    if (most == 0 && wish->automatic)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "no class of '%s' looks like a particle: none has a score of %g. Look at "
                         "them in the job's report.html, and choose with --classes",
                         s->file.path, wish->least_score);
    const int64_t *numbers = firn_table_integers(s->file.table, "rlnClassNumber");
    for (int64_t row = 0; row < out->particle_count; row++)
        s->marks[row] = numbers[row] > 0 && out->kept[numbers[row] - 1];
    return FIRN_OK;
}

/* ---- Columns ---- */

static firn_status keep_range(chooser *s, const char *label, double low, double high,
                              firn_error *err)
{
    double *values = NULL, least = INFINITY, most = -INFINITY;
    int64_t within = 0;
    firn_status status = firn_input_scores(&s->file, label, &values, err);
    for (int64_t row = 0; status == FIRN_OK && row < s->outcome->particle_count; row++) {
        bool passes = values[row] >= low && values[row] <= high;
        s->marks[row] &= passes;
        within += passes;
        least = fmin(least, values[row]);
        most = fmax(most, values[row]);
    }
    free(values);
    if (status == FIRN_OK)
        firn_log_line(" %s runs from %g to %g, and %" PRId64 " particles pass", label, least, most,
                      within);
    return status;
}

static firn_status keep_ranges(chooser *s, firn_error *err)
{
    const firn_select_options *wish = s->selection;
    if (wish->least_probability > 0) {
        const char *label = firn_table_has(s->file.table, "firnClassProbability")
                                ? "firnClassProbability"
                                : "rlnMaxValueProbDistribution";
        FIRN_TRY(keep_range(s, label, wish->least_probability, INFINITY, err));
    }
    firn_phrase label;
    snprintf(label.text, sizeof label.text, "firnComponent%d", wish->component);
    return wish->component > 0 ? keep_range(s, label.text, wish->low, wish->high, err) : FIRN_OK;
}

/* ---- Output ---- */

/* The job has the same results under other names too, and earlier iterations. */
static firn_status spare_job(const chooser *s, const char *option, const char *path,
                             firn_error *err)
{
    firn_job_path root = s->job.stem;
    firn_error ignored;
    char *last = strrchr(root.text, '_');
    if (last && firn_root_iteration_in(last) >= 0 && !strchr(last, '/'))
        *last = '\0';
    if (!path || !root.text[0] || firn_root_spare_input(root.text, path, &ignored) == FIRN_OK)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "writing '%s' would replace a file of the job '%s'; give another %s", path,
                     root.text, option);
}

static firn_status check_map_name(const chooser *s, firn_error *err)
{
    const char *path = s->selection->output_map;
    if (!firn_ends_with(path, ".mrc"))
        return firn_fail(err, FIRN_BAD_INPUT, "--o_map '%s': the name must end in .mrc", path);
    FIRN_TRY(firn_folder_prepare_for(path, err));
    const char *const *names = firn_table_texts(s->job.classes, "rlnReferenceImage");
    for (int c = 0; c < s->job.class_count; c++)
        if (firn_file_is_same(path, firn_job_named_file(s->job.stem.text, names[c]).text))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "writing '%s' would replace class %d; give another --o_map", path,
                             c + 1);
    return FIRN_OK;
}

static firn_status write_files(const chooser *s, const firn_table_output *output, firn_error *err)
{
    const char *path = s->selection->output_map;
    firn_mrc map = {0};
    firn_status status =
        path ? firn_classification_read(&s->job, s->outcome->largest_kept, &map, err) : FIRN_OK;
    if (status == FIRN_OK && output->path)
        status = firn_table_file_write_marked(&s->file, s->marks, true, output, "", err);
    if (status == FIRN_OK && path)
        status = map.nz > 1
                     ? firn_mrc_write_map_at(path, map.values, map.nx, map.pixel_angstrom,
                                             map.origin, err)
                     : firn_mrc_write_stack(path, map.values, map.nx, 1, map.pixel_angstrom, err);
    if (status == FIRN_OK && path)
        firn_log_line(" Written: %s, which is class %d", path, s->outcome->largest_kept + 1);
    firn_mrc_free(&map);
    return status;
}

static firn_status choose(chooser *s, firn_error *err)
{
    const firn_select_options *wish = s->selection;
    firn_selection_outcome *out = s->outcome;
    FIRN_TRY(firn_classification_find(wish->input, &s->job, err));
    firn_job_path model = firn_saved_set_model(s->job.stem.text);
    firn_job_path optimiser = firn_job_file(s->job.stem.text, "_optimiser.star");
    const char *inputs[] = {s->job.particles.text, wish->input, model.text, optimiser.text};
    const firn_table_output output = {wish->output, inputs, 4};
    if (wish->output)
        FIRN_TRY(firn_table_output_check(&output, "", err));
    FIRN_TRY(firn_table_file_open(inputs, 1, &(firn_table_options){0}, &s->file, err));
    if (wish->automatic || wish->output_map)
        FIRN_TRY(firn_classification_open(&s->job, wish->automatic ? "--auto" : "--o_map", err));
    else if (wish->largest && model.text[0] && s->job.stem.text[0])
        FIRN_TRY(firn_classification_open(&s->job, "--largest", err));
    if (wish->output_map)
        FIRN_TRY(check_map_name(s, err));
    FIRN_TRY(spare_job(s, "--o", wish->output, err));
    FIRN_TRY(spare_job(s, "--o_map", wish->output_map, err));

    out->particle_count = firn_table_row_count(s->file.table);
    FIRN_TRY(FIRN_ALLOCATE(s->marks, out->particle_count, err));
    memset(s->marks, true, (size_t)out->particle_count);
    if (wish->classes || wish->automatic || wish->largest || wish->output_map)
        FIRN_TRY(keep_classes(s, err));
    FIRN_TRY(keep_ranges(s, err));
    for (int64_t row = 0; row < out->particle_count; row++)
        out->kept_count += s->marks[row];
    if (out->kept_count == 0)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "the selection keeps none of the %" PRId64 " particles of '%s'; widen it",
                         out->particle_count, s->file.path);
    firn_log_line(" Kept %" PRId64 " of the %" PRId64 " particles of %s", out->kept_count,
                  out->particle_count, s->file.path);
    return write_files(s, &output, err);
}

firn_status firn_select_particles(const firn_select_options *selection,
                                  firn_selection_outcome *outcome, firn_error *err)
{
    chooser s = {.selection = selection, .outcome = outcome};
    *outcome = (firn_selection_outcome){0};
    firn_status status = choose(&s, err);
    free(s.marks);
    firn_table_file_close(&s.file);
    firn_classification_release(&s.job);
    return status;
}

void firn_selection_outcome_release(firn_selection_outcome *outcome)
{
    free(outcome->classes);
    free(outcome->kept);
    *outcome = (firn_selection_outcome){0};
}
