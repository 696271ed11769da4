#include "tools/extract/stamp.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/stack.h"

/* Those that choose or move the picks show in the rows. */
static void describe_settings(const firn_picks *picks, firn_text *text)
{
    const firn_extract_settings *s = picks->settings;
    const firn_finish_settings *f = &s->finish;
    firn_text_printf(text, "%d %d %d %d %d %d %d %d\n", s->box_px, s->ctf_box_px, s->premultiply,
                     s->phase_flip, s->intact_first_peak, s->float16, s->micrograph_ctfs,
                     picks->keeps_optics);
    firn_text_printf(text, "%d %d %d %d %a %a %a %d\n", f->scale_px, f->window_px, f->normalise,
                     f->keep_ramp, f->background_radius_px, f->white_dust_sigma,
                     f->black_dust_sigma, f->invert);
    firn_text_printf(text, "%d %d %a\n", s->helix.enabled, !s->particles_path,
                     s->helix.outer_diameter_angstrom);
}

static firn_status describe_row(const firn_table *table, int64_t row, firn_text *text,
                                firn_error *err)
{
    firn_table *copy = NULL;
    FIRN_TRY(firn_table_copy(table, &copy, err));
    firn_status status = firn_table_select_rows(copy, &row, 1, err);
    if (status == FIRN_OK)
        status = firn_table_format(copy, text, err);
    firn_table_free(copy);
    return status;
}

static firn_status describe_inputs(const firn_picks *picks, int micrograph, const firn_table *rows,
                                   firn_text *text, firn_error *err)
{
    const firn_micrographs *micrographs = &picks->micrographs;
    int64_t group = firn_table_integers(micrographs->table, "rlnOpticsGroup")[micrograph];
    FIRN_TRY(firn_table_format(rows, text, err));
    FIRN_TRY(describe_row(micrographs->table, micrograph, text, err));
    FIRN_TRY(describe_row(micrographs->optics, group - 1, text, err));
    if (picks->keeps_optics)
        FIRN_TRY(firn_table_format(picks->optics, text, err));
    return firn_text_check(text, err);
}

firn_status firn_stamp_make(const firn_picks *picks, int micrograph, const firn_table *rows,
                            const char *stack_path, firn_stamp *stamp, firn_error *err)
{
    firn_text text = {0};
    firn_digest digest = {0};
    firn_text_printf(&text, "%s\n", stack_path);
    describe_settings(picks, &text);
    firn_status status = describe_inputs(picks, micrograph, rows, &text, err);
    firn_digest_add(&digest, text.bytes, text.length);
    firn_text_free(&text);
    FIRN_TRY(status);

    size_t length = (size_t)snprintf(stamp->text, sizeof stamp->text,
                                     "Settings and picks %08" PRIx32 ";", digest.checksum);
    char *path = NULL;
    bool beside_star = false;
    struct stat file;
    if (firn_locate_file(firn_micrograph_name(&picks->micrographs, micrograph),
                         picks->micrographs.path, &path, &beside_star, err) == FIRN_OK &&
        stat(path, &file) == 0)
        (void)snprintf(stamp->text + length, sizeof stamp->text - length,
                       " micrograph %jd %jd.%09ld;", (intmax_t)file.st_size,
                       (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
    free(path);
    return FIRN_OK;
}

bool firn_stamp_is_in(const firn_stamp *stamp, const char *star_path)
{
    char *text = NULL;
    size_t size = 0;
    firn_error ignored;
    bool found =
        firn_file_read(star_path, &text, &size, &ignored) == FIRN_OK && strstr(text, stamp->text);
    free(text);
    return found;
}
