/* The steps of edit.h that work in Fourier space. */
#include "tools/images/edit.h"

#include "base/alloc.h"
#include "io/mrc.h"
#include "tools/images/measure.h"
#include "volume/phases.h"

static bool needs_pixel(const firn_edits *edits)
{
    return edits->randomise_angstrom > 0 || edits->bfactor_angstrom2 != 0 ||
           edits->blob_angstrom > 0 || edits->lowpass_angstrom > 0 || edits->highpass_angstrom > 0;
}

bool firn_edits_filter(const firn_edits *edits)
{
    return needs_pixel(edits) || edits->operands[FIRN_AMPLITUDES].values;
}

/* Minus the Laplacian of a Gaussian, which answers most to blobs of a diameter. */
static void filter_for_blobs(firn_filter *filter, double diameter_px)
{
    double variance = pow(filter->box_px / (2 * diameter_px), 2);
    for (int squared = 0; squared < filter->count; squared++)
        filter->gains[squared] *= (float)(squared / variance * exp(-squared / (2 * variance)));
}

static firn_status fit_filter(const firn_edits *edits, firn_editor *editor, double pixel_angstrom,
                              firn_error *err)
{
    firn_filter *filter = &editor->filter;
    int box = editor->from.box, depth = editor->from.depth, edge = edits->edge_shells;
    if (filter->gains && filter->box_px == box && editor->filter_depth == depth &&
        editor->filter_pixel_angstrom == pixel_angstrom)
        return FIRN_OK;
    firn_filter_release(filter);
    FIRN_TRY(firn_filter_start(box, depth > 1 ? 3 : 2, filter, err));
    editor->filter_depth = depth;
    editor->filter_pixel_angstrom = pixel_angstrom;
    if (edits->bfactor_angstrom2 != 0)
        firn_filter_bfactor(filter, edits->bfactor_angstrom2, pixel_angstrom);
    if (edits->blob_angstrom > 0)
        filter_for_blobs(filter, edits->blob_angstrom / pixel_angstrom);
    if (edits->lowpass_angstrom > 0 && !edits->filter_axis)
        firn_filter_lowpass(filter,
                            firn_nearest_shell(box, pixel_angstrom, edits->lowpass_angstrom), edge);
    if (edits->highpass_angstrom > 0)
        firn_filter_highpass(
            filter, firn_nearest_shell(box, pixel_angstrom, edits->highpass_angstrom), edge);
    return FIRN_OK;
}

static void scale_coefficient(firn_complex *value, float gain)
{
    *value = (firn_complex){value->re * gain, value->im * gain};
}

static void filter_row(const firn_edits *edits, const firn_editor *editor, int ky, int kz,
                       firn_complex *row)
{
    int box = editor->from.box;
    const float *gains = editor->filter.gains + (ky * ky + kz * kz);
    for (int x = 0; x <= box / 2; x++)
        scale_coefficient(&row[x], gains[(ptrdiff_t)x * x]);
    if (!edits->filter_axis || edits->lowpass_angstrom <= 0)
        return;
    int shell = firn_nearest_shell(box, editor->filter_pixel_angstrom, edits->lowpass_angstrom);
    for (int x = 0; x <= box / 2; x++) {
        const int k[3] = {x, ky, kz};
        scale_coefficient(
            &row[x], firn_lowpass_gain(abs(k[edits->filter_axis - 1]), shell, edits->edge_shells));
    }
}

static void apply_filter(const firn_edits *edits, const firn_editor *editor, int64_t number)
{
    const firn_transform *t = &editor->from;
    bool randomise = edits->randomise_angstrom > 0;
    firn_scrambler scrambler;
    if (randomise)
        firn_scrambler_start(
            t->box,
            firn_nearest_shell(t->box, editor->filter_pixel_angstrom, edits->randomise_angstrom),
            (firn_draw_key){.purpose = FIRN_DRAW_PHASES, .item = number}, &scrambler);
#pragma omp parallel for collapse(2)
    for (int z = 0; z < t->depth; z++) {
        for (int y = 0; y < t->box; y++) {
            int ky = firn_frequency(y, t->box), kz = firn_frequency(z, t->depth);
            if (randomise)
                firn_scramble_row(&scrambler, ky, kz, t->box / 2 + 1, firn_transform_row(t, y, z));
            filter_row(edits, editor, ky, kz, firn_transform_row(t, y, z));
        }
    }
}

/* Uses the editor's transform. */
static firn_status measure_wanted_amplitudes(const firn_density *operand, firn_editor *editor,
                                             firn_error *err)
{
    firn_density copy = {0};
    firn_status status = firn_density_copy(operand, &copy, err);
    if (status == FIRN_OK)
        status = firn_density_square(&copy, false, &editor->spare, &editor->from, err);
    if (status == FIRN_OK) {
        firn_transform_forward(&editor->from, copy.values);
        status = firn_shell_means(&editor->from, NULL, &editor->wanted_amplitudes, err);
    }
    firn_density_release(&copy);
    return status;
}

static firn_status match_amplitudes(firn_editor *editor, firn_error *err)
{
    const firn_transform *t = &editor->from;
    double *own = NULL;
    FIRN_TRY(firn_shell_means(t, NULL, &own, err));
    for (int z = 0; z < t->depth; z++) {
        for (int y = 0; y < t->box; y++) {
            firn_complex *row = firn_transform_row(t, y, z);
            for (int x = 0; x <= t->box / 2; x++) {
                int shell = firn_transform_shell(t, x, y, z);
                if (own[shell] > 0)
                    scale_coefficient(&row[x],
                                      (float)(editor->wanted_amplitudes[shell] / own[shell]));
            }
        }
    }
    free(own);
    return FIRN_OK;
}

firn_status firn_edit_filter(const firn_edits *edits, firn_editor *editor, int64_t number,
                             firn_density *density, firn_error *err)
{
    firn_extent extent = density->extent;
    const firn_density *model = &edits->operands[FIRN_AMPLITUDES];
    if (needs_pixel(edits))
        FIRN_TRY(firn_density_need_pixel(density, "a filter", err));
    if (model->values && !editor->wanted_amplitudes)
        FIRN_TRY(measure_wanted_amplitudes(model, editor, err));
    FIRN_TRY(firn_density_square(density, false, &editor->spare, &editor->from, err));
    firn_transform_forward(&editor->from, density->values);
    if (model->values)
        FIRN_TRY(match_amplitudes(editor, err));
    FIRN_TRY(fit_filter(edits, editor, density->pixel_angstrom, err));
    apply_filter(edits, editor, number);
    firn_transform_inverse(&editor->from, density->values);
    return firn_density_window(density, extent, 0, &editor->spare, err);
}

/* The nearest whole number, less one if that is odd. */
static double even_length(double length)
{
    return 2 * floor(round(length) / 2);
}

firn_status firn_edit_rescale(double pixel_angstrom, firn_editor *editor, firn_density *density,
                              firn_error *err)
{
    firn_extent old = density->extent;
    bool is_map = old.nz > 1;
    FIRN_TRY(firn_density_need_pixel(density, "--rescale_angpix", err));
    /* With two even boxes, the centre stays the centre. */
    FIRN_TRY(firn_density_square(density, true, &editor->spare, &editor->from, err));
    int old_box = editor->from.box, largest = is_map ? FIRN_LARGEST_BOX : FIRN_LARGEST_MICROGRAPH;
    double length = even_length(old_box * density->pixel_angstrom / pixel_angstrom);
    if (length < 2 || length > largest)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "--rescale_angpix %g gives a box of %g pixels, which is not within 2 to %d",
            pixel_angstrom, length, largest);
    int box = (int)length, depth = is_map ? box : 1;
    FIRN_TRY(firn_transform_fit(&editor->to, box, depth, err));
    FIRN_TRY(firn_density_shape(&editor->spare, (firn_extent){box, box, depth}, err));
    firn_transform_rescale(&editor->from, &editor->to, density->values, editor->spare.values);
    firn_density_swap(density, &editor->spare);
    density->pixel_angstrom *= (double)old_box / box;

    firn_extent kept = density->extent;
    if (old.nx < old.ny)
        kept.nx = (int)fmax(2, even_length(old.nx * length / old_box));
    if (old.ny < old.nx)
        kept.ny = (int)fmax(2, even_length(old.ny * length / old_box));
    return firn_density_window(density, kept, 0, &editor->spare, err);
}
