/* The steps of edit.h that work in Fourier space. */
#include "tools/images/edit.h"

#include "base/alloc.h"
#include "io/mrc.h"
#include "volume/phases.h"
#include "volume/shells.h"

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
    int box = editor->from->box_px, dimensions = editor->from->dimensions,
        edge = edits->edge_shells;
    if (filter->gains && filter->box_px == box && editor->filter_dimensions == dimensions &&
        editor->filter_pixel_angstrom == pixel_angstrom)
        return FIRN_OK;
    firn_filter_release(filter);
    FIRN_TRY(firn_filter_start(box, dimensions, filter, err));
    editor->filter_dimensions = dimensions;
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

typedef struct {
    int axis, shell, edge_shells;
} axial_lowpass;

static void lowpass_along_axis(const void *context, int y, int z, int count, firn_complex *row)
{
    const axial_lowpass *f = context;
    for (int x = 0; x < count; x++) {
        const int k[3] = {x, y, z};
        row[x] = firn_complex_scaled(row[x],
                                     firn_lowpass_gain(abs(k[f->axis]), f->shell, f->edge_shells));
    }
}

static void apply_filter(const firn_edits *edits, const firn_editor *editor, int64_t number)
{
    int box = editor->from->box_px;
    double pixel = editor->filter_pixel_angstrom;
    if (edits->randomise_angstrom > 0)
        firn_fourier_randomise_phases(editor->from,
                                      firn_nearest_shell(box, pixel, edits->randomise_angstrom),
                                      (firn_draw_key){.purpose = FIRN_DRAW_PHASES, .item = number});
    firn_fourier_multiply(editor->from, editor->filter.gains);
    if (edits->filter_axis && edits->lowpass_angstrom > 0) {
        int shell = firn_nearest_shell(box, pixel, edits->lowpass_angstrom);
        firn_fourier_visit(editor->from, lowpass_along_axis,
                           &(axial_lowpass){edits->filter_axis - 1, shell, edits->edge_shells});
    }
}

/* In box + 1 shells, which reach the corners. */
static firn_status mean_amplitudes(const firn_fourier *transform, double **means, firn_error *err)
{
    FIRN_TRY(FIRN_ALLOCATE(*means, transform->box_px + 1, err));
    firn_fourier_shell_means(transform, FIRN_MEAN_AMPLITUDE, transform->box_px + 1, *means);
    return FIRN_OK;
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
        firn_fourier_forward(editor->from, copy.values);
        status = mean_amplitudes(editor->from, &editor->wanted_amplitudes, err);
    }
    firn_density_release(&copy);
    return status;
}

static void multiply_by_shell(const void *context, int y, int z, int count, firn_complex *row)
{
    const double *gains = context;
    for (int x = 0; x < count; x++)
        row[x] =
            firn_complex_scaled(row[x], (float)gains[(int)(sqrt(x * x + y * y + z * z) + 0.5)]);
}

static firn_status match_amplitudes(firn_editor *editor, firn_error *err)
{
    double *gains = NULL;
    FIRN_TRY(mean_amplitudes(editor->from, &gains, err));
    for (int j = 0; j <= editor->from->box_px; j++)
        gains[j] = gains[j] > 0 ? editor->wanted_amplitudes[j] / gains[j] : 1;
    firn_fourier_visit(editor->from, multiply_by_shell, gains);
    free(gains);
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
    firn_fourier_forward(editor->from, density->values);
    if (model->values)
        FIRN_TRY(match_amplitudes(editor, err));
    FIRN_TRY(fit_filter(edits, editor, density->pixel_angstrom, err));
    apply_filter(edits, editor, number);
    firn_fourier_inverse(editor->from, density->values);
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
    int old_box = editor->from->box_px,
        largest = is_map ? FIRN_LARGEST_BOX : FIRN_LARGEST_MICROGRAPH;
    double length = even_length(old_box * density->pixel_angstrom / pixel_angstrom);
    if (length < 2 || length > largest)
        return firn_fail(
            err, FIRN_BAD_INPUT,
            "--rescale_angpix %g gives a box of %g pixels, which is not within 2 to %d",
            pixel_angstrom, length, largest);
    int box = (int)length, depth = is_map ? box : 1;
    FIRN_TRY(firn_fourier_fit(box, is_map ? 3 : 2, &editor->to, err));
    FIRN_TRY(firn_density_shape(&editor->spare, (firn_extent){box, box, depth}, err));
    firn_fourier_rescale(editor->from, editor->to, density->values, editor->spare.values);
    firn_density_swap(density, &editor->spare);
    density->pixel_angstrom *= (double)old_box / box;

    firn_extent kept = density->extent;
    if (old.nx < old.ny)
        kept.nx = (int)fmax(2, even_length(old.nx * length / old_box));
    if (old.ny < old.nx)
        kept.ny = (int)fmax(2, even_length(old.ny * length / old_box));
    return firn_density_window(density, kept, 0, &editor->spare, err);
}
