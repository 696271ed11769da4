/* The steps of expectation, and the device arrays that they hand to each other.
 *
 * A batch is cut into chunks that fit gpu.work. A chunk is prepared and gets coarse scores,
 * for all views or for those that a screen lists, from which its significant samples are selected.
 * It is then cut into groups whose children fit gpu.fine, to be scored, weighed and added to the
 * sums. A score is a log weight, prior included and the particle's constant left out, or a
 * correlation that still lacks the image's norm. */
#ifndef FIRN_GPU_SEARCH_CUH
#define FIRN_GPU_SEARCH_CUH

#include "backend/peak_math.h"
#include "backend/screen.h"
#include "gpu/image_cache.cuh"
#include "gpu/orientation.cuh"
#include "gpu/slabs.cuh"
#include "gpu/volume.cuh"
#include "volume/image_math.h"

namespace firn
{

/* A firn_imaging on the device. */
struct Imaging {
    firn_plane plane;
    int pitch; /* plane.count rounded up to whole blocks of pixels */
    /* qx, qy, and the match of pass 1 and of pass 2, each zero beyond its prefix. */
    const float4 *pixels;
    /* By pixel, about the modulus of a slice. Half precision sees slices divided by it. */
    const float *amplitude;
    const firn_group_optics *groups;
    firn_ctf_mode ctf_mode;
    bool reference_has_ctf;
    Strides strides;
    const float2 *const *references; /* by class, from the origin; NULL if inactive */

    __device__ firn_transfer transfer(const firn_ctf &ctf, int group, float scale, int pixel) const
    {
        const firn_group_optics &optics = groups[group];
        const float *even = optics.even_aberration_rad;
        float value = firn_ctf_value(&ctf, ctf_mode, plane.sx[pixel], plane.sy[pixel],
                                     even ? even[plane.source[pixel]] : 0);
        return firn_pixel_transfer(value, scale, optics.premultiplied, reference_has_ctf);
    }
};

/* Holds the references of the classes that have one, and uploads the rest. */
firn_status upload_imaging(Gpu &gpu, const firn_imaging &imaging, const bool *class_active,
                           Tables &tables, Imaging *out, firn_error *err);

/* A coarse class and orientation. */
struct View {
    int class_index, direction, psi;
    float prior;
};

/* A class and direction that a global search covers. */
struct ClassDirection {
    int class_index, direction;
    float prior;
};

/* A firn_subtraction on the device. */
struct Subtraction {
    int count;
    const float2 *const *references; /* from the origin */
    const firn_slice_place *places;
    bool from_inserted;
};

/* A firn_search on the device. */
struct Plan {
    Imaging imaging;
    OrientationGrid grid;
    int class_count, direction_count, shift_count;
    int children, shift_children; /* of a coarse orientation, of a coarse shift */
    const int32_t *direction_pixel;
    const int *active_classes;
    int active_count;
    const firn_shift *shifts, *fine_shifts;
    const bool *scale_shells;
    const float *class_prior;
    float mask_radius_px, tube_radius_px, mask_edge_px;
    bool zero_mask, insert_residual, own_orientations, grid_follows_particle;
    bool shifts_in_filament_frame, shift_prior_by_class;
    uint32_t seed;
    EntryLayout entries;
    double adaptive_fraction;
    int max_significant;
    firn_peak_rule peaks;
    Subtraction subtraction;

    /* With an even number of psi steps only the first half needs slices; the others are their
     * conjugates. A global search has a column for each of those, and candidate
     * column + column_pitch is its conjugate. pairs is NULL in a local search. */
    int distinct_psi;
    const ClassDirection *pairs;
    int column_count, column_pitch;

    /* exp(2 pi i k.t / box) as split halves: [8 pixels][shift][4], pixels c and c + 4. NULL
     * where shifts are in each particle's own frame. */
    const uint4 *coarse_phases, *fine_phases;

    float4 *const *sums; /* by class, from the origin or from that of the slab */
    Slab slab;
    double *direction_weights; /* [class][direction] */
    double *class_shift_sums;  /* NULL if not wanted */

    double *entry_counts; /* by class */

    /* [cached class][direction][distinct psi][child][pixel], or NULL: the fine slices, and the 2D
     * sums of what is back-projected at each, with a flag for those in use. */
    int cached_count;
    const int *cached_classes, *cache_place; /* the second is by class, and -1 if not cached */
    float2 *slices;
    float4 *slice_sums;
    bool *slice_used;

    /* [class][direction][distinct psi][pixel], or NULL: the coarse slices of a local search. */
    float2 *local_slices;

    __host__ __device__ int pair_count() const
    {
        return column_count / distinct_psi;
    }

    __host__ __device__ bool mirrored() const
    {
        return distinct_psi < grid.psi_count;
    }

    __device__ firn_slice_axes axes(int direction, int psi, int child) const
    {
        return grid.axes(direction_pixel[direction], psi, child);
    }

    __device__ firn_slice_axes axes(const firn_batch_particle &particle, const View &view,
                                    int child) const
    {
        const float(&own)[2][3] = particle.orientation;
        if (own_orientations)
            return {{own[0][0], own[0][1], own[0][2]}, {own[1][0], own[1][1], own[1][2]}};
        firn_slice_axes on_grid = axes(view.direction, view.psi, child);
        return grid_follows_particle ? firn_followed_axes(on_grid, own) : on_grid;
    }

    /* A pixel's frequency in the frame of the shifts, in turns for a shift of one pixel. */
    __device__ float2 shift_frequency(firn_shift axis, int pixel) const
    {
        const firn_plane &plane = imaging.plane;
        firn_shift k = {plane.kx[pixel], plane.ky[pixel]};
        if (shifts_in_filament_frame)
            k = firn_filament_frame(axis, k.x, k.y);
        return scaled(make_float2(k.x, k.y), 1 / (float)plane.box_px);
    }

    /* Where a particle's priors on shifts start, for a class. */
    __host__ __device__ size_t shift_prior_index(size_t particle, int class_index) const
    {
        return (shift_prior_by_class ? particle * class_count + class_index : particle) *
               shift_count;
    }

    __host__ __device__ size_t coarse_slice_count() const
    {
        return (size_t)class_count * direction_count * distinct_psi;
    }

    __host__ __device__ int local_slice_pitch() const
    {
        return round_up(imaging.plane.coarse_count, 16);
    }

    __host__ __device__ size_t slices_per_class() const
    {
        return (size_t)direction_count * distinct_psi * children;
    }

    __device__ bool is_cached(int class_index) const
    {
        return cached_count > 0 && cache_place[class_index] >= 0;
    }

    __device__ int coarse_slice_index(const View &view) const
    {
        int pair = view.class_index * direction_count + view.direction;
        return pair * distinct_psi + view.psi % distinct_psi;
    }

    __device__ int slice_index(View view, int child) const
    {
        view.class_index = cache_place[view.class_index];
        return coarse_slice_index(view) * children + child;
    }
};

/* The outcome of the significance rule. Samples are compared by how far they fall short of the
 * best, in steps of 1 / STEPS_PER_UNIT, which is finer than their rounding errors. */
struct Selection {
    static constexpr float STEPS_PER_UNIT = 1 << 17;
    static constexpr unsigned NEGLIGIBLE = 0xffffffff;

    float best;
    bool only_best;
    unsigned last_step; /* of a significant sample */
    int run_length;
    double total; /* of exp(score - best) */

    __device__ unsigned step(float score) const
    {
        float gap = best - score;
        if (only_best)
            return gap == 0 ? 0 : NEGLIGIBLE;
        return gap < FIRN_NEGLIGIBLE_LOG_WEIGHT ? (unsigned)(gap * STEPS_PER_UNIT) : NEGLIGIBLE;
    }

    __device__ bool keeps(float score) const
    {
        return step(score) <= last_step;
    }
};

/* What the steps learn about one particle. */
struct Progress {
    double constant;     /* the first term of E, or the image's squared norm */
    float operand_scale; /* a power of two that brings its products into half precision's range */
    Selection coarse;
};

/* A particle's significant views and samples, and where they go in its group. */
struct Extent {
    int row_count, sample_count;
    int first_row, first_sample;
};

/* A screen lists columns by the tile. Its candidates are its columns, then their conjugates. */
constexpr int TILE_COLUMNS = 32, TILE_CANDIDATES = 2 * TILE_COLUMNS;

/* How many tiles a particle has, and where their scores start. */
struct Listing {
    int first_tile, tile_count;
};

struct FreshImage;

struct Chunk {
    int count;
    const firn_batch_particle *particles;
    const ParticleImage *images, *host_images;
    const float *shift_prior;
    const firn_candidate *candidates;
    firn_posterior *posteriors;
    float *residuals;

    Progress *progress;
    Extent *extents;
    /* [particle][pixel]. With w the weight of the score and P = p V: */
    float4 *compared; /* w p X (two), w p^2 / 2, and P0 / V */
    float4 *inserted; /* what multiplies Gamma in B (two) and in W */
    float2 *masked;   /* X */

    int candidate_pitch;
    float *scores;    /* [particle][shift][candidate] */
    float *view_best; /* [particle][candidate]: the largest over the shifts */

    /* Without a screen listings is NULL. With one, each particle's pitch is that of its own tiles,
     * and the scores have room for most_tiles. */
    Listing *listings;
    int *tiles; /* [particle][its tile]: an index among all tiles */
    int most_tiles;

    firn_peak *peaks; /* [particle][FIRN_PEAK_COUNT], if the plan has them */

    /* Scratch for preparation and, in the same memory, for a global pass 1. */
    float *real_images;
    float2 *spectra;
    FreshImage *fresh;
    uint4 *shifted;
    float *slice_norms;
    uint4 *image_features;             /* as shifted, with features for pixels */
    float2 *pair_bounds, *tile_bounds; /* as firn_screen_bounds, by particle */
    float *norm_weights;               /* [particle][pixel]: w p^2 / 2 times the amplitude^2 */
};

/* A significant view, with its significant shifts. Its fine scores are [child][sample][fine shift],
 * from first_sample * children * shift_children on. */
struct Row {
    View view;
    int particle, first_sample, sample_count;
};

/* A fine orientation with surviving samples. */
struct Entry {
    firn_slice_axes axes;
    int class_index;
    int slice; /* ~index for the conjugate of a slice */
    int first_sample, sample_count;
    int child;
    float weight;
};

/* A run of one particle's entries, which one block adds up. */
struct Segment {
    static constexpr int LONGEST = 128;
    int particle, first_entry, entry_count;
};

struct GroupTotals {
    int segment_count;
};

struct Group {
    int first_particle, particle_count; /* in the chunk */
    int row_count, sample_count;
    Row *rows;
    int *sample_shifts;
    float *scores; /* and then weights */
    Entry *entries;
    Segment *segments;
    GroupTotals *totals;
};

/* Coarse slices of a global search, for tile_columns columns. */
struct CoarseSlices {
    int tile_columns;
    int terms; /* 1, or 3 for split halves */
    uint4 *fragments;
    float *powers; /* [pixel][column] */
    bool complete; /* they hold every column already */
};

/* The screen of a global search. */
struct Screen {
    firn_screen fit;
    int step_count, power_pitch;
    const int2 *column_features; /* by column of features: its real and imaginary one, or -1 */
    uint4 *features;             /* as CoarseSlices.fragments */
    float *power_functions;      /* [pixel][power_pitch] */
    float *ring_powers;          /* [power wave][ring][class and direction] */
    float *omitted_rms;          /* [class and direction] */
    uint4 *columns; /* the slices' fragments with features for pixels; NULL for no screen */

    __host__ __device__ int feature_columns() const
    {
        return round_up(16 * step_count, TILE_COLUMNS);
    }
};

/* A copy of a batch, to search it again for another slab. */
struct KeptBatch {
    std::vector<firn_batch_particle> particles;
    std::vector<float> shift_prior;
    std::vector<firn_candidate> candidates;
    std::vector<int64_t> upcoming;
};

struct Search {
    const firn_search *request;
    Plan plan;
    CoarseSlices coarse;
    Screen screen;
    std::vector<int> cache_place;   /* as in the plan */
    std::vector<KeptBatch> batches; /* if there are further slabs */
};

__host__ __device__ inline int candidate_count(const Plan &plan,
                                               const firn_batch_particle &particle)
{
    if (plan.pairs)
        return plan.mirrored() ? 2 * plan.column_pitch : plan.column_pitch;
    int classes = particle.only_class < 0 ? plan.active_count : 1;
    return classes * round_up(particle.direction_count * particle.psi_count, 8);
}

/* One particle's coarse scores, [shift][pitch], and the best of each candidate. */
struct ScoreRows {
    float *scores, *view_best;
    size_t pitch;
    int view_count;

    __device__ ScoreRows(const Plan &plan, const Chunk &chunk, int particle)
        : pitch(chunk.candidate_pitch)
    {
        size_t first = particle * pitch;
        if (chunk.listings) {
            first = (size_t)chunk.listings[particle].first_tile * TILE_CANDIDATES;
            pitch = (size_t)chunk.listings[particle].tile_count * TILE_CANDIDATES;
        }
        scores = chunk.scores + first * plan.shift_count;
        view_best = chunk.view_best + first;
        view_count = chunk.listings ? (int)pitch : candidate_count(plan, chunk.particles[particle]);
    }
};

/* The first column of one of the tiles that are listed for a particle. */
__device__ inline int listed_column(const Plan &plan, const Chunk &chunk, size_t particle, int tile)
{
    return TILE_COLUMNS * chunk.tiles[particle * (plan.column_pitch / TILE_COLUMNS) + tile];
}

__device__ inline View column_view(const Plan &plan, int column)
{
    ClassDirection pair = plan.pairs[min(column, plan.column_count - 1) / plan.distinct_psi];
    return {pair.class_index, pair.direction, column % plan.distinct_psi,
            column < plan.column_count ? pair.prior : -INFINITY};
}

/* Padding gives a valid view whose prior is -INFINITY. */
__device__ inline View candidate_view(const Plan &plan, const Chunk &chunk,
                                      const firn_batch_particle &particle, int candidate)
{
    if (plan.pairs) {
        View view = column_view(plan, candidate % plan.column_pitch);
        view.psi += candidate / plan.column_pitch * plan.distinct_psi;
        return view;
    }
    int count = particle.direction_count * particle.psi_count, padded = round_up(count, 8);
    int number = min(candidate % padded, count - 1);
    firn_candidate direction =
        chunk.candidates[particle.first_direction + number / particle.psi_count];
    firn_candidate psi = chunk.candidates[particle.first_psi + number % particle.psi_count];
    int c = particle.only_class < 0 ? plan.active_classes[candidate / padded] : particle.only_class;
    float prior = direction.prior + psi.prior + (plan.class_prior ? plan.class_prior[c] : 0);
    return {c, direction.index, psi.index, candidate % padded < count ? prior : -INFINITY};
}

/* The view of a candidate in a particle's ScoreRows. */
__device__ inline View scored_view(const Plan &plan, const Chunk &chunk, int particle,
                                   int candidate)
{
    if (chunk.listings)
        candidate = listed_column(plan, chunk, particle, candidate / TILE_CANDIDATES) +
                    candidate % TILE_COLUMNS + candidate / TILE_COLUMNS % 2 * plan.column_pitch;
    return candidate_view(plan, chunk, chunk.particles[particle], candidate);
}

/* From the sums of Re(w p X_t conj V) and of w p^2 |V|^2 / 2. */
__device__ inline float score_of(const Plan &plan, float cross, float norm, float prior)
{
    if (!plan.imaging.plane.correlation)
        return (cross - norm) + prior;
    if (prior == -INFINITY)
        return prior;
    return norm > 0 ? cross / sqrtf(2 * norm) : 0;
}

/* images/. A batch's images stay where they are from acquire_images to done_with_images. */
firn_status acquire_images(Gpu &gpu, const firn_batch &batch, std::vector<ParticleImage> &images,
                           firn_error *err);
void done_with_images(Gpu &gpu);
void cut_preparation(const Plan &plan, Carver &carver, Chunk &chunk);
firn_status prepare_images(Gpu &gpu, const Chunk &chunk, firn_error *err);

/* global.cu */
void cut_coarse_slices(const Plan &plan, size_t most_bytes, Carver &carver, CoarseSlices &slices);
void cut_global_pass(const Search &search, Carver &carver, Chunk &chunk);
void score_globally(Gpu &gpu, const Chunk &chunk);
void score_listed(Gpu &gpu, const Chunk &chunk, int tile_count);

/* screen_plan.cu, in this order. A search that has no use or no room for a screen gets none. */
firn_status fit_screen(Gpu &gpu, Search &search, Tables &tables, firn_error *err);
void cut_screen(Search &search, size_t most_bytes, Carver &carver);
firn_status make_screen(Gpu &gpu, const Search &search, firn_error *err);

/* screen.cu */
void cut_screening(const Search &search, Carver &carver, Chunk &chunk);
void screen_chunk(Gpu &gpu, const Chunk &chunk);
/* Moves the arrays that score_listed reads on by some particles. */
void skip_screened(const Search &search, size_t count, Chunk &chunk);

/* score.cu */
const uint4 *make_phases(const Plan &plan, const firn_shift *shifts, int shift_count,
                         int pixel_count, Tables &tables);
void make_local_slices(const Plan &plan);
void score_locally(const Plan &plan, const Chunk &chunk);
void score_children(const Plan &plan, const Chunk &chunk, const Group &group);

/* select.cu */
void select_coarse(const Plan &plan, const Chunk &chunk);
void list_significant(const Plan &plan, const Chunk &chunk, const Group &group);
void weigh_children(const Plan &plan, const Chunk &chunk, const Group &group);

/* peaks.cu. Follows select_coarse, and leaves no rows to a particle whose peaks stand for its
 * posterior. */
firn_status search_off_grid(Gpu &gpu, const Chunk &chunk, double *clock, firn_error *err);

/* accumulate.cu */
void accumulate_peaks(const Plan &plan, const Chunk &chunk);
void make_fine_slices(const Plan &plan);
void accumulate(const Plan &plan, const Chunk &chunk, const Group &group, int segment_count);
firn_status spread_slice_sums(Gpu &gpu, firn_error *err);

/* expect.cu. Searches the kept batches again for each further slab, and sends all to the host. */
firn_status finish_slabs(Gpu &gpu, firn_error *err);

/* The operations of backend/backend.h, in imaging.cu, search.cu and expect.cu. */
firn_status probe(Gpu &gpu, const firn_imaging *imaging, const firn_probe *probes, int count,
                  double *separations, firn_error *err);
firn_status begin_search(Gpu &gpu, const firn_search *search, firn_error *err);
firn_status end_search(Gpu &gpu, double *direction_weights, firn_error *err);
firn_status expect(Gpu &gpu, const firn_batch *batch, firn_posterior *posteriors, float *residuals,
                   firn_error *err);

} // namespace firn

#endif
