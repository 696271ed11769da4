#include "cpu/prepare.h"

#include <string.h>

#include "cpu/setup/lattice.h"

static void make_mask(const firn_search_setup *setup, float tube_radius_px, firn_shift axis,
                      firn_mask *mask)
{
    int box = setup->plane->box_px;
    float radius_px = setup->search->mask_radius_px, edge_px = setup->search->mask_edge_px;
    double area = 0;
    for (int row = 0, i = 0; row < box; row++) {
        for (int column = 0; column < box; column++, i++) {
            /* The pixel opposite the centre has the same values, if the box holds it. */
            int x = firn_centred_position(column, box), y = firn_centred_position(row, box);
            int opposite = (box - row) * box + (column > 0 ? box - column : 0);
            firn_mask_value value =
                y < 0 && 2 * y > -box && 2 * x > -box
                    ? (firn_mask_value){mask->inside[opposite], mask->background[opposite]}
                    : firn_image_mask(radius_px, tube_radius_px, edge_px, axis, x, y);
            mask->inside[i] = value.inside;
            mask->background[i] = value.background;
            area += value.background;
        }
    }
    mask->background_area = area;
}

firn_status firn_preparation_plan(const firn_search_setup *setup, firn_fft *plans,
                                  firn_preparation *preparation, firn_error *err)
{
    int box = setup->plane->box_px, width = box / 2 + 1;
    *preparation = (firn_preparation){.setup = setup, .plans = plans};
    FIRN_TRY(firn_fft_plan_real(box, 2, plans, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, preparation->mask.inside, box * box, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, preparation->mask.background, box * box, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, preparation->outer_source, box * width, err));
    FIRN_TRY(FIRN_TAKE(setup->pool, preparation->outer_shell, box * width, err));
    make_mask(setup, 0, (firn_shift){1, 0}, &preparation->mask);
    for (int i = 0; i < box * width; i++) {
        int shell = firn_half_disc_shell(i % width, firn_frequency(i / width, box), box);
        if (shell > setup->plane->radius) {
            preparation->outer_source[preparation->outer_count] = i;
            preparation->outer_shell[preparation->outer_count++] = shell;
        }
    }
    return FIRN_OK;
}

void firn_preparer_carve(const firn_preparation *preparation, firn_carver *carver,
                         firn_preparer *preparer)
{
    const firn_plane *plane = preparation->setup->plane;
    int box = plane->box_px;
    preparer->preparation = preparation;
    preparer->transfer = NULL;
    FIRN_CARVE(carver, preparer->raw, box * box);
    FIRN_CARVE(carver, preparer->raw_inserted, box * box);
    FIRN_CARVE(carver, preparer->tube_mask.inside, box * box);
    FIRN_CARVE(carver, preparer->tube_mask.background, box * box);
    FIRN_CARVE(carver, preparer->unmasked, box * box);
    FIRN_CARVE(carver, preparer->masked, box * box);
    FIRN_CARVE(carver, preparer->unmasked_spectrum, box * (box / 2 + 1));
    FIRN_CARVE(carver, preparer->masked_spectrum, box * (box / 2 + 1));
    FIRN_CARVE(carver, preparer->operands, plane->count);
}

/* Copies the columns from `first` to `end` of a shifted row; `to` starts at column `first`. */
static void shift_columns(const float *row, int box, int64_t shift, int first, int end,
                          float factor, float *to)
{
    for (int64_t x = firn_most(first, shift); x < firn_least(end, box + shift); x++)
        to[x - first] = factor * row[x - shift];
}

/* Applies the transform's factor 1 / box^2 too. */
static void shift_image(const firn_preparer *preparer, const firn_batch_particle *particle,
                        const float *raw, float intensity, int box)
{
    float factor = intensity / (float)(box * box);
    memset(preparer->unmasked, 0, (size_t)box * (size_t)box * sizeof(float));
    for (int row = 0; row < box; row++) {
        int64_t from = (int64_t)firn_centred_position(row, box) + box / 2 - particle->shift_y;
        if (from < 0 || from >= box)
            continue;
        const float *source = raw + from * box;
        float *to = preparer->unmasked + row * box;
        shift_columns(source, box, particle->shift_x, box / 2, box, factor, to);
        shift_columns(source, box, particle->shift_x, 0, box / 2, factor, to + box - box / 2);
    }
}

static void fill_with_noise(const firn_preparer *preparer, const firn_batch_particle *particle,
                            int box)
{
    const firn_search *search = preparer->preparation->setup->search;
    const float *noise_weight = search->imaging.groups[particle->group].noise_weight;
    firn_complex *value = preparer->masked_spectrum;
    float factor = 1 / (float)(box * box);
    for (int row = 0; row < box; row++) {
        for (int kx = 0; kx <= box / 2; kx++) {
            firn_complex noise = firn_noise_fill(search->seed, particle->id, noise_weight, kx,
                                                 firn_frequency(row, box), box);
            *value++ = (firn_complex){factor * noise.re, factor * noise.im};
        }
    }
    firn_fft_inverse(preparer->preparation->plans, preparer->masked_spectrum, preparer->masked);
}

static void fill_with_mean(const firn_preparer *preparer, const firn_mask *mask, int box)
{
    double total = 0;
    for (int first = 0; first < box * box; first += box) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = first; i < first + box; i++)
            sum += mask->background[i] * preparer->unmasked[i];
        total += sum;
    }
    float mean = mask->background_area > 0 ? (float)(total / mask->background_area) : 0;
    for (int i = 0; i < box * box; i++)
        preparer->masked[i] = mean;
}

static void transform(const firn_preparation *preparation, float *image,
                      const firn_complex *correction, firn_complex *spectrum)
{
    int box = preparation->plans->length;
    firn_fft_forward(preparation->plans, image, spectrum);
    for (int i = 0; correction && i < box * (box / 2 + 1); i++)
        spectrum[i] = firn_complex_product(spectrum[i], correction[i]);
}

static float power_of(firn_complex value)
{
    return value.re * value.re + value.im * value.im;
}

static double rectangle_power(const firn_plane *plane, const firn_complex *spectrum)
{
    int box = plane->box_px, half = plane->alignment_size / 2;
    double sum = 0;
    for (int ky = 1 - half; ky <= half; ky++)
        for (int kx = 0; kx <= half; kx++)
            sum += power_of(spectrum[(ky + box) % box * (box / 2 + 1) + kx]);
    return sum;
}

static void sum_power(const firn_preparer *preparer, const firn_group_optics *optics,
                      firn_group_member *member)
{
    const firn_preparation *preparation = preparer->preparation;
    const firn_plane *plane = preparation->setup->plane;
    const firn_complex *spectrum = preparer->masked_spectrum;
    memset(member->shell_power, 0, (size_t)(plane->box_px / 2 + 1) * sizeof(double));
    double weighted = 0;
    for (int i = 0; i < plane->count; i++) {
        float power = power_of(spectrum[plane->source[i]]);
        member->shell_power[plane->shell[i]] += power;
        weighted += plane->match[i] * optics->noise_weight[plane->shell[i]] * power;
    }
    for (int i = 0; i < preparation->outer_count; i++) {
        int source = preparation->outer_source[i];
        float gain = optics->correction ? power_of(optics->correction[source]) : 1;
        member->shell_power[preparation->outer_shell[i]] += power_of(spectrum[source]) / gain;
    }
    member->constant = plane->correlation ? rectangle_power(plane, spectrum) : weighted / 2;
}

void firn_tile_ctf(const firn_kernels *kernels, const firn_imaging *imaging, int group,
                   const firn_ctf *ctf, int tile, float values[FIRN_TILE])
{
    const firn_plane *plane = imaging->plane;
    const float *even = imaging->groups[group].even_aberration_rad;
    int first = tile * FIRN_TILE, length = firn_tile_length(plane->count, tile);
    float aberration_rad[FIRN_TILE];
    for (int i = 0; even && i < length; i++)
        aberration_rad[i] = even[plane->source[first + i]];
    kernels->ctf(ctf, imaging->ctf_mode, plane->sx + first, plane->sy + first,
                 even ? aberration_rad : NULL, length, values);
}

/* The sum of the slices that are subtracted, at their places in the prepared image. */
static void sum_slices(const firn_search_setup *setup, const firn_batch_particle *particle,
                       int tile, firn_complex_tile *sum)
{
    const firn_subtraction *subtraction = &setup->search->subtraction;
    const firn_plane *plane = setup->plane;
    int first = tile * FIRN_TILE;
    firn_tile_place pixels = {setup->grid, plane->qx + first, plane->qy + first,
                              firn_tile_length(plane->count, tile)};
    memset(sum, 0, sizeof *sum);
    for (int k = 0; k < subtraction->count; k++) {
        const firn_slice_place *place = &subtraction->places[particle->id * subtraction->count + k];
        firn_complex_tile slice, phases;
        setup->kernels->fetch(firn_cpu_reference(subtraction->references[k])->voxels, &pixels,
                              &place->axes, &slice);
        setup->kernels->phases(plane->kx + first, plane->ky + first,
                               firn_slice_offset(particle, place), plane->box_px, pixels.length,
                               &phases);
        for (int i = 0; i < pixels.length; i++) {
            firn_complex moved = firn_turn_back(slice.re[i], slice.im[i],
                                                (firn_complex){phases.re[i], phases.im[i]});
            sum->re[i] += moved.re;
            sum->im[i] += moved.im;
        }
    }
}

static void pack_tile(const firn_preparer *preparer, const firn_batch_particle *particle, int tile,
                      firn_insert_tile *out)
{
    const firn_search_setup *setup = preparer->preparation->setup;
    const firn_imaging imaging = setup->search->imaging;
    const firn_plane plane = *setup->plane;
    const firn_group_optics optics = imaging.groups[particle->group];
    float ctf[FIRN_TILE], scale = particle->scale;
    if (preparer->transfer)
        memcpy(ctf, preparer->transfer + tile * FIRN_TILE, sizeof ctf);
    else
        firn_tile_ctf(setup->kernels, &imaging, particle->group, &particle->ctf, tile, ctf);
    memset(out, 0, sizeof *out);
    int first = tile * FIRN_TILE, length = (int)firn_least(FIRN_TILE, plane.count - first);
    bool fractional = particle->fraction.x != 0 || particle->fraction.y != 0;
    const firn_subtraction *subtraction = &setup->search->subtraction;
    firn_complex_tile phases, others;
    if (subtraction->count > 0)
        sum_slices(setup, particle, tile, &others);
    if (fractional)
        setup->kernels->phases(plane.kx + first, plane.ky + first, particle->fraction, plane.box_px,
                               firn_tile_length(plane.count, tile), &phases);
    for (int i = 0, pixel = first; i < length; i++, pixel++) {
        firn_complex x = preparer->masked_spectrum[plane.source[pixel]];
        firn_complex y = preparer->unmasked_spectrum[plane.source[pixel]];
        if (fractional) {
            x = firn_turn_back(x.re, x.im, (firn_complex){phases.re[i], phases.im[i]});
            y = firn_turn_back(y.re, y.im, (firn_complex){phases.re[i], phases.im[i]});
        }
        firn_transfer transfer =
            firn_pixel_transfer(ctf[i], scale, optics.premultiplied, imaging.reference_has_ctf);
        if (subtraction->count > 0 && pixel < plane.predicted_count) {
            firn_complex other = {scale * transfer.predict * others.re[i],
                                  scale * transfer.predict * others.im[i]};
            x = (firn_complex){x.re - other.re, x.im - other.im};
            y = subtraction->from_inserted ? (firn_complex){y.re - other.re, y.im - other.im} : y;
            preparer->masked_spectrum[plane.source[pixel]] = x; /* for its power */
        }
        float noise_weight = optics.noise_weight[plane.shell[pixel]];
        float inserted = plane.insert[pixel] * noise_weight;
        out->terms.data.re[i] = inserted * transfer.data * y.re;
        out->terms.data.im[i] = inserted * transfer.data * y.im;
        out->terms.weight[i] = inserted * transfer.weight;

        float predict = pixel < plane.predicted_count ? transfer.predict : 0;
        out->model.data.re[i] = predict * x.re;
        out->model.data.im[i] = predict * x.im;
        out->model.weight[i] = predict * predict;

        float factor = (plane.correlation ? 1 : noise_weight) * scale * predict;
        preparer->operands[pixel] =
            (firn_pixel_operand){factor * x.re, factor * x.im, factor * scale * predict};
    }
}

void firn_prepare(firn_preparer *preparer, int tile_count, firn_group_member *member)
{
    const firn_preparation *preparation = preparer->preparation;
    const firn_search *search = preparation->setup->search;
    const firn_batch_particle *particle = member->particle;
    const firn_group_optics *optics = &search->imaging.groups[particle->group];
    int box = preparation->plans->length;

    const firn_mask *mask = &preparation->mask;
    if (search->tube_radius_px > 0) {
        make_mask(preparation->setup, search->tube_radius_px, particle->axis, &preparer->tube_mask);
        mask = &preparer->tube_mask;
    }
    shift_image(preparer, particle, preparer->raw, particle->intensity, box);
    if (search->zero_mask)
        fill_with_mean(preparer, mask, box);
    else
        fill_with_noise(preparer, particle, box);
    float *restrict masked = preparer->masked;
    for (int i = 0; i < box * box; i++)
        masked[i] += mask->inside[i] * (preparer->unmasked[i] - masked[i]);
    if (search->separate_insertion)
        shift_image(preparer, particle, preparer->raw_inserted, 1, box);
    transform(preparation, preparer->unmasked, optics->correction, preparer->unmasked_spectrum);
    transform(preparation, masked, optics->correction, preparer->masked_spectrum);

    for (int tile = 0; tile < tile_count; tile++)
        pack_tile(preparer, particle, tile, &member->tiles[tile]);
    sum_power(preparer, optics, member);
}
