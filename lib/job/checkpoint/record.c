#include "job/checkpoint/record.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/number.h"
#include "methods/ctf/method.h"
#include "methods/helix/state.h"

#define PREFIX "# firn "

typedef enum { SWITCH, INTEGER, REAL } field_type;

/* The parts of a model that the record draws on. Those that it lacks are zeros. */
typedef struct {
    firn_schedule schedule;
    firn_sampling sampling;
    firn_ctf_progress ctf;
    firn_axial_grid axial;
} recorded_state;

static recorded_state state_of(const firn_model *model)
{
    recorded_state state = {.schedule = model->schedule, .sampling = model->sampling};
    if (firn_ctf_progress_of(model))
        state.ctf = *firn_ctf_progress_of(model);
    if (firn_axial_grid_of(model))
        state.axial = *firn_axial_grid_of(model);
    return state;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): a member's name cannot take parentheses */
#define FIELD(name, member)                                                                        \
    {                                                                                              \
        name, offsetof(recorded_state, member),                                                    \
            _Generic(((recorded_state *)0)->member, bool                                           \
                     : SWITCH, int                                                                 \
                     : INTEGER, double                                                             \
                     : REAL)                                                                       \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* What RELION's labels lack, or round where the last digit may decide the size of a grid or a
 * test for convergence. */
static const struct {
    const char *name;
    size_t offset;
    field_type type;
} fields[] = {
    FIELD("iteration", schedule.iteration),
    FIELD("fine_enough", schedule.fine_enough),
    FIELD("ctf_fit_shell", ctf.shell),
    FIELD("ctf_fit_order", ctf.order),
    FIELD("accuracy_angles", schedule.accuracy_deg),
    FIELD("accuracy_offsets", schedule.accuracy_angstrom),
    FIELD("changes_offsets", schedule.changes.offset_angstrom),
    FIELD("smallest_changes_angles", schedule.smallest_changes.orientation_deg),
    FIELD("smallest_changes_offsets", schedule.smallest_changes.offset_angstrom),
    FIELD("smallest_changes_classes", schedule.smallest_changes.class_share),
    FIELD("perturbation", sampling.perturbation),
    FIELD("offset_range", sampling.steps.offset_range_angstrom),
    FIELD("offset_step", sampling.steps.offset_step_angstrom),
    FIELD("original_offset_range", sampling.original.offset_range_angstrom),
    FIELD("original_offset_step", sampling.original.offset_step_angstrom),
    FIELD("sigma_rot", sampling.sigma_rot_deg),
    FIELD("sigma_tilt", sampling.sigma_tilt_deg),
    FIELD("sigma_psi", sampling.sigma_psi_deg),
    FIELD("axial_step", axial.step_angstrom),
    FIELD("axial_reach", axial.reach),
    FIELD("off_grid", sampling.off_grid),
    FIELD("changes_angles", schedule.changes.orientation_deg),
    FIELD("fsc_sum", schedule.fsc_sum),
    FIELD("fsc_gain", schedule.fsc_gain),
    FIELD("is_last", schedule.is_last),
    FIELD("revival_iteration", schedule.revival_iteration),
};

enum { FIELD_COUNT = sizeof fields / sizeof fields[0] };

/* ---- Writing ---- */

static void put_escaped(const char *value, firn_text *text)
{
    for (; *value; value++) {
        if (*value == '\\' || *value == '\n' || *value == '\r')
            firn_text_printf(text, "\\%c", *value == '\n' ? 'n' : *value == '\r' ? 'r' : '\\');
        else
            firn_text_append(text, value, 1);
    }
    firn_text_append(text, "\n", 1);
}

void firn_record_put_format(firn_text *text)
{
    firn_text_printf(text, PREFIX "format %d\n", FIRN_CHECKPOINT_FORMAT);
}

void firn_record_put_job(const firn_settings *settings, const firn_model *model, bool normalises,
                         firn_text *text)
{
    firn_text_printf(text, "\n" PREFIX "line %08" PRIx32 "\n", firn_line_identity(settings->typed));
    firn_stored_options stored;
    firn_settings_store(settings, &stored);
    for (int i = 0; i < stored.count; i++) {
        const firn_stored_option *option = &stored.options[i];
        firn_text_printf(text, PREFIX "option %s%s", option->name, *option->value ? " " : "");
        put_escaped(option->value, text);
    }
    recorded_state state = state_of(model);
    for (int i = 0; i < FIELD_COUNT; i++) {
        const void *field = (const char *)&state + fields[i].offset;
        double value = fields[i].type == REAL      ? *(const double *)field
                       : fields[i].type == INTEGER ? *(const int *)field
                                                   : *(const bool *)field;
        firn_text_printf(text, PREFIX "state %s %.17g\n", fields[i].name, value);
    }
    firn_text_printf(text, PREFIX "state normalises %d\n", normalises);
}

void firn_record_put_inputs(const firn_input_files *inputs, firn_text *text)
{
    for (int i = 0; i < inputs->count; i++) {
        const firn_input_file *file = &inputs->files[i];
        if (file->digest.bytes < 0)
            continue;
        firn_text_printf(text, PREFIX "input %" PRId64 " %08" PRIx32 " %d ", file->digest.bytes,
                         file->digest.checksum, file->sample_count);
        put_escaped(file->path, text);
    }
}

void firn_record_put_file(const char *path, firn_digest digest, firn_text *text)
{
    firn_text_printf(text, PREFIX "file %" PRId64 " %08" PRIx32 " ", digest.bytes, digest.checksum);
    put_escaped(path + firn_path_folder_length(path), text);
}

static firn_phrase last_line(const char *bytes, size_t size)
{
    firn_digest digest = {0};
    firn_digest_add(&digest, bytes, size);
    firn_phrase line;
    snprintf(line.text, sizeof line.text, PREFIX "end %08" PRIx32 "\n", digest.checksum);
    return line;
}

void firn_record_put_end(firn_text *text)
{
    firn_text_printf(text, "%s", last_line(firn_text_string(text), text->length).text);
}

/* ---- Reading ---- */

/* Ends the text at its first `separator`, and gives what follows; "" if nothing does. */
static char *cut(char *text, const char *separator)
{
    text += strcspn(text, separator);
    if (*text)
        *text++ = '\0';
    return text;
}

static char *unescape(char *value)
{
    char *out = value;
    for (const char *in = value; *in; in++) {
        bool escaped = *in == '\\' && in[1];
        in += escaped;
        *out++ = (char)(escaped && *in == 'n' ? '\n' : escaped && *in == 'r' ? '\r' : *in);
    }
    *out = '\0';
    return value;
}

static firn_status check_text(const char *path, size_t size, firn_record *record, firn_error *err)
{
    static const char mark[] = "\n" PREFIX "format ";
    const char *format = strstr(record->text, mark);
    if (!format)
        return FIRN_OK;
    record->format = (int)fmax(1, fmin(strtod(format + strlen(mark), NULL), INT_MAX));
    if (record->format > FIRN_CHECKPOINT_FORMAT)
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' is a checkpoint of format %d, but firn %s reads formats up to %d; "
                         "continue it with a newer firn",
                         path, record->format, FIRN_VERSION, FIRN_CHECKPOINT_FORMAT);
    size_t end_length = strlen(last_line("", 0).text);
    if (size >= end_length && strcmp(record->text + size - end_length,
                                     last_line(record->text, size - end_length).text) == 0)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT,
                     "'%s' is cut short or was altered. If that was meant, delete its line '" PREFIX
                     "format %d', and it is read as one of RELION's",
                     path, record->format);
}

static firn_digest read_digest(const char *bytes, const char *checksum)
{
    return (firn_digest){strtoll(bytes, NULL, 10), (uint32_t)strtoul(checksum, NULL, 16)};
}

/* Kinds that are unknown come from a later firn, and are safe to pass over in this format. */
static firn_status read_line(char *kind, firn_record *record, firn_error *err)
{
    char *first = cut(kind, " "), *rest = cut(first, " ");
    double value = 0;
    if (strcmp(kind, "line") == 0) {
        record->line = (uint32_t)strtoul(first, NULL, 16);
    } else if (strcmp(kind, "option") == 0) {
        firn_stored_add(&record->stored, first, unescape(rest));
    } else if (strcmp(kind, "state") == 0 && firn_parse_real(rest, strlen(rest), &value)) {
        record->numbers[record->number_count++] = (firn_recorded_number){first, value};
    } else if (strcmp(kind, "file") == 0) {
        char *name = unescape(cut(rest, " "));
        record->files[record->file_count++] = (firn_recorded_file){name, read_digest(first, rest)};
    } else if (strcmp(kind, "input") == 0) {
        char *samples = cut(rest, " "), *path = unescape(cut(samples, " "));
        int sample_count = (int)fmax(0, fmin(strtod(samples, NULL), UINT16_MAX));
        return firn_input_files_add(&record->inputs, path, sample_count, read_digest(first, rest),
                                    err);
    }
    return FIRN_OK;
}

firn_status firn_record_read(const char *path, firn_record *record, firn_error *err)
{
    size_t size = 0;
    FIRN_TRY(firn_file_read(path, &record->text, &size, err));
    FIRN_TRY(check_text(path, size, record, err));
    int64_t most = 0;
    for (const char *at = strstr(record->text, PREFIX); at; at = strstr(at + 1, PREFIX))
        most++;
    FIRN_TRY(FIRN_ALLOCATE(record->files, most, err));
    FIRN_TRY(FIRN_ALLOCATE(record->numbers, most, err));

    char *line = cut(record->text, "\n"), *next = cut(line, "\n");
    record->arguments = line + (*line == '#' ? 1 : strlen(line));
    while (record->format > 0 && *next) {
        line = next;
        next = cut(line, "\n");
        if (strncmp(line, PREFIX, strlen(PREFIX)) == 0)
            FIRN_TRY(read_line(line + strlen(PREFIX), record, err));
    }
    return FIRN_OK;
}

void firn_record_release(firn_record *record)
{
    free(record->files);
    free(record->numbers);
    firn_input_files_release(&record->inputs);
    free(record->text);
    *record = (firn_record){0};
}

double firn_record_number(const firn_record *record, const char *name, double otherwise)
{
    for (int i = 0; i < record->number_count; i++)
        if (strcmp(record->numbers[i].name, name) == 0)
            return record->numbers[i].value;
    return otherwise;
}

bool firn_record_normalises(const firn_record *record)
{
    return firn_record_number(record, "normalises", 0) != 0;
}

void firn_record_apply(const firn_record *record, firn_model *model)
{
    recorded_state state = state_of(model);
    for (int i = 0; i < FIELD_COUNT; i++) {
        void *field = (char *)&state + fields[i].offset;
        double value = firn_record_number(record, fields[i].name, NAN);
        if (isnan(value))
            continue;
        if (fields[i].type == REAL)
            *(double *)field = value;
        else if (fields[i].type == INTEGER)
            *(int *)field = (int)fmax(0, fmin(value, INT_MAX));
        else
            *(bool *)field = value != 0;
    }
    model->schedule = state.schedule;
    model->sampling = state.sampling;
    if (firn_ctf_progress_of(model))
        *firn_ctf_progress_of(model) = state.ctf;
    if (firn_axial_grid_of(model))
        *firn_axial_grid_of(model) = state.axial;
}
