/* The sidebands' factors are sin chi +- i cos chi, with the sign turning over across a line through
 * the origin. Masking is linear, so the part with the sine is masked once for all sectors and both
 * sidebands, and only the part with the cosine once for each sector. */
#include "tools/reconstruct/ewald.h"

#include "cpu/prepare.h"

/* ---- One geometry ---- */

static firn_status list_whole(firn_ewald *ewald, const firn_geometry *geometry, firn_error *err)
{
    int box = geometry->box_px, width = box / 2 + 1;
    firn_plane *plane = &ewald->whole;
    *plane = (firn_plane){.box_px = box, .count = box * width};
    float **arrays[] = {&plane->kx, &plane->ky, &plane->sx, &plane->sy};
    for (int a = 0; a < 4; a++)
        FIRN_TRY(FIRN_TAKE(&ewald->pool, *arrays[a], plane->count + FIRN_TILE, err));
    FIRN_TRY(FIRN_TAKE(&ewald->pool, plane->source, plane->count + FIRN_TILE, err));
    const double(*m)[2] = geometry->magnification;
    for (int i = 0; i < plane->count; i++) {
        int kx = i % width, ky = firn_frequency(i / width, box);
        plane->source[i] = i;
        plane->kx[i] = (float)kx;
        plane->ky[i] = (float)ky;
        plane->sx[i] = (float)((m[0][0] * kx + m[0][1] * ky) / (box * geometry->pixel_angstrom));
        plane->sy[i] = (float)((m[1][0] * kx + m[1][1] * ky) / (box * geometry->pixel_angstrom));
    }
    return FIRN_OK;
}

static firn_status make_mask(firn_ewald *ewald, double pixel_angstrom, firn_error *err)
{
    int box = ewald->whole.box_px;
    float radius_px = (float)round(ewald->options.mask_diameter_angstrom / (2 * pixel_angstrom));
    FIRN_TRY(FIRN_TAKE(&ewald->pool, ewald->mask, box * box, err));
    ewald->outside_area = 0;
    for (int i = 0; i < box * box; i++) {
        int x = i % box - box / 2, y = i / box - box / 2;
        ewald->mask[i] = firn_soft_step(sqrtf((float)(x * x + y * y)), radius_px,
                                        (float)ewald->options.mask_edge_px);
        ewald->outside_area += 1 - ewald->mask[i];
    }
    return FIRN_OK;
}

/* Sectors divide the angle from +y through +x to -y. */
static firn_status describe_pixels(firn_ewald *ewald, firn_error *err)
{
    const firn_plane *plane = ewald->plane;
    int sector_count = ewald->options.sector_count, centre = plane->box_px / 2;
    double scale = pow(plane->box_px, ewald->options.skip_mask ? -2 : -4);
    FIRN_TRY(FIRN_TAKE(&ewald->pool, ewald->sector, plane->count, err));
    FIRN_TRY(FIRN_TAKE(&ewald->pool, ewald->centring, plane->count, err));
    for (int i = 0; i < plane->count; i++) {
        double kx = plane->kx[i], ky = plane->ky[i];
        int sector = (int)(atan2(kx, ky) / FIRN_PI * sector_count + 1e-9);
        ewald->sector[i] = sector < sector_count ? sector : sector_count - 1;
        double angle = 2 * FIRN_PI * (kx + ky) * centre / plane->box_px;
        ewald->centring[i] =
            (firn_complex){(float)(scale * cos(angle)), (float)(scale * sin(angle))};
    }
    return FIRN_OK;
}

firn_status firn_ewald_begin(firn_ewald *ewald, int geometry, firn_error *err)
{
    const firn_geometry *own = &ewald->views->particles->geometries[geometry];
    if (ewald->fft == &ewald->views->ffts[geometry])
        return FIRN_OK;
    firn_pool_release(&ewald->pool);
    ewald->plane = ewald->views->planes[geometry];
    FIRN_TRY(list_whole(ewald, own, err));
    FIRN_TRY(make_mask(ewald, own->pixel_angstrom, err));
    FIRN_TRY(describe_pixels(ewald, err));
    ewald->fft = &ewald->views->ffts[geometry];
    return FIRN_OK;
}

/* ---- One particle ---- */

static void centre_particle(const firn_ewald *ewald, int64_t id, firn_complex *spectrum)
{
    const firn_plane *plane = &ewald->whole;
    firn_shift origin = firn_view_origin_px(ewald->views, id);
    for (int tile = 0; tile < firn_tile_count(plane->count); tile++) {
        int first = tile * FIRN_TILE, length = firn_tile_length(plane->count, tile);
        firn_complex_tile phases;
        ewald->views->kernels->phases(plane->kx + first, plane->ky + first, origin, plane->box_px,
                                      length, &phases);
        for (int i = 0; i < length; i++)
            spectrum[first + i] = firn_complex_product(spectrum[first + i],
                                                       (firn_complex){phases.re[i], -phases.im[i]});
    }
}

/* Multiplies by sin chi if the sector is negative, and otherwise by i cos chi on the sector's side
 * and by its negative on the other. */
static void apply_factor(const firn_ewald *ewald, int64_t id, int sector, const firn_complex *from,
                         firn_complex *to)
{
    const firn_views *views = ewald->views;
    const firn_plane *plane = &ewald->whole;
    firn_imaging imaging = {.plane = plane, .groups = views->groups, .ctf_mode.enabled = true};
    firn_ctf ctf = views->particles->ctf[id];
    ctf.phase_rad += sector < 0 ? 0 : (float)(FIRN_PI / 2);
    ctf.bfactor_angstrom2 = 0;
    ctf.scale = 1;
    double bisector = FIRN_PI * (sector + 0.5) / ewald->options.sector_count;
    float along_x = (float)sin(bisector), along_y = (float)cos(bisector);
    for (int tile = 0; tile < firn_tile_count(plane->count); tile++) {
        int first = tile * FIRN_TILE, length = firn_tile_length(plane->count, tile);
        float values[FIRN_TILE];
        firn_tile_ctf(views->kernels, &imaging, views->particles->optics_group[id], &ctf, tile,
                      values);
        for (int i = 0, at = first; i < length; i++, at++) {
            bool beyond = plane->kx[at] * along_x + plane->ky[at] * along_y < -1e-3f;
            firn_complex factor = {sector < 0 ? values[i] : 0, sector < 0 ? 0 : values[i]};
            factor.im = beyond ? -factor.im : factor.im;
            to[at] = firn_complex_product(from[at], factor);
        }
    }
}

/* Blends the outside into its mean, from and to scratch->other_spectrum. */
static void apply_mask(const firn_ewald *ewald, firn_thread_scratch *scratch)
{
    int box = ewald->whole.box_px;
    float *image = scratch->other_image;
    firn_fft_inverse(ewald->fft, scratch->other_spectrum, image);
    double total = 0;
    for (int first = 0; first < box * box; first += box) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = first; i < first + box; i++)
            sum += (1 - ewald->mask[i]) * image[i];
        total += sum;
    }
    float mean = ewald->outside_area > 0 ? (float)(total / ewald->outside_area) : 0;
    for (int i = 0; i < box * box; i++)
        image[i] = mean + ewald->mask[i] * (image[i] - mean);
    firn_fft_forward(ewald->fft, image, scratch->other_spectrum);
}

/* The share of two discs of the mask's diameter that overlaps, once defocus has parted them. */
static float overlap(const firn_ctf *ctf, float sx, float sy, float diameter_angstrom)
{
    float defocus_phase = ctf->xx * sx * sx + ctf->xy * sx * sy + ctf->yy * sy * sy;
    float s = sqrtf(sx * sx + sy * sy);
    float u = s > 0 ? 2 * fabsf(defocus_phase) / ((float)FIRN_PI * s * diameter_angstrom) : 0;
    return u < 1 ? (float)(2 / FIRN_PI) * (acosf(u) - u * sqrtf(1 - u * u)) : 0;
}

/* As in RELION, the overlap's weight knows no even aberrations, and the overlap no magnification.
 */
static void fill_weights(const firn_ewald *ewald, int64_t id, float weight, float *weights)
{
    const firn_views *views = ewald->views;
    const firn_plane *plane = ewald->plane;
    const firn_ctf *ctf = &views->particles->ctf[id];
    firn_group_optics optics = views->groups[views->particles->optics_group[id]];
    firn_imaging imaging = {.plane = plane, .groups = &optics, .ctf_mode = views->ctf_mode};
    if (!ewald->options.skip_weighting)
        optics.even_aberration_rad = NULL;
    for (int tile = 0; tile < firn_tile_count(plane->count); tile++)
        firn_tile_ctf(views->kernels, &imaging, 0, ctf, tile, weights + tile * FIRN_TILE);
    float diameter_angstrom = (float)ewald->options.mask_diameter_angstrom;
    float step =
        (float)(1 / (plane->box_px * firn_particle_geometry(views->particles, id)->pixel_angstrom));
    for (int i = 0; i < plane->count; i++) {
        float value = weights[i];
        if (!ewald->options.skip_weighting) {
            float share = overlap(ctf, step * plane->kx[i], step * plane->ky[i], diameter_angstrom);
            value = (1 + share * (2 * fabsf(value) - 1)) / 2;
        }
        weights[i] = weight * value * value;
    }
}

void firn_ewald_split(const firn_ewald *ewald, int64_t id, float weight,
                      firn_thread_scratch *scratch, firn_slice_terms sidebands[2])
{
    const firn_views *views = ewald->views;
    const firn_plane *plane = ewald->plane;
    firn_slice_terms *plus = &sidebands[0], *minus = &sidebands[1];
    centre_particle(ewald, id, scratch->spectrum);
    for (int sector = -1; sector < ewald->options.sector_count; sector++) {
        apply_factor(ewald, id, sector, scratch->spectrum, scratch->other_spectrum);
        if (!ewald->options.skip_mask)
            apply_mask(ewald, scratch);
        for (int i = 0; i < plane->count; i++) {
            if (sector >= 0 && ewald->sector[i] != sector)
                continue;
            firn_complex part =
                firn_complex_product(scratch->other_spectrum[plane->source[i]], ewald->centring[i]);
            firn_complex shared =
                sector < 0 ? (firn_complex){0, 0} : (firn_complex){plus->re[i], plus->im[i]};
            plus->re[i] = shared.re + weight * part.re;
            plus->im[i] = shared.im + weight * part.im;
            minus->re[i] = shared.re - weight * part.re;
            minus->im[i] = shared.im - weight * part.im;
        }
    }
    fill_weights(ewald, id, weight, plus->weight);
    minus->weight = plus->weight;

    const firn_optics_group *optics = &views->particles->optics[views->particles->optics_group[id]];
    double curvature =
        firn_wavelength_angstrom(optics->voltage_kv) /
        (2 * views->shape.padding * views->shape.box_px * views->shape.pixel_angstrom);
    plus->curvature = (float)(ewald->options.reversed ? -curvature : curvature);
    minus->curvature = -plus->curvature;
}
