/* The defocus hand of WarpTools' exports, whose rlnTomoHand does not say which one was used.
 *
 * Far from the tilt axis the two hands give a tilted image defoci that differ by thousands of
 * angstrom. Its power spectrum has the zeros of the true one, and deep ones if it was
 * premultiplied. So each hand's log CTF^2 is taken from the log spectrum, with a smooth background,
 * and the smaller residual wins. The same images are chosen in every process. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/pipeline.h"
#include "fourier/fourier.h"
#include "io/particles/steps.h"
#include "io/particles/tilt_stacks.h"
#include "io/stack.h"

/* Images to look at: in all if there are few series, and at least for each. */
enum { IMAGES_IN_ALL = 1000, IMAGES_PER_SERIES = 24, IMAGES_PER_PARTICLE = 8 };
/* The dose leaves the rings of a large box little beyond this. */
enum { LAST_SHELL = 48 };
/* Standard errors by which a series decides for itself, and by which all decide together. */
#define OWN_EVIDENCE 4.0
#define JOINT_EVIDENCE 3.0

/* Of each image's preference for the table's hand. */
typedef struct {
    double count, sum, squares;
} votes;

typedef struct {
    firn_particles *particles;
    firn_pool pool;
    firn_fourier *fourier;
    float *image;
    votes *of_series;
} survey;

static double evidence(votes v)
{
    double spread = v.squares - v.sum * v.sum / fmax(v.count, 1);
    return v.count < IMAGES_PER_PARTICLE || spread <= 0
               ? 0
               : v.sum / sqrt(spread * v.count / (v.count - 1));
}

/* Least squares of a parabola in the frequency, as the moments of [1, s, s^2, value]. */
typedef struct {
    double m[4][4];
} moments;

static void add_sample(moments *sums, double s, double value)
{
    const double terms[4] = {1, s, s * s, value};
    for (int i = 0; i < 4; i++)
        for (int j = i; j < 4; j++)
            sums->m[i][j] += terms[i] * terms[j];
}

static double residual(moments sums)
{
    for (int k = 0; k < 3; k++)
        for (int i = k + 1; i < 4 && sums.m[k][k] > 1e-9; i++)
            for (int j = i; j < 4; j++)
                sums.m[i][j] -= sums.m[k][i] * sums.m[k][j] / sums.m[k][k];
    return sums.m[3][3];
}

/* Positive if the transform that the survey holds fits the table's hand better. */
static double preference(const survey *s, int64_t id, int frame)
{
    const firn_optics_group *group = &s->particles->optics[s->particles->optics_group[id]];
    firn_tilt_series series = *firn_particle_series(s->particles, id);
    firn_ctf ctfs[2];
    for (int h = 0; h < 2; h++) {
        firn_defocus defocus =
            firn_frame_defocus(&series, frame, s->particles->tilts->placements[id].position);
        ctfs[h] = firn_ctf_make(group, &defocus);
        series.hand = -series.hand;
    }
    /* Cutting the box fills the zeros a little. Without premultiplication the noise fills them. */
    float floor = group->premultiplied ? 0.05f : 4;
    int box = group->geometry.box_px, last = (int)firn_least(box / 2 - 1, LAST_SHELL);
    float step = (float)(1 / (box * group->geometry.pixel_angstrom));
    moments sums[2] = {0};
    for (int y = -last; y <= last; y++)
        for (int x = 1; x * x + y * y <= last * last; x++) {
            firn_complex value = firn_fourier_at(s->fourier, y, 0)[x];
            float sx = (float)x * step, sy = (float)y * step;
            float power = value.re * value.re + value.im * value.im;
            float weight = firn_dose_weight((float)series.frames[frame].dose_per_angstrom2,
                                            (float)series.bfactor_per_dose, sx * sx + sy * sy);
            if (x * x + y * y < 4 || weight < 0.02f || !isnormal(power))
                continue;
            for (int h = 0; h < 2; h++) {
                float ctf = sinf(firn_ctf_phase(&ctfs[h], sx, sy, 0));
                add_sample(&sums[h], hypot(x, y) / last, logf(power) - logf(ctf * ctf + floor));
            }
        }
    return residual(sums[1]) - residual(sums[0]);
}

static double depth_of(const firn_particles *particles, int64_t id, int k)
{
    const firn_tilt_stacks *tilts = particles->tilts;
    const firn_tilt_frame *frame =
        &firn_particle_series(particles, id)->frames[tilts->frames[tilts->first[id] + k]];
    return fabs(
        firn_vector_dot(firn_matrix_row(&frame->rotation, 2), tilts->placements[id].position));
}

/* Looks at the particle's images that lie furthest from the tomogram's depth. */
static void look_at(survey *s, int64_t id, const firn_stack *stack, int descriptor)
{
    const firn_particles *particles = s->particles;
    const firn_mrc_header *header = &stack->header;
    size_t pixels = (size_t)header->columns * (size_t)header->rows;
    void *landing = firn_pixels_landing(header->format, pixels, s->image);
    int count = firn_observation_count(particles, id);
    for (int k = 0; k < count; k++) {
        int deeper = 0;
        for (int other = 0; other < count; other++)
            deeper += depth_of(particles, id, other) > depth_of(particles, id, k);
        int section = firn_observation_section(particles, id, k, header->sections);
        if (deeper >= IMAGES_PER_PARTICLE || section >= header->sections ||
            firn_read_patiently(descriptor, header->data_offset + section * header->section_bytes,
                                landing, (size_t)header->section_bytes) != header->section_bytes)
            continue;
        firn_pixels_decode(header->format, landing, pixels, s->image);
        firn_fourier_forward(s->fourier, s->image);
        double vote = preference(s, id, particles->tilts->frames[particles->tilts->first[id] + k]);
        votes *own = &s->of_series[particles->tilts->placements[id].series];
        *own = (votes){own->count + 1, own->sum + vote, own->squares + vote * vote};
    }
}

/* A stack that cannot be read is left for the check of all stacks. */
static firn_status consult(survey *s, int64_t id, firn_error *err)
{
    const firn_particles *particles = s->particles;
    int box = firn_particle_geometry(particles, id)->box_px;
    firn_stack stack;
    firn_error ignored;
    FIRN_TRY(firn_pipeline_check_stop(err));
    if (firn_stack_inspect(particles->stack_names[particles->stack[id]], particles->path, &stack,
                           &ignored) != FIRN_OK)
        return FIRN_OK;
    int descriptor = stack.header.columns == box ? open(stack.path, O_RDONLY | O_CLOEXEC) : -1;
    firn_status status = descriptor < 0 ? FIRN_OK : firn_fourier_fit(box, 2, &s->fourier, err);
    if (descriptor >= 0) {
        if (status == FIRN_OK)
            look_at(s, id, &stack, descriptor);
        close(descriptor);
    }
    free(stack.path);
    return status;
}

static firn_status collect_votes(survey *s, int series_count, firn_error *err)
{
    const firn_particles *particles = s->particles;
    int64_t box = 0, *sizes = NULL, *seen = NULL;
    for (int g = 0; g < particles->geometry_count; g++)
        box = firn_most(box, particles->geometries[g].box_px);
    FIRN_TRY(FIRN_TAKE(&s->pool, s->image, box * box, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, s->of_series, particles->tomograms->count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, sizes, particles->tomograms->count, err));
    FIRN_TRY(FIRN_TAKE(&s->pool, seen, particles->tomograms->count, err));
    for (int64_t id = 0; id < particles->count; id++)
        sizes[particles->tilts->placements[id].series]++;
    int64_t wanted =
        firn_most(IMAGES_IN_ALL / series_count, IMAGES_PER_SERIES) / IMAGES_PER_PARTICLE;
    for (int64_t id = 0; id < particles->count; id++) {
        int32_t series = particles->tilts->placements[id].series;
        bool chosen = seen[series]++ * wanted % sizes[series] < wanted; /* evenly spread */
        if (chosen && firn_particle_series(particles, id)->from_warp)
            FIRN_TRY(consult(s, id, err));
    }
    return FIRN_OK;
}

static void decide(const survey *s)
{
    firn_tomograms *tomograms = s->particles->tomograms;
    votes all = {0};
    for (const votes *own = s->of_series; own < s->of_series + tomograms->count; own++)
        all = (votes){all.count + own->count, all.sum + own->sum, all.squares + own->squares};
    int count = 0, reversed = 0, undecided = 0;
    for (int i = 0; i < tomograms->count; i++) {
        double own = evidence(s->of_series[i]), joint = evidence(all);
        double verdict = fabs(own) > OWN_EVIDENCE ? own : fabs(joint) > JOINT_EVIDENCE ? joint : 0;
        if (s->of_series[i].count == 0)
            continue;
        count++;
        undecided += verdict == 0;
        reversed += verdict < 0;
        tomograms->series[i].hand *= verdict < 0 ? -1 : 1;
    }
    if (count > 0)
        firn_log_note("WarpTools' rlnTomoHand is not reliable, so the defocus hand was found from "
                      "the rings of %.0f images: of %d tilt series, %d get the opposite of the "
                      "table's, %d agree with it, and %d keep it because the images cannot tell",
                      all.count, count, reversed, count - reversed - undecided, undecided);
}

firn_status firn_particles_find_hands(firn_particles *particles, firn_error *err)
{
    int series_count = 0;
    for (int i = 0; i < particles->tomograms->count; i++)
        series_count += particles->tomograms->series[i].from_warp;
    if (series_count == 0)
        return FIRN_OK;
    survey s = {.particles = particles};
    firn_status status = collect_votes(&s, series_count, err);
    if (status == FIRN_OK)
        decide(&s);
    firn_fourier_free(s.fourier);
    firn_pool_release(&s.pool);
    return status;
}
