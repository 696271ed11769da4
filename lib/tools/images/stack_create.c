#include "tools/images/stack_create.h"

#include <inttypes.h>
#include <omp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/log.h"
#include "base/pipeline.h"
#include "base/progress.h"
#include "base/sort.h"
#include "tools/common/names.h"
#include "tools/images/listing.h"

/* Images that are moved together, for each thread. */
enum { BATCH_IMAGES = 8 };

/* A row of the table, on its way. */
typedef struct {
    int32_t stack; /* of the output */
    firn_listed_image source;
    int64_t row, place;
    double shift_px[2], psi_deg; /* to apply */
} transfer;

typedef struct {
    const firn_stack_settings *settings;
    firn_listing listing;
    firn_key_set stacks; /* the outputs' paths */
    char *star_path;
    transfer *transfers; /* by row, and later by stack and then in the order of the input's files */

    int batch_size;
    firn_density *images, *moved; /* [batch] */
    firn_mrc_writer *writer;
    firn_progress progress;
} stacking;

/* ---- Where the images go ---- */

/* A micrograph's folders are kept, but may not lead out of the output's. */
static firn_status name_stack(stacking *job, const char *micrograph, int32_t *stack,
                              firn_error *err)
{
    const char *root = job->settings->output_root;
    char *path = NULL;
    FIRN_TRY(firn_format(&path, err, "%s%s%.*s.mrcs", root, micrograph ? "_" : "",
                         micrograph ? (int)firn_length_without_extension(micrograph) : 0,
                         micrograph ? micrograph : ""));
    for (char *up = path + strlen(root); (up = strstr(up, "/../"));)
        up[1] = up[2] = '_';
    firn_status status = firn_key_set_add(&job->stacks, path, strlen(path), stack, err);
    free(path);
    return status;
}

static firn_status route_rows(stacking *job, firn_error *err)
{
    const firn_listing *listing = &job->listing;
    const char *const *micrographs = NULL;
    if (!listing->table || strcmp(listing->label, "rlnImageName") != 0)
        return firn_fail(err, FIRN_BAD_INPUT, "'%s' is no STAR file with rlnImageName",
                         listing->name);
    if (job->settings->splits &&
        !(micrographs = firn_table_texts(listing->table, "rlnMicrographName")))
        return firn_fail(err, FIRN_BAD_INPUT,
                         "'%s' lacks rlnMicrographName, which --split_per_micrograph needs",
                         listing->name);
    FIRN_TRY(FIRN_ALLOCATE(job->transfers, listing->count, err));
    int32_t stack = 0;
    for (int64_t row = 0; row < listing->count; row++) {
        if (row == 0 || (micrographs && strcmp(micrographs[row], micrographs[row - 1]) != 0))
            FIRN_TRY(name_stack(job, micrographs ? micrographs[row] : NULL, &stack, err));
        job->transfers[row] =
            (transfer){.stack = stack, .source = listing->images[row], .row = row};
    }
    return FIRN_OK;
}

static const firn_mrc_layout *layout_of(const stacking *job, const transfer *t)
{
    return &job->listing.files[t->source.file].layout;
}

/* last is [stack], and starts as NULL. */
static firn_status find_places(stacking *job, const transfer **last, firn_error *err)
{
    const firn_listing *listing = &job->listing;
    for (transfer *t = job->transfers; t < job->transfers + listing->count; t++) {
        const transfer *before = last[t->stack];
        const firn_mrc_layout *own = layout_of(job, t),
                              *other = layout_of(job, before ? before : t);
        bool is_map = t->source.section == FIRN_WHOLE_FILE && own->nz > 1;
        if (is_map || own->nx != other->nx || own->ny != other->ny)
            return firn_fail(err, FIRN_BAD_INPUT, "'%s', line %" PRId64 ": '%s' %s", listing->name,
                             firn_table_line(listing->table, t->row),
                             listing->files[t->source.file].path,
                             is_map ? "is a map, and no image"
                                    : "has another box than the images before it; select the "
                                      "optics groups in turn");
        t->place = before ? before->place + 1 : 0;
        last[t->stack] = t;
    }
    return FIRN_OK;
}

static firn_status spare_inputs(const stacking *job, firn_key_set *files, firn_error *err)
{
    int32_t number = 0;
    FIRN_TRY(firn_number_file(files, job->listing.name, &number, err));
    for (int32_t f = 0; f < job->listing.file_names.count; f++)
        FIRN_TRY(firn_number_file(files, job->listing.files[f].path, &number, err));
    for (int32_t s = 0; s <= job->stacks.count; s++) {
        const char *path =
            s < job->stacks.count ? firn_key_set_text(&job->stacks, s) : job->star_path;
        FIRN_TRY(firn_claim_output_file(files, path, err));
    }
    return FIRN_OK;
}

/* ---- How they move ---- */

/* Takes what is applied off the table's origins, which are in angstrom or, in old files, pixels. */
static firn_status take_shifts(stacking *job, int axis, firn_error *err)
{
    static const char *const labels[2][2] = {{"rlnOriginXAngst", "rlnOriginX"},
                                             {"rlnOriginYAngst", "rlnOriginY"}};
    const firn_listing *listing = &job->listing;
    bool in_pixels = !firn_table_has(listing->table, labels[axis][0]);
    const char *label = labels[axis][in_pixels];
    double *origins = NULL;
    if (!firn_table_has(listing->table, label))
        return FIRN_OK;
    FIRN_TRY(firn_table_require_finite(listing->table, (const char *[]){label, NULL}, listing->name,
                                       err));
    FIRN_TRY(firn_table_edit_reals(listing->table, label, &origins, err));
    for (int64_t row = 0; row < listing->count; row++) {
        double unit = in_pixels ? 1 : firn_listing_pixel_angstrom(listing, row);
        if (!(unit > 0))
            return firn_fail(err, FIRN_BAD_INPUT,
                             "'%s' has %s, but neither its optics table nor '%s' has a pixel size",
                             listing->name, label, listing->files[listing->images[row].file].path);
        double shift_px = job->settings->aligns ? origins[row] / unit : round(origins[row] / unit);
        job->transfers[row].shift_px[axis] = shift_px;
        origins[row] = job->settings->aligns ? 0 : origins[row] - shift_px * unit;
    }
    return FIRN_OK;
}

static firn_status take_turns(stacking *job, firn_error *err)
{
    static const char *const labels[] = {"rlnAnglePsi", NULL};
    const firn_listing *listing = &job->listing;
    double *psi_deg = NULL;
    if (!firn_table_has(listing->table, labels[0]))
        return FIRN_OK;
    FIRN_TRY(firn_table_require_finite(listing->table, labels, listing->name, err));
    FIRN_TRY(firn_table_edit_reals(listing->table, labels[0], &psi_deg, err));
    for (int64_t row = 0; row < listing->count; row++) {
        job->transfers[row].psi_deg = psi_deg[row];
        psi_deg[row] = 0;
    }
    return FIRN_OK;
}

static firn_status plan(stacking *job, firn_error *err)
{
    const firn_stack_settings *s = job->settings;
    FIRN_TRY(firn_rules_check(
        (firn_rule[]){{s->centres && s->aligns,
                       "give --apply_transformation or --apply_rounded_offsets_only, not both"},
                      {0}},
        err));
    FIRN_TRY(firn_format(&job->star_path, err, "%s.star", s->output_root));
    FIRN_TRY(firn_listing_open(s->particles_path, &job->listing, err));
    FIRN_TRY(route_rows(job, err));

    const transfer **last = NULL;
    firn_key_set files = {0};
    FIRN_TRY(FIRN_ALLOCATE(last, job->stacks.count, err));
    firn_status status = find_places(job, last, err);
    if (status == FIRN_OK)
        status = spare_inputs(job, &files, err);
    free((void *)last);
    firn_key_set_free(&files);
    FIRN_TRY(status);
    for (int axis = 0; (s->centres || s->aligns) && axis < 2; axis++)
        FIRN_TRY(take_shifts(job, axis, err));
    return s->aligns ? take_turns(job, err) : FIRN_OK;
}

/* ---- Copying ---- */

static int compare_transfers(const void *left, const void *right)
{
    const transfer *a = left, *b = right;
    if (a->stack != b->stack)
        return FIRN_ORDER(a->stack, b->stack);
    if (a->source.file != b->source.file)
        return FIRN_ORDER(a->source.file, b->source.file);
    if (a->source.section != b->source.section)
        return FIRN_ORDER(a->source.section, b->source.section);
    return FIRN_ORDER(a->row, b->row);
}

/* The writer refuses values that are not finite, but does not know where they came from. */
static firn_status copy_batch(stacking *job, const transfer *first, int count, firn_error *err)
{
    bool moves = job->settings->centres || job->settings->aligns;
    for (int i = 0; i < count; i++) {
        FIRN_TRY(firn_listing_read(&job->listing, first[i].row, &job->images[i], err));
        if (moves)
            FIRN_TRY(firn_density_shape(&job->moved[i], job->images[i].extent, err));
    }
#pragma omp parallel for if (moves)
    for (int i = 0; i < (moves ? count : 0); i++)
        firn_frame_align(job->images[i].values, job->images[i].extent, first[i].shift_px,
                         first[i].psi_deg, job->moved[i].values);
    for (int i = 0; i < count; i++)
        FIRN_TRY_IN(firn_mrc_writer_place(job->writer, first[i].place,
                                          (moves ? job->moved : job->images)[i].values, 1, err),
                    err, "copying '%s'", firn_listing_describe(&job->listing, first[i].row));
    firn_progress_add(&job->progress, count);
    return firn_pipeline_check_stop(err);
}

static firn_status write_stack(stacking *job, const transfer *first, int64_t count, firn_error *err)
{
    const char *path = firn_key_set_text(&job->stacks, first->stack);
    firn_mrc_layout layout = {.nx = layout_of(job, first)->nx,
                              .ny = layout_of(job, first)->ny,
                              .pixel_angstrom =
                                  firn_listing_pixel_angstrom(&job->listing, first->row),
                              .is_stack = true,
                              .float16 = job->settings->float16};
    FIRN_TRY(firn_folder_prepare_for(path, err));
    FIRN_TRY(firn_mrc_writer_open(path, &layout, &job->writer, err));
    for (int64_t done = 0; done < count; done += job->batch_size)
        FIRN_TRY(
            copy_batch(job, first + done, (int)firn_least(job->batch_size, count - done), err));
    firn_mrc_writer *writer = job->writer;
    job->writer = NULL;
    return firn_mrc_writer_commit(writer, err);
}

static firn_status write_all(stacking *job, firn_error *err)
{
    firn_listing *listing = &job->listing;
    const transfer *all = job->transfers;
    FIRN_TRY(FIRN_ALLOCATE(job->images, 2 * job->batch_size, err));
    job->moved = job->images + job->batch_size;
    qsort(job->transfers, (size_t)listing->count, sizeof *all, compare_transfers);
    firn_progress_start(&job->progress, "Images", listing->count);
    for (int64_t first = 0, end = 0; first < listing->count; first = end) {
        while (end < listing->count && all[end].stack == all[first].stack)
            end++;
        FIRN_TRY(write_stack(job, all + first, end - first, err));
    }
    firn_progress_finish(&job->progress);
    for (const transfer *t = all; t < all + listing->count; t++)
        firn_name_image(listing->table, listing->label, t->row, t->place,
                        firn_key_set_text(&job->stacks, t->stack));
    FIRN_TRY(firn_star_write(listing->document, job->star_path, err));
    firn_log_line(" Written out: %" PRId64 " images in %d stack%s, and %s", listing->count,
                  job->stacks.count, job->stacks.count == 1 ? "" : "s", job->star_path);
    return FIRN_OK;
}

static firn_status run_program(void *settings, firn_error *err)
{
    stacking job = {.settings = settings, .batch_size = BATCH_IMAGES * omp_get_max_threads()};
    firn_status status = plan(&job, err);
    if (status == FIRN_OK)
        status = write_all(&job, err);
    firn_mrc_writer_discard(job.writer);
    for (int i = 0; job.images && i < 2 * job.batch_size; i++)
        firn_density_release(&job.images[i]);
    free(job.images);
    free(job.transfers);
    free(job.star_path);
    firn_key_set_free(&job.stacks);
    firn_listing_release(&job.listing);
    return status;
}

/* An earlier table must not be left to name the images of a new stack. */
const firn_program firn_stack_create_program = {.run = run_program, .results = "[.]star"};
