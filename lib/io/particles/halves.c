/* The two independent half sets of a gold-standard refinement. */
#include <inttypes.h>

#include "base/log.h"
#include "base/offenders.h"
#include "base/random.h"
#include "io/particles/particles.h"

#define AFRESH                                                                                     \
    "remove the column rlnRandomSubset to split the particles afresh, with firn_star_handler "     \
    "--remove_column"
#define MOST_DIVIDED_SHARE 0.01

static bool is_half(int32_t half)
{
    return half == 1 || half == 2;
}

static int32_t draw_half(uint32_t seed, int64_t id)
{
    firn_draw_key key = {seed, FIRN_DRAW_HALF_SET, 0, id};
    return firn_random_uniform(key, 0) < 0.5 ? 1 : 2;
}

/* ---- Copies in both halves ---- */

enum { IN_BOTH = 1 | 2 };

typedef struct {
    uint8_t *halves; /* [first copy]: the halves of its copies, as bits */
    int64_t particle_count;
    firn_offenders divided;
} division;

/* The caller frees found->halves. */
static firn_status find_divided(const firn_particles *p, const int64_t *first_copy, division *found,
                                firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(found->halves, p->count, err));
    for (int64_t id = 0; id < p->count; id++) {
        int64_t first = first_copy[id];
        found->particle_count += first == id;
        if (!is_half(p->half[id]) || found->halves[first] == IN_BOTH)
            continue;
        found->halves[first] |= (uint8_t)p->half[id];
        if (found->halves[first] == IN_BOTH)
            firn_offenders_add(
                &found->divided, "lines %" PRId64 " and %" PRId64 ": image %d of '%s'",
                p->line[first], p->line[id], p->image_index[id] + 1, p->stack_names[p->stack[id]]);
    }
    return FIRN_OK;
}

/* The draw ignores the job's seed, so that separate jobs for the two halves agree. */
static void move_together(firn_particles *p, const division *found)
{
    for (int64_t id = 0; id < p->count; id++)
        if (found->halves[p->first_copy[id]] == IN_BOTH && is_half(p->half[id]))
            p->half[id] = draw_half(0, p->first_copy[id]);
    firn_log_note("%" PRId64 " of %" PRId64 " particles had copies in both half sets; the copies "
                  "of each are moved into one half",
                  found->divided.count, found->particle_count);
}

static void write_mending_command(const firn_particles *p, firn_text *command)
{
    firn_text_printf(command, "firn_star_handler --i ");
    firn_text_append_shell_word(command, p->path);
    bool is_taken = firn_ends_with(p->path, "mended.star");
    firn_text_printf(command, " --o mended%s.star --mend_halves", is_taken ? "_again" : "");
    if (p->options.diameter_angstrom > 0)
        firn_text_printf(command, " --particle_diameter %.12g", p->options.diameter_angstrom);
    if (p->options.pixel_angstrom > 0)
        firn_text_printf(command, " --angpix %.12g", p->options.pixel_angstrom);
}

static firn_status judge(const firn_particles *p, const division *found, firn_error *err)
{
    int64_t count = found->divided.count;
    if (count > 0 && p->options.keep_halves)
        firn_log_warning("'%s': %" PRId64 " of %" PRId64 " particles have copies in both half "
                         "sets, as --keep_halves allows; that inflates the resolution",
                         p->path, count, found->particle_count);
    if (p->options.keep_halves ||
        (double)count <= MOST_DIVIDED_SHARE * (double)found->particle_count)
        return FIRN_OK;
    firn_text command = {0};
    write_mending_command(p, &command);
    firn_status status = firn_offenders_report(
        &found->divided, err,
        "'%s': %" PRId64 " of %" PRId64 " particles have copies in both half sets, which would "
        "inflate the resolution. --keep_halves goes on regardless. To mend the halves, run this "
        "and refine its output afresh:\n    %s\nThe copies are:",
        p->path, count, found->particle_count, firn_text_string(&command));
    firn_text_free(&command);
    return status;
}

firn_status firn_particles_gather_copies(firn_particles *particles, firn_error *err)
{
    division found = {0};
    FIRN_TRY(find_divided(particles, particles->first_copy, &found, err));
    firn_status status = judge(particles, &found, err);
    if (status == FIRN_OK && found.divided.count > 0 && !particles->options.keep_halves) {
        int64_t *column = NULL;
        move_together(particles, &found);
        status = firn_table_edit_integers(particles->table, "rlnRandomSubset", &column, err);
        for (int64_t id = 0; status == FIRN_OK && id < particles->count; id++)
            column[id] = particles->half[id];
    }
    free(found.halves);
    return status;
}

firn_status firn_particles_mend_halves(firn_particles *particles, firn_error *err)
{
    division found = {0};
    FIRN_TRY(find_divided(particles, particles->first_copy, &found, err));
    move_together(particles, &found);
    free(found.halves);
    return FIRN_OK;
}

/* ---- Splitting ---- */

static firn_status check_numbers(const firn_particles *particles, firn_error *err)
{
    firn_offenders offenders = {0};
    for (int64_t id = 0; id < particles->count; id++)
        if (!is_half(particles->half[id]))
            firn_offenders_add(&offenders, "line %" PRId64 ": rlnRandomSubset is %d",
                               particles->line[id], particles->half[id]);
    return firn_offenders_report(&offenders, err, "'%s': rows are in neither half 1 nor 2; " AFRESH,
                                 particles->path);
}

static firn_status check_sizes(const firn_particles *particles, const char *remedy, firn_error *err)
{
    int64_t first_count = 0;
    for (int64_t id = 0; id < particles->count; id++)
        first_count += particles->half[id] == 1;
    if (first_count > 0 && first_count < particles->count)
        return FIRN_OK;
    return firn_fail(err, FIRN_BAD_INPUT, "'%s': half set %d is empty; %s", particles->path,
                     first_count == 0 ? 1 : 2, remedy);
}

firn_status firn_particles_split_halves(firn_particles *particles, uint32_t seed, firn_error *err)
{
    bool given = false;
    for (int64_t id = 0; id < particles->count && !given; id++)
        given = particles->half[id] != 0;
    if (given) {
        FIRN_TRY(check_numbers(particles, err));
        FIRN_TRY(firn_particles_gather_copies(particles, err));
        return check_sizes(particles, AFRESH, err);
    }
    for (int64_t id = 0; id < particles->count; id++)
        particles->half[id] = draw_half(seed, particles->first_copy[id]);
    return check_sizes(particles, "there are too few distinct images to split", err);
}

firn_status firn_particles_check_halves(const firn_particles *particles, firn_error *err)
{
    division found = {0};
    FIRN_TRY(check_numbers(particles, err));
    FIRN_TRY(check_sizes(particles, AFRESH, err));
    FIRN_TRY(find_divided(particles, particles->first_fixed_copy, &found, err));
    firn_status status = judge(particles, &found, err);
    free(found.halves);
    return status;
}
