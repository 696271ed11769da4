#include "cpu/probe.h"

#include "backend/image_math.h"
#include "cpu/axes.h"
#include "cpu/prepare.h"

static float separate_tile(const firn_kernels *kernels, const firn_volumes *volumes,
                           const firn_imaging *imaging, const firn_probe *probe, int tile)
{
    const firn_plane *plane = imaging->plane;
    const firn_group_optics *optics = &imaging->groups[probe->group];
    const firn_complex *reference =
        firn_volumes_reference(volumes, imaging->first_slot + probe->class_index);
    int first = tile * FIRN_TILE, length = firn_tile_length(plane->alignment_count, tile);
    firn_tile_place place = {firn_volumes_grid(volumes), plane->qx + first, plane->qy + first,
                             length};
    firn_axes axes = firn_axes_of(&probe->orientation);
    firn_axes other_axes = firn_axes_of(&probe->other_orientation);

    firn_complex_tile slice, other, phases;
    float ctf[FIRN_TILE], weight[FIRN_TILE], sum = 0;
    kernels->fetch(reference, &place, &axes, &slice);
    kernels->fetch(reference, &place, &other_axes, &other);
    kernels->phases(plane->kx + first, plane->ky + first, probe->other_shift, plane->box_px, length,
                    &phases);
    firn_tile_ctf(kernels, imaging, probe->group, &probe->ctf, tile, ctf);
    length = (int)firn_least(length, plane->alignment_count - first);
    for (int i = 0; i < length; i++) {
        float predict =
            firn_pixel_transfer(ctf[i], 1, optics->premultiplied, imaging->reference_has_ctf)
                .predict;
        weight[i] = plane->match[first + i] * optics->noise_weight[plane->shell[first + i]] *
                    predict * predict;
    }
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < length; i++) {
        float re = slice.re[i] - (other.re[i] * phases.re[i] + other.im[i] * phases.im[i]);
        float im = slice.im[i] - (other.im[i] * phases.re[i] - other.re[i] * phases.im[i]);
        sum += weight[i] * (re * re + im * im);
    }
    return sum / 2;
}

void firn_cpu_probe(const firn_kernels *kernels, const firn_volumes *volumes, int thread_count,
                    const firn_imaging *imaging, const firn_probe *probes, int count,
                    double *separations)
{
#pragma omp parallel for schedule(dynamic, 2) num_threads(thread_count)
    for (int i = 0; i < count; i++) {
        double sum = 0;
        for (int tile = 0; tile < firn_tile_count(imaging->plane->alignment_count); tile++)
            sum += separate_tile(kernels, volumes, imaging, &probes[i], tile);
        separations[i] = sum;
    }
}
