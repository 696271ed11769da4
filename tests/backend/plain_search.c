#include "tests/backend/plain_search.h"

#include "tests/backend/plain_visit.h"
#include "volume/image_math.h"

double complex phase_at(const firn_plane *plane, double complex t, int i)
{
    double turns = (plane->kx[i] * creal(t) + plane->ky[i] * cimag(t)) / plane->box_px;
    return cexp(-2 * FIRN_PI * I * turns);
}

static double complex as_complex(firn_shift t)
{
    return t.x + (double)t.y * I;
}

static void fill_phases(const visit *v, const firn_shift *shifts, int count, double complex *phases)
{
    for (int t = 0; t < count; t++) {
        double complex shift = image_shift(v->scene, v->particle, shifts[t]);
        for (int i = 0; i < v->plane->count; i++)
            *phases++ = phase_at(v->plane, shift, i);
    }
}

firn_vector point_at(const firn_plane *plane, const firn_matrix *a, int i)
{
    firn_matrix back = firn_matrix_transpose(a);
    return firn_matrix_apply(&back, (firn_vector){plane->qx[i], plane->qy[i], 0});
}

static double prediction_factor(const scene *s, int group, double ctf)
{
    const firn_imaging *imaging = &s->search.imaging;
    return imaging->reference_has_ctf ? 1 : imaging->groups[group].premultiplied ? ctf * ctf : ctf;
}

static extent half_transform_extent(int box)
{
    return (extent){{0, -((box - 1) / 2), 0}, {box / 2, box / 2, 0}};
}

static double in_disc(const visit *v, int x, int y)
{
    const firn_search *search = &v->scene->search;
    return plain_soft_step(length_of(x, y, 0), search->mask_radius_px, search->mask_edge_px);
}

/* Without a tube, the disc. */
static double in_tube(const visit *v, int x, int y)
{
    const firn_search *search = &v->scene->search;
    double distance = fabs(cimag((x + y * I) * as_complex(v->particle->axis)));
    return search->tube_radius_px > 0
               ? plain_soft_step(distance, search->tube_radius_px, search->mask_edge_px)
               : in_disc(v, x, y);
}

static cube constant_fill(const visit *v, cube image)
{
    double complex sum = 0;
    double weight = 0;
    FOR_VOXELS (image, x, y, z) {
        sum += (1 - in_tube(v, x, y)) * *cube_at(image, x, y, z);
        weight += 1 - in_tube(v, x, y);
    }
    cube fill = cube_of_zeros(image.span);
    for (size_t i = 0; i < fill.size; i++)
        fill.values[i] = sum / weight;
    return fill;
}

static cube noise_fill(const visit *v)
{
    const firn_search *search = &v->scene->search;
    int box = v->plane->box_px;
    const float *weights = search->imaging.groups[v->particle->group].noise_weight;
    cube noise = cube_of_zeros(half_transform_extent(box));
    FOR_VOXELS (noise, kx, ky, kz) {
        firn_complex value = firn_noise_fill(search->seed, v->particle->id, weights, kx, ky, box);
        double with_mate = kx == 0 || 2 * kx == box ? 1 : 2;
        *cube_at(noise, kx, ky, kz) = with_mate * (value.re + (double)value.im * I);
    }
    return cube_transform(noise, image_extent(box), box, 1);
}

static cube masked_image(const visit *v, cube image)
{
    cube masked = v->scene->search.zero_mask ? constant_fill(v, image) : noise_fill(v);
    FOR_VOXELS (masked, x, y, z) {
        double kept = fmin(in_disc(v, x, y), in_tube(v, x, y));
        *cube_at(masked, x, y, z) =
            kept * *cube_at(image, x, y, z) + (1 - kept) * creal(*cube_at(masked, x, y, z));
    }
    return masked;
}

static cube moved_image(const visit *v, const float *pixels, double intensity)
{
    const firn_batch_particle *p = v->particle;
    cube raw = cube_from_floats(image_extent(v->plane->box_px), pixels);
    cube image = cube_of_zeros(raw.span);
    FOR_VOXELS (raw, x, y, z) {
        if (cube_contains(image, x + p->shift_x, y + p->shift_y, z))
            *cube_at(image, x + p->shift_x, y + p->shift_y, z) = intensity * *cube_at(raw, x, y, z);
    }
    return image;
}

static cube spectrum_of(cube image, int box)
{
    cube spectrum = cube_transform(image, half_transform_extent(box), box, -1);
    for (size_t i = 0; i < spectrum.size; i++)
        spectrum.values[i] /= box * box;
    return spectrum;
}

static double complex corrected_at(const visit *v, cube spectrum, int kx, int ky)
{
    const firn_complex *table = v->scene->search.imaging.groups[v->particle->group].correction;
    int box = v->plane->box_px, source = (ky + box) % box * (box / 2 + 1) + kx;
    return *cube_at(spectrum, kx, ky, 0) *
           (table ? table[source].re + (double)table[source].im * I : 1);
}

static void subtract_slices(visit *v)
{
    const firn_subtraction *subtraction = &v->scene->search.subtraction;
    const firn_batch_particle *p = v->particle;
    for (int c = 0; c < subtraction->count; c++) {
        const firn_slice_place *place = &subtraction->places[p->id * subtraction->count + c];
        const float *x = place->axes.x, *y = place->axes.y;
        firn_matrix a = {{{x[0], x[1], x[2]}, {y[0], y[1], y[2]}}};
        double complex moved = p->shift_x + (double)p->shift_y * I + as_complex(p->fraction);
        for (int i = 0; i < v->plane->predicted_count; i++) {
            double complex other = p->scale * v->predict[i] *
                                   cube_read(v->references[c], point_at(v->plane, &a, i)) *
                                   phase_at(v->plane, moved - as_complex(place->origin), i);
            v->masked[i] -= other;
            v->unmasked[i] -= subtraction->from_inserted ? other : 0;
        }
    }
}

/* Also writes the residuals beyond the plane, which the correction does not touch. */
static void prepare(visit *v, double *residuals)
{
    const firn_batch_particle *p = v->particle;
    const firn_plane *plane = v->plane;
    int box = plane->box_px, half_size = plane->alignment_size / 2;
    cube image = moved_image(v, v->scene->images[v->index], p->intensity);
    cube masked = spectrum_of(masked_image(v, image), box);
    if (v->scene->search.separate_insertion)
        image = moved_image(v, v->scene->inserted_images[v->index], 1);
    cube unmasked = spectrum_of(image, box);
    v->rectangle_power = 0;
    FOR_VOXELS (masked, kx, ky, kz) {
        int shell = (int)lround(length_of(kx, ky, kz));
        if (shell > plane->radius && shell <= box / 2 && (kx > 0 || ky > 0))
            residuals[shell] += squared_modulus(*cube_at(masked, kx, ky, kz));
        if (kx <= half_size && ky > -half_size && ky <= half_size)
            v->rectangle_power += squared_modulus(corrected_at(v, masked, kx, ky));
    }
    const float *weights = v->scene->search.imaging.groups[p->group].noise_weight;
    for (int i = 0; i < plane->count; i++) {
        double complex phase = phase_at(plane, as_complex(p->fraction), i);
        v->masked[i] = phase * corrected_at(v, masked, (int)plane->kx[i], (int)plane->ky[i]);
        v->unmasked[i] = phase * corrected_at(v, unmasked, (int)plane->kx[i], (int)plane->ky[i]);
        v->noise_weight[i] = weights[plane->shell[i]];
        v->ctf[i] = ctf_at(v->scene, &p->ctf, p->group, i);
        v->predict[i] = prediction_factor(v->scene, p->group, v->ctf[i]);
    }
    subtract_slices(v);
    v->slice_pose.class_index = -1;
}

static bool same_orientation(pose a, pose b)
{
    return a.class_index == b.class_index && a.direction == b.direction && a.psi == b.psi &&
           a.child == b.child;
}

static void need_slice(visit *v, pose h)
{
    if (same_orientation(h, v->slice_pose))
        return;
    v->slice_pose = h;
    firn_matrix a = orientation_of(v->scene, v->particle, h);
    for (int i = 0; i < v->plane->predicted_count; i++)
        v->slice[i] = cube_read(v->references[h.class_index], point_at(v->plane, &a, i));
}

static sample scored(visit *v, pose h, double prior)
{
    const firn_plane *plane = v->plane;
    bool coarse = h.child == FIRN_PARENT;
    const float *match = coarse ? plane->coarse_match : plane->match;
    const double complex *phases =
        (coarse ? v->phases : v->fine_phases) + h.fine_shift * plane->count;
    int predicted_count = coarse ? plane->coarse_count : plane->alignment_count;
    double energy = 0, cross = 0, power = 0;
    need_slice(v, h);
    for (int i = 0; i < plane->count; i++) {
        double complex shifted = v->masked[i] * phases[i];
        double complex predicted =
            i < predicted_count ? v->particle->scale * v->predict[i] * v->slice[i] : 0;
        energy += match[i] * v->noise_weight[i] * squared_modulus(shifted - predicted) / 2;
        cross += match[i] * creal(shifted * conj(predicted));
        power += match[i] * squared_modulus(predicted);
    }
    double score = plane->correlation ? cross / sqrt(power * v->rectangle_power) : prior - energy;
    return (sample){h, prior, score};
}

/* A global search has no list, and takes each index in turn. */
static firn_candidate candidate_at(const visit *v, int64_t first, int i, float global_prior)
{
    return v->scene->recipe.local ? v->scene->batch.candidates[first + i]
                                  : (firn_candidate){i, global_prior};
}

static sample_list coarse_pass(visit *v)
{
    const firn_search *search = &v->scene->search;
    const firn_batch_particle *p = v->particle;
    bool local = v->scene->recipe.local;
    int classes = search->imaging.class_count, shifts = search->shift_count;
    int directions = local ? p->direction_count : search->direction_count;
    int psis = local ? p->psi_count : search->grid.psi_count;
    sample_list list = {SCRATCH(sample, classes * directions * psis * shifts), 0};
    for (int n = 0; n < classes * directions * psis; n++) {
        int c = n / (directions * psis), d = n / psis % directions;
        if (!search->class_active[c] || (p->only_class >= 0 && p->only_class != c))
            continue;
        float learned = local ? 0 : search->direction_prior[c * directions + d];
        firn_candidate direction = candidate_at(v, p->first_direction, d, learned);
        firn_candidate psi = candidate_at(v, p->first_psi, n % psis, 0);
        double class_prior = local && search->class_prior ? search->class_prior[c] : 0;
        const float *shift_priors = v->scene->batch.shift_prior +
                                    v->index * shift_priors_per_particle(v->scene) +
                                    (search->shift_prior_by_class ? c * shifts : 0);
        for (int t = 0; t < shifts; t++) {
            double prior = class_prior + direction.prior + psi.prior + shift_priors[t];
            pose h = {c, direction.index, psi.index, FIRN_PARENT, t};
            if (isfinite(prior))
                list.items[list.count++] = scored(v, h, prior);
        }
    }
    return list;
}

static int by_falling_score(const void *a, const void *b)
{
    double left = ((const sample *)a)->score, right = ((const sample *)b)->score;
    return (left < right) - (left > right);
}

static int by_pose(const void *a, const void *b)
{
    return memcmp(&((const sample *)a)->pose, &((const sample *)b)->pose, sizeof(pose));
}

static void note_gap(visit *v, sample_list sorted, int count)
{
    if (count < sorted.count)
        v->closest_call =
            fmin(v->closest_call, sorted.items[count - 1].score - sorted.items[count].score);
}

/* Sorts the list, and gives the length of its significant run and the logarithm of its sum. */
static int select_run(visit *v, sample_list list, int cap, double *log_total)
{
    qsort(list.items, (size_t)list.count, sizeof *list.items, by_falling_score);
    double best = list.items[0].score, total = 0, run = 0;
    *log_total = best;
    if (v->plane->correlation) {
        note_gap(v, list, 1);
        return 1;
    }
    for (int i = 0; i < list.count; i++)
        total += exp(list.items[i].score - best);
    *log_total += log(total);
    int count = 0;
    while (count < list.count && run <= v->scene->search.adaptive_fraction * total)
        run += exp(list.items[count++].score - best);
    if (cap == 0 || count <= cap)
        return count;
    note_gap(v, list, cap);
    return cap;
}

static sample_list fine_pass(visit *v, sample_list parents)
{
    int turns = firn_orientation_children(&v->scene->search.grid), moves = v->scene->shift_children;
    sample_list list = {SCRATCH(sample, parents.count * turns * moves), 0};
    qsort(parents.items, (size_t)parents.count, sizeof *parents.items, by_pose);
    for (int child = 0; child < turns; child++) {
        for (int i = 0; i < parents.count * moves; i++) {
            pose h = parents.items[i / moves].pose;
            h.child = child;
            h.fine_shift = h.fine_shift * moves + i % moves;
            list.items[list.count++] = scored(v, h, parents.items[i / moves].prior);
        }
    }
    return list;
}

void add_slice(const visit *v, int class_index, const firn_matrix *a, const double complex *phases,
               double gamma, moments *m, outcome *o)
{
    const scene *s = v->scene;
    const firn_plane *plane = v->plane;
    bool premultiplied = s->search.imaging.groups[v->particle->group].premultiplied;
    double scale = v->particle->scale;
    for (int i = 0; i < plane->count; i++) {
        double complex phase = phases[i];
        double complex shifted = v->masked[i] * phase, predicted = v->predict[i] * v->slice[i];
        o->residuals[v->index * s->shell_count + plane->shell[i]] +=
            gamma * (squared_modulus(v->masked[i]) + squared_modulus(scale * predicted) -
                     2 * scale * creal(shifted * conj(predicted)));
        if (s->search.scale_shells[class_index * s->shell_count + plane->shell[i]]) {
            m->scale_cross += gamma * creal(shifted * conj(predicted));
            m->scale_power += gamma * squared_modulus(predicted);
        }
        double share = gamma * plane->insert[i] * v->noise_weight[i], ctf = v->ctf[i];
        double complex data = (premultiplied ? 1 : scale * ctf) * v->unmasked[i] * phase;
        double weight = (premultiplied ? scale : scale * scale) * ctf * ctf;
        if (s->search.insert_residual)
            data -= weight * v->slice[i];
        firn_vector point = point_at(plane, a, i);
        cube_spread(o->sums[class_index].data, point, share * data);
        cube_spread(o->sums[class_index].weight, point, share * weight);
    }
}

static void add_sample(visit *v, pose h, double gamma, moments *m, outcome *o)
{
    const scene *s = v->scene;
    firn_matrix a = orientation_of(s, v->particle, h);
    firn_shift t = s->search.fine_shifts[h.fine_shift];
    m->weight += gamma;
    m->shift_x += gamma * t.x;
    m->shift_y += gamma * t.y;
    m->shift_squared += gamma * (t.x * t.x + t.y * t.y);
    m->shift_y_squared += gamma * t.y * t.y;
    double complex moved = image_shift(s, v->particle, t);
    o->class_shift_sums[2 * h.class_index] += gamma * (v->particle->shift_x + creal(moved));
    o->class_shift_sums[2 * h.class_index + 1] += gamma * (v->particle->shift_y + cimag(moved));
    o->direction_weights[h.class_index * s->search.direction_count + h.direction] += gamma;
    need_slice(v, h);
    add_slice(v, h.class_index, &a, v->fine_phases + h.fine_shift * v->plane->count, gamma, m, o);
}

static void search_particle(visit *v, outcome *o)
{
    const firn_search *search = &v->scene->search;
    bool oversampled = search->grid.oversampling > 0;
    double log_total = 0;
    prepare(v, o->residuals + v->index * v->scene->shell_count);
    fill_phases(v, search->shifts, search->shift_count, v->phases);
    fill_phases(v, search->fine_shifts, search->shift_count * v->scene->shift_children,
                v->fine_phases);
    sample_list coarse = coarse_pass(v);
    int significant_count =
        coarse.count > 0 ? select_run(v, coarse, search->max_significant, &log_total) : 0;
    if (search->peaks.enabled && search_peaks(v, coarse, o)) {
        if (coarse.count > 0)
            o->posteriors[v->index].significant_count = significant_count;
        return;
    }
    if (oversampled)
        coarse.count = significant_count;
    sample_list fine = fine_pass(v, coarse);
    int survivors = select_run(v, fine, oversampled ? 0 : search->max_significant, &log_total);
    note_gap(v, fine, 1);
    sample best = fine.items[0];
    moments m = {0};
    qsort(fine.items, (size_t)survivors, sizeof *fine.items, by_pose);
    for (int i = 0; i < survivors; i++)
        add_sample(v, fine.items[i].pose, exp(fine.items[i].score - log_total), &m, o);
    o->posteriors[v->index] = (firn_posterior){.class_index = best.pose.class_index,
                                               .direction = best.pose.direction,
                                               .psi = best.pose.psi,
                                               .child = best.pose.child,
                                               .fine_shift = best.pose.fine_shift,
                                               .significant_count = significant_count,
                                               .best_weight = (float)exp(best.score - log_total),
                                               .total_weight = (float)m.weight,
                                               .log_evidence = log_total,
                                               .shift_x = (float)m.shift_x,
                                               .shift_y = (float)m.shift_y,
                                               .shift_squared = (float)m.shift_squared,
                                               .shift_y_squared = (float)m.shift_y_squared,
                                               .scale_cross = (float)m.scale_cross,
                                               .scale_power = (float)m.scale_power};
}

outcome plain_search(const scene *s, double *closest_call)
{
    const firn_search *search = &s->search;
    const firn_plane *plane = search->imaging.plane;
    cube *references = SCRATCH(cube, s->recipe.class_count);
    for (int c = 0; c < s->recipe.class_count; c++)
        references[c] = reference_of(s, c);
    int phase_count = search->shift_count * plane->count;
    visit v = {.scene = s,
               .plane = plane,
               .references = references,
               .masked = SCRATCH(double complex, plane->count),
               .unmasked = SCRATCH(double complex, plane->count),
               .noise_weight = SCRATCH(double, plane->count),
               .predict = SCRATCH(double, plane->count),
               .ctf = SCRATCH(double, plane->count),
               .phases = SCRATCH(double complex, phase_count),
               .fine_phases = SCRATCH(double complex, phase_count * s->shift_children),
               .slice = SCRATCH(double complex, plane->count),
               .closest_call = INFINITY};
    outcome o = empty_outcome(s);
    for (v.index = 0; v.index < s->batch.count; v.index++) {
        v.particle = &s->batch.particles[v.index];
        search_particle(&v, &o);
    }
    for (int c = 0; c < s->recipe.class_count; c++)
        o.sums[c] = plain_complete(o.sums[c], NULL, 0);
    *closest_call = v.closest_call;
    return o;
}

double plain_probe(const scene *s, const firn_probe *probe)
{
    const firn_plane *plane = s->search.imaging.plane;
    const float *weights = s->search.imaging.groups[probe->group].noise_weight;
    cube reference = reference_of(s, probe->class_index);
    double sum = 0;
    for (int i = 0; i < plane->alignment_count; i++) {
        double complex first = cube_read(reference, point_at(plane, &probe->orientation, i));
        double complex second = cube_read(reference, point_at(plane, &probe->other_orientation, i));
        double complex difference =
            first - second * phase_at(plane, as_complex(probe->other_shift), i);
        difference *= prediction_factor(s, probe->group, ctf_at(s, &probe->ctf, probe->group, i));
        sum += plane->match[i] * weights[plane->shell[i]] * squared_modulus(difference) / 2;
    }
    return sum;
}
