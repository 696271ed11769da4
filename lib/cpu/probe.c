#include "cpu/probe.h"

#include "cpu/expectation.h"
#include "volume/image_math.h"

/* Probes that one thread takes together; neighbours often start from the same prediction. */
enum { NEIGHBOURS = 4 };

typedef struct {
    const firn_kernels *kernels;
    const firn_imaging *imaging;
    int tile;
    firn_complex_tile slice;
    float weight[FIRN_TILE]; /* match P0^2 / (V^2 sigma^2) */
} prediction;

static bool same_axes(const firn_matrix *a, const firn_matrix *b)
{
    for (int i = 0; i < 3; i++)
        if (a->m[0][i] != b->m[0][i] || a->m[1][i] != b->m[1][i])
            return false;
    return true;
}

static bool same_prediction(const firn_probe *a, const firn_probe *b)
{
    const firn_ctf *c = &a->ctf, *d = &b->ctf;
    return a->class_index == b->class_index && a->group == b->group &&
           same_axes(&a->orientation, &b->orientation) && c->xx == d->xx && c->xy == d->xy &&
           c->yy == d->yy && c->quartic == d->quartic && c->phase_rad == d->phase_rad &&
           c->bfactor_angstrom2 == d->bfactor_angstrom2 && c->scale == d->scale;
}

static int length_of(const prediction *p)
{
    return firn_tile_length(p->imaging->plane->alignment_count, p->tile);
}

static void fetch(const prediction *p, int class_index, const firn_matrix *orientation,
                  firn_complex_tile *slice)
{
    const firn_plane *plane = p->imaging->plane;
    const firn_host_reference *reference = firn_cpu_reference(p->imaging->references[class_index]);
    firn_tile_place place = {reference->grid, plane->qx + p->tile * FIRN_TILE,
                             plane->qy + p->tile * FIRN_TILE, length_of(p)};
    firn_slice_axes axes = firn_slice_axes_of(orientation);
    p->kernels->fetch(reference->voxels, &place, &axes, slice);
}

static void predict(const firn_probe *probe, prediction *p)
{
    const firn_imaging imaging = *p->imaging;
    const firn_plane plane = *imaging.plane;
    const firn_group_optics optics = imaging.groups[probe->group];
    fetch(p, probe->class_index, &probe->orientation, &p->slice);
    firn_tile_ctf(p->kernels, &imaging, probe->group, &probe->ctf, p->tile, p->weight);
    for (int i = 0, length = length_of(p), pixel = p->tile * FIRN_TILE; i < length; i++, pixel++) {
        float c =
            firn_pixel_transfer(p->weight[i], 1, optics.premultiplied, imaging.reference_has_ctf)
                .predict;
        float match = pixel < plane.alignment_count ? plane.match[pixel] : 0;
        p->weight[i] = match * optics.noise_weight[plane.shell[pixel]] * c * c;
    }
}

static float separate(const firn_probe *probe, const prediction *p)
{
    const firn_plane *plane = p->imaging->plane;
    int first = p->tile * FIRN_TILE, length = length_of(p);
    firn_complex_tile other = p->slice, phases;
    if (!same_axes(&probe->orientation, &probe->other_orientation))
        fetch(p, probe->class_index, &probe->other_orientation, &other);
    if (probe->other_shift.x != 0 || probe->other_shift.y != 0) {
        p->kernels->phases(plane->kx + first, plane->ky + first, probe->other_shift, plane->box_px,
                           length, &phases);
        for (int i = 0; i < length; i++) {
            firn_complex shifted = firn_turn_back(other.re[i], other.im[i],
                                                  (firn_complex){phases.re[i], phases.im[i]});
            other.re[i] = shifted.re;
            other.im[i] = shifted.im;
        }
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < length; i++) {
        float re = p->slice.re[i] - other.re[i], im = p->slice.im[i] - other.im[i];
        sum += p->weight[i] * (re * re + im * im);
    }
    return sum / 2;
}

firn_status firn_cpu_probe(firn_device *device, const firn_imaging *imaging,
                           const firn_probe *probes, int count, double *separations,
                           firn_error *err)
{
    const firn_search_setup *setup = &((firn_expectation *)device)->plan.setup;
    (void)err;
#pragma omp parallel for schedule(dynamic) num_threads(setup->thread_count)
    for (int first = 0; first < count; first += NEIGHBOURS) {
        const firn_probe *own = probes + first;
        int own_count = (int)firn_least(NEIGHBOURS, count - first);
        double sums[NEIGHBOURS] = {0};
        prediction p = {setup->kernels, imaging, .tile = 0};
        for (; p.tile < firn_tile_count(imaging->plane->alignment_count); p.tile++) {
            for (int i = 0; i < own_count; i++) {
                if (i == 0 || !same_prediction(&own[i - 1], &own[i]))
                    predict(&own[i], &p);
                sums[i] += separate(&own[i], &p);
            }
        }
        for (int i = 0; i < own_count; i++)
            separations[first + i] = sums[i];
    }
    return FIRN_OK;
}
