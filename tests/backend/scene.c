#include "tests/backend/scene.h"

#include "geometry/grid.h"
#include "geometry/neighbourhood.h"
#include "io/pixels.h"

/* Particles alternate between groups 0 and 2; group 1 belongs to another geometry. Their ids are
 * 1, 4, 7 ..., so that an id is not taken for a place in the batch. Each inserted image has the
 * next id. */
enum { BLOB_COUNT = 7, GROUP_COUNT = 3, ID_STEP = 3 };

#define PIXEL_ANGSTROM 4.0
#define OR(value, otherwise) ((value) ? (value) : (otherwise))

typedef struct {
    firn_vector centre;
    double width, height;
} blob;

/* What only the making of a scene needs. */
typedef struct {
    scene *scene;
    firn_test_draws draws;
    blob blobs[MOST_CLASSES][BLOB_COUNT];
    double noise_variance; /* of either part of a Fourier coefficient */
    firn_directions *directions;
} studio;

static recipe with_defaults(recipe r)
{
    r.box_px = OR(r.box_px, 16);
    r.padding = OR(r.padding, 2);
    r.current_size = OR(r.current_size, 12);
    r.alignment_size = OR(r.alignment_size, r.current_size);
    r.coarse_size = r.oversampling ? OR(r.coarse_size, 8) : r.alignment_size;
    r.class_count = OR(r.class_count, 1);
    r.particle_count = OR(r.particle_count, 3);
    r.batch_size = OR(r.batch_size, r.particle_count);
    r.psi_count = OR(r.psi_count, 6 << r.healpix_order);
    r.symmetry = OR(r.symmetry, "C1");
    r.shift_range_px = fmax(OR(r.shift_range_px, 1), 0);
    r.adaptive_fraction = OR(r.adaptive_fraction, 0.999);
    r.signal = OR(r.signal, 40);
    r.grey_scale = OR(r.grey_scale, 1);
    r.local |= r.own_orientations || r.body;
    r.ctf_mode.enabled = !r.no_ctf;
    return r;
}

static void *copy_of(const void *items, size_t count, size_t item_bytes)
{
    return memcpy(scratch(count, item_bytes), items, count * item_bytes);
}

static float *make_map(studio *s, blob *blobs)
{
    const recipe *r = &s->scene->recipe;
    double reach = 0.2 * r->box_px;
    cube map = cube_of_zeros(map_extent(r->box_px));
    for (blob *b = blobs; b < blobs + BLOB_COUNT; b++) {
        b->centre.x = draw_between(&s->draws, -reach, reach);
        b->centre.y = draw_between(&s->draws, -reach, reach);
        b->centre.z = draw_between(&s->draws, -reach, reach);
        b->width = draw_between(&s->draws, 0.9, 1.3);
        b->height = r->grey_scale * draw_between(&s->draws, 0.5, 1.5);
        if (r->twofold && (b - blobs) % 2 == 1)
            *b = (blob){
                {-b[-1].centre.x, -b[-1].centre.y, b[-1].centre.z}, b[-1].width, b[-1].height};
        else if (r->twofold && b == blobs + BLOB_COUNT - 1)
            b->centre.x = b->centre.y = 0;
        FOR_VOXELS (map, x, y, z) {
            double distance = hypot(hypot(x - b->centre.x, y - b->centre.y), z - b->centre.z);
            *cube_at(map, x, y, z) += b->height * exp(-pow(distance / b->width, 2) / 2);
        }
    }
    return cube_real_parts(map);
}

/* The transform of a projection, from the formula for Gaussians; q is in cycles per model box. */
static double complex project(const blob *blobs, const firn_matrix *a, double qx, double qy,
                              double box)
{
    double complex sum = 0;
    for (const blob *b = blobs; b < blobs + BLOB_COUNT; b++) {
        firn_vector seen = firn_matrix_apply(a, b->centre);
        double mass = b->height * pow(2 * FIRN_PI * b->width * b->width, 1.5);
        sum += mass * cexp(-2 * pow(FIRN_PI * b->width * hypot(qx, qy) / box, 2) -
                           2 * FIRN_PI * I * (qx * seen.x + qy * seen.y) / box);
    }
    return sum / (box * box);
}

static double noise_variance_for(const studio *s)
{
    const recipe *r = &s->scene->recipe;
    firn_matrix a = firn_matrix_identity();
    double power = 0;
    for (int ky = -r->box_px / 2; ky < r->box_px / 2; ky++) {
        for (int kx = 1; kx < r->box_px / 2; kx++)
            power += squared_modulus(project(s->blobs[0], &a, kx, ky, r->box_px));
    }
    return power / (r->no_ctf ? 1 : 2) / r->signal;
}

static void release_plane(void *plane)
{
    firn_plane_free(plane);
}

static firn_plane *make_plane(const scene *s)
{
    const recipe *r = &s->recipe;
    firn_plane_sizes sizes = {r->box_px,         PIXEL_ANGSTROM,  r->padding,    r->coarse_size,
                              r->alignment_size, r->current_size, r->correlation};
    firn_plane *plane = NULL;
    firn_error err;
    assert_ok(firn_plane_create(&s->geometry, &sizes, &plane, &err), &err);
    release_at_end(plane, release_plane);
    return plane;
}

static firn_group_optics make_group(const studio *s, int group)
{
    const recipe *r = &s->scene->recipe;
    int box = s->scene->geometry.box_px, width = box / 2 + 1;
    double box_ratio = box * s->scene->geometry.pixel_angstrom / (r->box_px * PIXEL_ANGSTROM);
    float *weights = SCRATCH(float, width);
    for (int j = 0; j < width && lround(j / box_ratio) <= r->box_px / 2; j++)
        weights[j] = (float)((1 + 0.3 * sin(j + group)) / s->noise_variance);
    firn_group_optics optics = {weights, NULL, NULL, r->premultiplied && group == 0};
    if (!r->aberrations)
        return optics;
    float *even = SCRATCH(float, box *width);
    firn_complex *correction = SCRATCH(firn_complex, box * width);
    for (int i = 0; i < box * width; i++) {
        double u = 2.0 * (i % width) / box, v = 2.0 * firn_frequency(i / width, box) / box;
        double odd = (0.8 + group) * u * u * v - 0.9 * u * u * u + 0.5 * v * v * v;
        double gain = 1 + 0.3 * (u * u + v * v);
        even[i] = (float)(0.2 + 0.3 * group * u * u + 0.9 * u * v);
        correction[i] = (firn_complex){(float)(gain * cos(odd)), (float)(gain * sin(odd))};
    }
    optics.even_aberration_rad = even;
    optics.correction = correction;
    return optics;
}

static firn_imaging make_imaging(const studio *s)
{
    const recipe *r = &s->scene->recipe;
    firn_group_optics *groups = SCRATCH(firn_group_optics, GROUP_COUNT);
    groups[0] = make_group(s, 0);
    groups[2] = make_group(s, 2);
    return (firn_imaging){.plane = make_plane(s->scene),
                          .class_count = r->class_count,
                          .group_count = GROUP_COUNT,
                          .groups = groups,
                          .ctf_mode = r->ctf_mode,
                          .reference_has_ctf = r->reference_has_ctf};
}

static firn_shift *shifts_from(const recipe *r, const firn_offset *offsets, int count)
{
    double x_step = r->filament_frame ? 0.73 : 1;
    firn_shift *shifts = SCRATCH(firn_shift, count);
    for (int i = 0; i < count; i++)
        shifts[i] =
            (firn_shift){(float)(x_step * offsets[i].x_angstrom), (float)offsets[i].y_angstrom};
    return shifts;
}

static void lay_out_grid(const studio *s, firn_search *search)
{
    const recipe *r = &s->scene->recipe;
    double perturbation = r->unperturbed ? 0 : 0.17;
    search->grid =
        firn_orientation_grid_for(r->healpix_order, r->psi_count, r->oversampling, perturbation);
    search->direction_count = s->directions->count;
    search->direction_pixel = copy_of(s->directions->pixels, s->directions->count, sizeof(int32_t));
    if (r->planar) {
        search->grid.healpix_order = FIRN_IN_PLANE;
        search->grid.perturbation = firn_axis_rotation((firn_vector){0, 0, 1}, perturbation);
        search->direction_count = 1;
    }
    firn_offsets *offsets = NULL;
    firn_error err;
    assert_ok(
        firn_offsets_create(r->shift_range_px, 1, r->oversampling, perturbation, &offsets, &err),
        &err);
    search->shift_count = offsets->count;
    search->shifts = shifts_from(r, offsets->coarse, offsets->count);
    search->fine_shifts = shifts_from(r, offsets->fine, offsets->count * offsets->children);
    s->scene->shift_children = offsets->children;
    firn_offsets_free(offsets);
}

static firn_search make_search(studio *s)
{
    const recipe *r = &s->scene->recipe;
    int shell_count = s->scene->shell_count;
    firn_search search = {.imaging = make_imaging(s),
                          .exhaustive = true,
                          .particle_count = r->particle_count,
                          .mask_radius_px = 0.36f * (float)s->scene->geometry.box_px,
                          .mask_edge_px = 2,
                          .zero_mask = !r->noise_fill,
                          .seed = 12345,
                          .tube_radius_px = r->tube ? 0.17f * (float)s->scene->geometry.box_px : 0,
                          .separate_insertion = r->separate_insertion,
                          .insert_residual = r->insert_residual,
                          .own_orientations = r->own_orientations,
                          .grid_follows_particle = r->body,
                          .shifts_in_filament_frame = r->filament_frame,
                          .shift_prior_by_class = r->shift_prior_by_class,
                          .adaptive_fraction = r->adaptive_fraction,
                          .max_significant = r->max_significant};
    lay_out_grid(s, &search);
    float step_rad = (float)(firn_healpix_step_deg(r->healpix_order) * FIRN_RAD_PER_DEG);
    search.peaks = (firn_peak_rule){.enabled = r->peaks,
                                    .coarse_turn_rad = step_rad,
                                    .fine_turn_rad = step_rad / 2,
                                    .fine_shift_px = 0.5f,
                                    .shift_reach = {2, 2.5f},
                                    .shift_precision = {r->filament_frame ? 0 : 0.2f, 0.3f},
                                    .temperature = 1.3f,
                                    .restrains_turns = r->body,
                                    .turn_precision = {{9, 2, 0}, {2, 14, -3}, {0, -3, 5}}};
    bool *active = SCRATCH(bool, r->class_count);
    bool *scale_shells = SCRATCH(bool, r->class_count *shell_count);
    float *priors = SCRATCH(float, r->class_count *search.direction_count);
    float *class_priors = SCRATCH(float, r->class_count);
    for (int c = 0; c < r->class_count; c++) {
        class_priors[c] = r->zero_priors && c == 2 ? -INFINITY : 1.5f * (float)c - 4;
        active[c] = !(r->inactive_class && c == 1);
        for (int j = 0; j < shell_count; j++)
            scale_shells[c * shell_count + j] = (j + c) % 3 != 2;
        for (int d = 0; d < search.direction_count; d++) {
            bool dropped = r->zero_priors && (d + c) % 3 == 0;
            priors[c * search.direction_count + d] =
                dropped ? -INFINITY : (float)sin(2.3 * d + 1.1 * c) - 3;
        }
    }
    search.class_active = active;
    search.class_prior = r->class_prior ? class_priors : NULL;
    search.scale_shells = scale_shells;
    search.direction_prior = r->local ? NULL : priors;
    return search;
}

static firn_reference_filter make_filter(const scene *s)
{
    float *gains = SCRATCH(float, s->grid.reach + 1);
    for (int z = 0; z <= s->grid.reach; z++)
        gains[z] = z == 5 ? 0 : z % 3 ? 1 : 0.6f;
    return (firn_reference_filter){s->recipe.zero_centre ? 3 : -1,
                                   s->recipe.axial_gain ? gains : NULL};
}

cube reference_of(const scene *s, int class_index)
{
    firn_volume_grid solid = s->grid;
    solid.planar = false;
    cube whole = plain_filter_reference(plain_reference(solid, s->maps[class_index]), &s->filter);
    cube reference = cube_of_zeros(grid_extent(s->grid));
    FOR_VOXELS (reference, x, y, z)
        *cube_at(reference, x, y, z) = s->grid.planar && z != 0 ? 0 : *cube_at(whole, x, y, z);
    return reference;
}

static firn_matrix on_grid(const scene *s, pose h)
{
    return firn_grid_orientation(&s->search.grid, s->search.direction_pixel[h.direction], h.psi,
                                 h.child);
}

firn_matrix orientation_of(const scene *s, const firn_batch_particle *p, pose h)
{
    if (!s->search.own_orientations && !s->search.grid_follows_particle)
        return on_grid(s, h);
    const float *u = p->orientation[0], *v = p->orientation[1];
    firn_matrix a;
    for (int k = 0; k < 3; k++) {
        a.m[0][k] = u[k];
        a.m[1][k] = v[k];
        a.m[2][k] = u[(k + 1) % 3] * v[(k + 2) % 3] - u[(k + 2) % 3] * v[(k + 1) % 3];
    }
    if (s->search.own_orientations)
        return a;
    firn_matrix grid = on_grid(s, h), back = firn_euler_to_matrix((firn_euler){0, -90, 0});
    firn_matrix turn = firn_matrix_product(&grid, &back);
    return firn_matrix_product(&turn, &a);
}

/* An in-plane angle psi turns the x axis clockwise. */
double complex image_shift(const scene *s, const firn_batch_particle *p, firn_shift t)
{
    double complex along =
        s->search.shifts_in_filament_frame ? p->axis.x - (double)p->axis.y * I : 1;
    return along * (t.x + (double)t.y * I);
}

int shift_priors_per_particle(const scene *s)
{
    return s->search.shift_count * (s->search.shift_prior_by_class ? s->recipe.class_count : 1);
}

double ctf_at(const scene *s, const firn_ctf *ctf, int group, int i)
{
    const firn_imaging *imaging = &s->search.imaging;
    const float *even = imaging->groups[group].even_aberration_rad;
    return firn_ctf_value(ctf, imaging->ctf_mode, imaging->plane->sx[i], imaging->plane->sy[i],
                          even ? even[imaging->plane->source[i]] : 0);
}

/* The coefficient (kx, ky), kx >= 0, of a particle without noise. */
static double complex observe(const studio *s, const firn_batch_particle *p, const pose *truth,
                              int kx, int ky)
{
    const recipe *r = &s->scene->recipe;
    const firn_group_optics *optics = &s->scene->search.imaging.groups[p->group];
    double(*m)[2] = s->scene->geometry.magnification;
    int box = s->scene->geometry.box_px, source = (ky + box) % box * (box / 2 + 1) + kx;
    double length = box * s->scene->geometry.pixel_angstrom,
           model_length = r->box_px * PIXEL_ANGSTROM;
    double sx = (m[0][0] * kx + m[0][1] * ky) / length, sy = (m[1][0] * kx + m[1][1] * ky) / length;
    double ctf =
        firn_ctf_value(&p->ctf, r->ctf_mode, (float)sx, (float)sy,
                       optics->even_aberration_rad ? optics->even_aberration_rad[source] : 0);
    firn_matrix a = orientation_of(s->scene, p, *truth);
    double complex t = image_shift(s->scene, p, s->scene->search.fine_shifts[truth->fine_shift]);
    double turns = (kx * (p->shift_x + creal(t) + p->fraction.x) +
                    ky * (p->shift_y + cimag(t) + p->fraction.y)) /
                   box;
    double complex value =
        project(s->blobs[truth->class_index], &a, sx * model_length, sy * model_length, r->box_px);
    value *= p->scale * (optics->premultiplied ? ctf * ctf : ctf) * cexp(2 * FIRN_PI * I * turns);
    if (optics->correction)
        value /= optics->correction[source].re + (double)optics->correction[source].im * I;
    return value;
}

static float *make_image(studio *s, const firn_batch_particle *p, const pose *truth)
{
    int box = s->scene->geometry.box_px, reach = (box - 1) / 2;
    static const double gains[] = {1, 0.316, 0};
    double gain = gains[s->scene->recipe.mixed_signal ? p->id / ID_STEP % 3 : 0];
    cube spectrum = cube_of_zeros((extent){{0, -reach, 0}, {reach, reach, 0}});
    FOR_VOXELS (spectrum, kx, ky, kz)
        *cube_at(spectrum, kx, ky, kz) = (kx > 0 ? 2 : 1) * gain * observe(s, p, truth, kx, ky);
    cube image = cube_transform(spectrum, image_extent(box), box, 1);
    for (size_t i = 0; i < image.size; i++) {
        double noise = box * sqrt(2 * s->noise_variance) * draw_normal(&s->draws);
        image.values[i] = (image.values[i] + noise) / p->intensity;
    }
    float *pixels = cube_real_parts(image);
    if (s->scene->recipe.float16) {
        uint16_t *halves = SCRATCH(uint16_t, image.size);
        firn_pixels_encode_float16(pixels, image.size, halves);
        firn_pixels_decode((firn_pixel_format){.type = FIRN_PIXEL_FLOAT16}, halves, image.size,
                           pixels);
    }
    return pixels;
}

/* Mostly near its peak and with a zero within the box, as suits so few pixels. */
static firn_ctf draw_ctf(studio *s)
{
    float defocus = (float)draw_between(&s->draws, 250, 400);
    return (firn_ctf){.xx = defocus,
                      .xy = (float)draw_between(&s->draws, -60, 60),
                      .yy = 0.85f * defocus,
                      .quartic = -900,
                      .phase_rad = 0.6f,
                      .bfactor_angstrom2 = firn_test_below(&s->draws, 2) ? 50 : 0,
                      .scale = 0.95f};
}

/* The axis and the orientation are set whether or not the search should use them. */
static void set_own_pose(const scene *s, int index, pose truth, firn_batch_particle *p)
{
    double psi = 0.6 + 1.9 * index;
    p->axis = (firn_shift){(float)cos(psi), (float)sin(psi)};
    if (s->recipe.fraction)
        p->fraction = (firn_shift){0.45f * p->axis.y, 0.4f - 0.3f * (float)(index % 3)};
    firn_vector pivot = s->recipe.planar ? (firn_vector){0, 0, 1} : (firn_vector){0.6, 0, 0.8};
    firn_matrix near = on_grid(s, truth),
                turn = firn_axis_rotation(pivot, s->recipe.peaks ? 0.1 : 0.3);
    firn_matrix own = firn_matrix_product(&near, &turn);
    for (int i = 0; i < 6; i++)
        p->orientation[i / 3][i % 3] = (float)own.m[i / 3][i % 3];
    firn_shift shift = s->search.fine_shifts[truth.fine_shift];
    p->start = (firn_pose_start){.shift = {shift.x + 0.2f, shift.y - 0.1f},
                                 .direction = truth.direction,
                                 .prior = index == 0 ? -INFINITY : -2.5f,
                                 .shift_centre = {(float)-p->shift_x, (float)-p->shift_y},
                                 .shift_prior = 0.5f};
}

static firn_batch_particle plant(studio *s, int index, pose *truth)
{
    const recipe *r = &s->scene->recipe;
    const firn_search *search = &s->scene->search;
    int c = index % r->class_count;
    truth->class_index = search->class_active[c] ? c : 0;
    truth->direction = firn_test_below(&s->draws, search->direction_count);
    truth->psi = firn_test_below(&s->draws, r->psi_count);
    truth->child = firn_test_below(&s->draws, firn_orientation_children(&search->grid));
    truth->fine_shift = firn_test_below(&s->draws, search->shift_count * s->scene->shift_children);
    bool confined = r->only_class && index + 1 < r->particle_count;
    firn_batch_particle p = {.id = ID_STEP * index + 1,
                             .group = 2 * (index % 2),
                             .only_class = confined ? (index + 1) % r->class_count : -1,
                             .shift_x = (index + 2) % 3 - 1,
                             .shift_y = index % 4 - 2};
    p.intensity = (float)draw_between(&s->draws, 0.8, 1.25);
    p.scale = (float)draw_between(&s->draws, 0.8, 1.25);
    p.ctf = draw_ctf(s);
    p.inserted_id = p.id + 1;
    set_own_pose(s->scene, index, *truth, &p);
    firn_matrix planted = orientation_of(s->scene, &p, *truth),
                off = firn_axis_rotation((firn_vector){1, 2, 0}, 0.2);
    firn_matrix centre = firn_matrix_product(&planted, &off);
    p.start.turn_centre = firn_slice_axes_of(&centre);
    return p;
}

/* Searches of unequal widths, centred a little off the truth. */
static void list_candidates(const studio *s, firn_batch_particle *particles, firn_batch *batch)
{
    const recipe *r = &s->scene->recipe;
    firn_candidate_list list = {0};
    firn_error err;
    for (int i = 0; i < batch->count; i++) {
        firn_batch_particle *p = &particles[i];
        const pose *truth = &s->scene->truth[i];
        double sigma = firn_healpix_step_deg(r->healpix_order) * (0.5 - 0.2 * (i % 3));
        firn_euler centre = firn_directions_angles(s->directions, truth->direction);
        centre.rot_deg += 0.4 * sigma;
        p->first_direction = list.count;
        assert_ok(firn_local_directions(s->directions, centre, sigma, sigma, &list, &err), &err);
        p->first_psi = list.count;
        double psi = truth->psi * 360.0 / r->psi_count + 0.7 * sigma;
        assert_ok(firn_local_psis(r->psi_count, psi, sigma, &list, &err), &err);
        p->direction_count = (int32_t)(p->first_psi - p->first_direction);
        p->psi_count = (int32_t)(list.count - p->first_psi);
        assert_that(list.items);
        if (r->planar || r->own_orientations) {
            list.items[p->first_direction].index = truth->direction;
            p->direction_count = 1;
        }
        if (r->peaks && i % 2 == 1)
            p->psi_count = 0;
        if (r->own_orientations) {
            list.items[p->first_psi].index = truth->psi;
            p->psi_count = 1;
        }
    }
    assert_that(list.items);
    batch->candidate_count = list.count;
    batch->candidates = copy_of(list.items, list.count, sizeof *list.items);
    firn_candidate_list_release(&list);
}

/* By class, the priors have different centres and drop different shifts. */
static void fill_shift_priors(const scene *s, int index, const firn_batch_particle *p,
                              float *priors)
{
    int shift_count = s->search.shift_count;
    for (int n = 0; n < shift_priors_per_particle(s); n++) {
        int c = n / shift_count, t = n % shift_count;
        firn_shift shift = s->search.shifts[t];
        float distance =
            hypotf(shift.x + (float)(p->shift_x + 3 * c), shift.y + (float)(p->shift_y - c));
        bool dropped = s->recipe.zero_priors && t == (index + c) % shift_count;
        priors[n] = dropped ? -INFINITY : -distance * distance / 12;
    }
}

/* The images do not hold these slices, so they get a negative particle at each place. */
static firn_subtraction place_slices(const scene *s)
{
    int count = s->recipe.class_count * (int)s->job.particle_count;
    firn_slice_place *places = SCRATCH(firn_slice_place, count);
    for (int i = 0; i < count; i++) {
        firn_matrix a = firn_euler_to_matrix((firn_euler){47.0 * i, 20 + 13.0 * i, -71.0 * i});
        places[i] = (firn_slice_place){firn_slice_axes_of(&a),
                                       {2.3f * sinf((float)i), 3.1f * cosf(2 * (float)i)}};
    }
    return (firn_subtraction){s->recipe.class_count, NULL, s->job.particle_count, places,
                              !s->recipe.whole_inserted};
}

static void make_particles(studio *s)
{
    scene *made = s->scene;
    int count = made->recipe.particle_count, prior_count = shift_priors_per_particle(made);
    firn_batch_particle *particles = SCRATCH(firn_batch_particle, count);
    float *priors = SCRATCH(float, count *prior_count);
    made->images = SCRATCH(const float *, count);
    made->inserted_images = SCRATCH(const float *, count);
    made->truth = SCRATCH(pose, count);
    for (int i = 0; i < count; i++) {
        particles[i] = plant(s, i, &made->truth[i]);
        made->images[i] = make_image(s, &particles[i], &made->truth[i]);
        if (made->recipe.separate_insertion)
            made->inserted_images[i] = make_image(s, &particles[i], &made->truth[i]);
        fill_shift_priors(made, i, &particles[i], priors + i * prior_count);
    }
    made->batch = (firn_batch){.count = count, .particles = particles, .shift_prior = priors};
    if (made->recipe.body)
        made->search.subtraction = place_slices(made);
    if (made->recipe.local)
        list_candidates(s, particles, &made->batch);
}

static firn_status read_image(void *context, int64_t id, bool kept, float *image, firn_error *err)
{
    (void)kept;
    const scene *s = context;
    const float **images = id % ID_STEP == 1 ? s->images : s->inserted_images;
    if (id == s->unreadable_id || id % ID_STEP == 0 || id / ID_STEP >= s->batch.count ||
        !images[id / ID_STEP])
        return firn_fail(err, FIRN_IO_ERROR, "image %lld is unreadable", (long long)id);
    size_t box = (size_t)s->geometry.box_px;
    memcpy(image, images[id / ID_STEP], box * box * sizeof *image);
    return FIRN_OK;
}

static firn_status read_float16(void *context, int64_t id, bool kept, uint16_t *image,
                                firn_error *err)
{
    size_t box = (size_t)((const scene *)context)->geometry.box_px;
    float values[box * box];
    FIRN_TRY(read_image(context, id, kept, values, err));
    firn_pixels_encode_float16(values, box * box, image);
    return FIRN_OK;
}

scene *make_scene(const recipe *given)
{
    scene *made = SCRATCH(scene, 1);
    made->recipe = with_defaults(*given);
    const recipe *r = &made->recipe;
    made->geometry =
        r->images ? *r->images : (firn_geometry){r->box_px, PIXEL_ANGSTROM, {{1, 0}, {0, 1}}};
    made->job = (firn_job_shape){.box_px = r->box_px,
                                 .padding = r->padding,
                                 .class_count = r->class_count,
                                 .reference_count = (r->second_half ? 2 : 1) * r->class_count,
                                 .sums_count = (r->second_half ? 2 : 1) * r->class_count,
                                 .largest_size = r->current_size,
                                 .particle_count = (int64_t)ID_STEP * r->particle_count,
                                 .images = {made, read_image, r->float16 ? read_float16 : NULL},
                                 .is_2d = r->planar};
    made->grid = firn_volume_grid_for(r->box_px, r->padding, r->current_size);
    made->grid.planar = r->planar;
    made->filter = make_filter(made);
    made->shell_count = made->geometry.box_px / 2 + 1;
    made->unreadable_id = -1;

    studio s = {.scene = made, .draws = {.seed = r->seed}};
    for (int c = 0; c < r->class_count; c++)
        made->maps[c] = make_map(&s, s.blobs[c]);
    s.noise_variance = noise_variance_for(&s);
    firn_symmetry *symmetry = NULL;
    firn_error err;
    assert_ok(firn_symmetry_create(r->symmetry, &symmetry, &err), &err);
    assert_ok(
        firn_directions_create(symmetry, r->healpix_order, NO_TILT_LIMIT, &s.directions, &err),
        &err);
    made->search = make_search(&s);
    make_particles(&s);
    firn_directions_free(s.directions);
    firn_symmetry_free(symmetry);
    return made;
}

outcome empty_outcome(const scene *s)
{
    int count = s->batch.count, class_count = s->recipe.class_count;
    outcome o = {.posteriors = SCRATCH(firn_posterior, count),
                 .residuals = SCRATCH(double, count * s->shell_count),
                 .direction_weights = SCRATCH(double, class_count * s->search.direction_count),
                 .class_shift_sums = SCRATCH(double, 2 * class_count)};
    for (int c = 0; c < class_count; c++)
        o.sums[c] = empty_sums(s->grid);
    return o;
}
