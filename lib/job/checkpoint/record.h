/* What firn adds to an optimiser file: lines of the form "# firn KIND TEXT".
 *
 * They are comments, so that every other reader sees RELION's file. docs/continuing.md defines the
 * format. Every later firn must read it: names here may be added, but never changed. */
#ifndef FIRN_JOB_CHECKPOINT_RECORD_H
#define FIRN_JOB_CHECKPOINT_RECORD_H

#include "base/file.h"
#include "engine/model.h"
#include "job/checkpoint/inputs.h"
#include "job/settings/stored.h"

/* Raise it when an older firn would misread a new checkpoint. */
enum { FIRN_CHECKPOINT_FORMAT = 1 };

/* ---- Writing, in this order. RELION's block goes after the format. ---- */

void firn_record_put_format(firn_text *text);
void firn_record_put_job(const firn_settings *settings, const firn_model *model, bool normalises,
                         firn_text *text);
void firn_record_put_inputs(const firn_input_files *inputs, firn_text *text);
void firn_record_put_file(const char *path, firn_digest digest, firn_text *text);
void firn_record_put_end(firn_text *text); /* the checksum of all the text so far */

/* ---- Reading ---- */

typedef struct {
    const char *name; /* in the optimiser file's folder */
    firn_digest digest;
} firn_recorded_file;

typedef struct {
    const char *name;
    double value;
} firn_recorded_number;

typedef struct {
    int format;      /* 0 for RELION's files, which fill only `arguments` */
    char *arguments; /* the second line, less its "#" */
    uint32_t line;   /* firn_line_identity */
    firn_stored_options stored;
    int file_count, number_count;
    firn_recorded_file *files;
    firn_recorded_number *numbers;
    firn_input_files inputs; /* older checkpoints have none */
    char *text;              /* owns all other strings */
} firn_record;

/* Checks the format and the file's own checksum. *record starts as {0} and is released also after
 * a failure, when its format is set if the file had one. */
FIRN_NODISCARD firn_status firn_record_read(const char *path, firn_record *record, firn_error *err);

void firn_record_release(firn_record *record);

/* Gives `otherwise` if the record has no state of that name. */
double firn_record_number(const firn_record *record, const char *name, double otherwise);

/* Whether the job normalised its images. RELION does not, nor did the first release of firn. */
bool firn_record_normalises(const firn_record *record);

/* Overwrites the parts of the model's sampling and schedule that are recorded. */
void firn_record_apply(const firn_record *record, firn_model *model);

#endif
