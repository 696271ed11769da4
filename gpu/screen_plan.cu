/* Fits the screen of backend/screen.h to the references, and expands the slices of all columns. */
#include "gpu/global.cuh"

namespace firn
{

constexpr int THREADS = 256;
constexpr double LEAST_PAIRS = 2e7; /* see firn_screen_pays */

/* Where take_apart leaves what it finds: the waves of a sample, or else the rest. */
struct Expansions {
    int slice_count;
    float *waves;        /* [slice][ring][wave] */
    float *coefficients; /* [slice][feature], from zero */
    float *ring_powers, *omitted_rms;
};

/* One block a slice, which are spread evenly over the classes and directions. */
static __global__ void __launch_bounds__(THREADS)
    take_apart(Plan plan, firn_screen fit, Expansions out)
{
    __shared__ float2 values[FIRN_SCREEN_MOST_WAVES / 2];
    __shared__ float waves[FIRN_SCREEN_MOST_WAVES + FIRN_POWER_WAVES];
    size_t slice = blockIdx.x;
    int rings = fit.polar.ring_count, angles = fit.polar.angle_count;
    ClassDirection pair = plan.pairs[slice * plan.pair_count() / out.slice_count];
    firn_slice_axes axes = plan.axes(pair.direction, 0, FIRN_PARENT);
    Strides strides = plan.imaging.strides;
    float omitted = 0;
    for (int ring = 0; ring < rings; ring++) {
        for (int a = threadIdx.x, at = ring * angles + a; a < angles; a += THREADS, at += THREADS)
            values[a] = interpolate(plan.imaging.references[pair.class_index],
                                    cell_at(axes, fit.qx[at], fit.qy[at], strides), strides);
        __syncthreads();
        for (int i = threadIdx.x; i < fit.wave_count + FIRN_POWER_WAVES; i += THREADS) {
            bool power = i >= fit.wave_count;
            int wave = power ? firn_power_wave(i - fit.wave_count) : i;
            float sum = 0;
            for (int a = 0; a < angles; a++) {
                float part = firn_wave_is_imaginary(wave) ? values[a].y : values[a].x;
                sum += fit.waves[a * fit.wave_count + wave] *
                       (power ? squared_modulus(values[a]) : part);
            }
            waves[i] = sum;
            if (out.waves && !power)
                out.waves[(slice * rings + ring) * fit.wave_count + i] = sum;
            if (!out.waves && power)
                out.ring_powers[(size_t)((i - fit.wave_count) * rings + ring) * out.slice_count +
                                slice] = sum;
            if (i == fit.wave_count)
                omitted += fit.ring_weight[ring] * sum;
        }
        __syncthreads();
        for (int f = threadIdx.x; f < fit.feature_count; f += THREADS)
            out.coefficients[slice * fit.feature_count + f] +=
                fit.analysis[f * rings + ring] * waves[fit.feature_wave[f]];
    }
    for (int f = threadIdx.x; f < fit.feature_count; f += THREADS) {
        float coefficient = out.coefficients[slice * fit.feature_count + f];
        omitted -= fit.strength[f] * coefficient * coefficient;
    }
    omitted = block_reduce(omitted);
    if (threadIdx.x == 0 && !out.waves)
        out.omitted_rms[slice] = sqrtf(fmaxf(omitted, 0));
}

static void sum_covariance(const firn_screen &fit, const Expansions &sample, float *covariance)
{
    size_t rings = fit.polar.ring_count, harmonics = fit.polar.angle_count;
    const float2 *waves = (const float2 *)sample.waves;
    int count = sample.slice_count;
    for_each(harmonics * rings * rings, [=] __device__(size_t at) {
        size_t m = at % harmonics, i = at / harmonics / rings, j = at / harmonics % rings;
        float sum = 0;
        for (int slice = 0; slice < count; slice++)
            sum += multiply_conjugate(waves[(slice * rings + i) * harmonics + m],
                                      waves[(slice * rings + j) * harmonics + m])
                       .x;
        covariance[(m * rings + i) * rings + j] = sum / (float)count;
    });
}

/* The pool of the host's tables. */
struct Pool : firn_pool {
    Pool() : firn_pool{}
    {
    }

    ~Pool()
    {
        firn_pool_release(this);
    }
};

static void upload_features(const firn_screen &host, Tables &tables, Screen &screen)
{
    firn_screen &fit = screen.fit;
    size_t count = fit.feature_count = host.feature_count, rings = host.polar.ring_count;
    fit.feature_wave = tables.upload(host.feature_wave, count);
    fit.analysis = tables.upload(host.analysis, count * rings);
    fit.profile = tables.upload(host.profile, count * rings);
    fit.strength = tables.upload(host.strength, count);
    fit.omitted = tables.upload(host.omitted, rings);
    screen.step_count = divide_up(host.column_count, STEP_PIXELS);
    screen.power_pitch = round_up(firn_screen_power_count(&host), BLOCK_COLUMNS);
    std::vector<int2> features(screen.feature_columns(), make_int2(-1, -1));
    for (size_t f = 0; f < count; f++) {
        int2 &both = features[host.feature_column[f]];
        (firn_wave_is_imaginary(host.feature_wave[f]) ? both.y : both.x) = (int)f;
    }
    screen.column_features = tables.upload(features);
}

firn_status fit_screen(Gpu &gpu, Search &search, Tables &tables, firn_error *err)
{
    const Plan &plan = search.plan;
    if (!firn_screen_pays(search.request, plan.pair_count(), LEAST_PAIRS))
        return FIRN_OK;
    Pool pool;
    firn_screen host;
    FIRN_TRY(firn_screen_plan(search.request, &pool, &host, err));
    size_t rings = host.polar.ring_count, angles = host.polar.angle_count;
    firn_screen &fit = search.screen.fit = host;
    fit.qx = tables.upload(host.qx, rings * angles);
    fit.qy = tables.upload(host.qy, rings * angles);
    fit.waves = tables.upload(host.waves, angles * host.wave_count);
    fit.ring_weight = tables.upload(host.ring_weight, rings);
    FIRN_TRY(tables.status);

    std::vector<float> covariance(angles * rings * rings);
    Expansions sample = {};
    sample.slice_count = std::min<int>(plan.pair_count(), FIRN_SCREEN_SAMPLES);
    float *sums = nullptr;
    auto layout = [&](Carver &carver) {
        sample.waves = carver.take<float>(sample.slice_count * rings * host.wave_count);
        sums = carver.take<float>(covariance.size());
    };
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    launch(take_apart, sample.slice_count, THREADS, plan, fit, sample);
    sum_covariance(fit, sample, sums);
    CUDA_TRY(to_host(covariance.data(), sums, covariance.size()));
    FIRN_TRY(firn_screen_fit(search.request->imaging.plane, covariance.data(), &pool, &host, err));
    if (host.feature_count > 0)
        upload_features(host, tables, search.screen);
    return tables.status;
}

void cut_screen(Search &search, size_t most_bytes, Carver &carver)
{
    const Plan &plan = search.plan;
    Screen &screen = search.screen;
    screen.columns = nullptr;
    if (screen.step_count == 0 || search.coarse.tile_columns < plan.column_pitch)
        return;
    size_t pixels = (size_t)step_count(plan) * STEP_PIXELS, pairs = plan.pair_count();
    Carver rest = carver;
    screen.features = rest.take<uint4>(pixels * search.coarse.terms * screen.feature_columns() / 4);
    screen.power_functions = rest.take<float>(pixels * screen.power_pitch);
    screen.ring_powers = rest.take<float>(pairs * FIRN_POWER_WAVES * screen.fit.polar.ring_count);
    screen.omitted_rms = rest.take<float>(pairs);
    uint4 *columns =
        rest.take<uint4>((size_t)screen.step_count * STEP_PIXELS * plan.column_pitch / 4);
    if (rest.used > most_bytes)
        return;
    screen.columns = columns;
    carver = rest;
}

/* As the slices' fragments, with values[pixel][feature] in place of the slices. A feature is hardly
 * larger than its shell's amplitude, but where that is next to nothing. */
static __global__ void write_features(Plan plan, Screen screen, const float *values, int terms)
{
    write_fragments(screen.features, step_count(plan), terms, [&](int second, int pixel) {
        int2 features = screen.column_features[own_column() + 8 * second];
        auto value_of = [&](int feature) {
            float value =
                feature < 0 ? 0 : values[(size_t)pixel * screen.fit.feature_count + feature];
            return fmaxf(-1000, fminf(value / plan.imaging.amplitude[pixel], 1000));
        };
        return make_float2(value_of(features.x), value_of(features.y));
    });
}

/* Each slice's coefficients, turned by its psi. In a step of the depth, the features of columns g
 * and g + 8 are neighbours, because one thread finds both for an image. */
static __global__ void write_columns(Plan plan, Screen screen, const float *coefficients)
{
    write_fragments(screen.columns, screen.step_count, 1, [&](int second, int depth) {
        int column = min(own_column() + 8 * second, plan.column_count - 1);
        const float *own =
            coefficients + (size_t)(column / plan.distinct_psi) * screen.fit.feature_count;
        int2 features = screen.column_features[depth / 16 * 16 + depth % 16 / 2 + 8 * (depth % 2)];
        auto value_of = [&](int feature) {
            if (feature < 0)
                return 0.0f;
            int steps = screen.fit.feature_wave[feature] / 2 * (column % plan.distinct_psi);
            float2 turn = phase_of((float)steps / (float)plan.grid.psi_count);
            return own[feature] * turn.x + own[feature ^ 1] * (feature % 2 ? turn.y : -turn.y);
        };
        return make_float2(value_of(features.x), value_of(features.y));
    });
}

firn_status make_screen(Gpu &gpu, const Search &search, firn_error *err)
{
    const Plan &plan = search.plan;
    const Screen screen = search.screen;
    size_t pixels = (size_t)step_count(plan) * STEP_PIXELS, features = screen.fit.feature_count;
    Expansions all = {plan.pair_count(), nullptr, nullptr, screen.ring_powers, screen.omitted_rms};
    float *values = nullptr;
    auto layout = [&](Carver &carver) {
        all.coefficients = carver.take<float>(all.slice_count * features);
        values = carver.take<float>(pixels * features);
    };
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    CUDA_TRY(clear(all.coefficients, all.slice_count * features));
    CUDA_TRY(clear(values, pixels * features));
    CUDA_TRY(clear(screen.power_functions, pixels * screen.power_pitch));
    launch(take_apart, all.slice_count, THREADS, plan, screen.fit, all);
    launch(write_columns, plan.column_pitch / 32, 2 * WARP, plan, screen, all.coefficients);
    const float4 *at = plan.imaging.pixels;
    for_each(pixels, [=] __device__(size_t i) {
        if (at[i].z > 0)
            firn_screen_evaluate(&screen.fit, at[i].x, at[i].y, values + i * features,
                                 screen.power_functions + i * screen.power_pitch);
    });
    launch(write_features, screen.feature_columns() / 32, 2 * WARP, plan, screen, values,
           search.coarse.terms);
    gpu.work_done[FIRN_STAGE_COARSE].pixels_fetched +=
        (double)all.slice_count * screen.fit.polar.ring_count * screen.fit.polar.angle_count;
    return FIRN_OK;
}

} // namespace firn
