/* From raw images and the half maps to an observer's sums by pixel, and to its products. */
#include "gpu/handles.cuh"
#include "gpu/images/unmasked.cuh"
#include "gpu/observer.cuh"
#include "gpu/volume.cuh"

namespace firn
{

constexpr int THREADS = 128;

/* A thread takes one pixel of so many particles. */
constexpr int PARTICLES_OF_THREAD = 8;

/* ---- The observer ---- */

firn_status open_observer(Gpu &gpu, const firn_observer_operations *operations,
                          const firn_observer_setup *setup, firn_observer **out, firn_error *)
{
    *out = nullptr;
    Observer *observer = new Observer();
    observer->operations = operations;
    observer->device = &gpu;
    observer->setup = *setup;
    *out = observer;
    return FIRN_OK;
}

void close_observer(firn_observer *handle)
{
    Observer &observer = unwrap(handle);
    Gpu &gpu = *static_cast<Gpu *>(observer.device);
    cudaSetDevice(gpu.options.ordinal);
    release(gpu, observer.products);
    for (Buffer &block : observer.pixel_tables)
        release(gpu, block);
    delete &observer;
}

firn_status focus_observer(Gpu &gpu, Observer &observer, const firn_observed_pixels *pixels,
                           firn_error *err)
{
    Tables tables(gpu, observer.pixel_tables, err);
    firn_observed_pixels &own = observer.pixels = *pixels;
    observer.cell_count = own.ring_depth * own.ring_pitch;
    observer.capacity =
        (int)std::max<size_t>(gpu.work_limit / (observer.cell_count * sizeof(float2)), 1);
    for (float **array : {&own.kx, &own.ky, &own.qx, &own.qy, &own.sx, &own.sy, &own.even_rad})
        *array = tables.upload(*array, own.count);
    for (int32_t **array : {&own.source, &own.cell})
        *array = tables.upload(*array, own.count);
    for (float **array : {&own.cell_sx, &own.cell_sy, &own.cell_even_rad})
        *array = tables.upload(*array, observer.cell_count);
    own.correction = tables.upload(own.correction, own.count);
    return tables.status;
}

/* ---- Transformed images ---- */

/* As many particles as are transformed together. */
struct Transformed {
    firn_observed_pixels pixels;
    const float2 *halves[2];
    Strides strides;
    float slope_step;

    int first, count; /* among the particles of the call */
    const firn_observed_particle *particles;
    const float2 *spectra;

    __device__ firn_observed_value slice(const firn_observed_particle &particle, bool own, float qx,
                                         float qy) const
    {
        const float2 *half = (particle.half == 0) == own ? halves[0] : halves[1];
        float2 value = interpolate(half, cell_at(particle.axes, qx, qy, strides), strides);
        return {value.x, value.y};
    }

    __device__ firn_observed_value slope(const firn_observed_particle &particle, float qx, float qy,
                                         float step_x, float step_y) const
    {
        firn_observed_value ahead = slice(particle, false, qx + step_x, qy + step_y),
                            behind = slice(particle, false, qx - step_x, qy - step_y);
        float factor = 0.5f / slope_step;
        return {(ahead.re - behind.re) * factor, (ahead.im - behind.im) * factor};
    }

    /* With the image and the CTF. index counts from `first`. */
    __device__ firn_observed_pixel pixel(int index, int i) const
    {
        const firn_observed_particle &particle = particles[first + index];
        int box = pixels.box_px;
        float2 raw = spectra[(size_t)index * box * (box / 2 + 1) + pixels.source[i]];
        float2 correction = make_float2(pixels.correction[i].re, pixels.correction[i].im);
        float travel = pixels.kx[i] * particle.centre.x + pixels.ky[i] * particle.centre.y;
        float2 image = multiply(multiply(raw, correction), phase_of(-travel / (float)box));
        firn_observed_pixel p = {};
        p.image = {image.x, image.y};
        p.ctf = observed_ctf(particle.ctf, pixels.sx[i], pixels.sy[i], pixels.even_rad[i]);
        return p;
    }
};

/* Calls use(Transformed) for all the particles in turn. */
template <class Use>
static firn_status transform_particles(Gpu &gpu, const Observer &observer, Tables &tables,
                                       const firn_observed_particle *particles, int count, Use use,
                                       firn_error *err)
{
    Transformed t = {};
    t.pixels = observer.pixels;
    t.strides = strides_of(gpu.grid);
    t.slope_step = FIRN_SLOPE_STEP * (float)gpu.grid.padding;
    t.particles = tables.upload(particles, count);
    FIRN_TRY(tables.status);
    for (int h = 0; h < 2; h++) {
        Reference &half = unwrap(observer.setup.halves[h]);
        FIRN_TRY(need_reference(gpu, half, err));
        t.halves[h] = origin_of<float2>(half.buffer.data, gpu.grid);
    }
    std::vector<int64_t> ids;
    for (int p = 0; p < count; p++)
        ids.push_back(particles[p].id);
    auto use_spectra = [&](int first, int transformed, const float2 *spectra) {
        t.first = first;
        t.count = transformed;
        t.spectra = spectra;
        use(t);
    };
    return transform_unmasked(gpu, tables, ids, t.pixels.box_px, observer.setup.check_stop,
                              use_spectra, err);
}

template <class... Parameters, class... Arguments>
static void launch_by_pixel(void (*kernel)(Parameters...), const Transformed &t,
                            Arguments... arguments)
{
    dim3 grid(divide_up(t.pixels.count, THREADS), divide_up(t.count, PARTICLES_OF_THREAD));
    launch(kernel, grid, THREADS, t, arguments...);
}

/* ---- Sums by pixel ---- */

/* sums is [sum][pixel]. */
template <firn_pixel_purpose PURPOSE>
static __global__ void __launch_bounds__(THREADS)
    pixel_kernel(Transformed t, const float *own_gain, double *sums)
{
    int i = blockIdx.x * THREADS + threadIdx.x, start = blockIdx.y * PARTICLES_OF_THREAD;
    if (i >= t.pixels.count)
        return;
    float qx = t.pixels.qx[i], qy = t.pixels.qy[i];
    float totals[FIRN_PIXEL_SUM_COUNT] = {};
    for (int index = start; index < min(t.count, start + PARTICLES_OF_THREAD); index++) {
        const firn_observed_particle &particle = t.particles[t.first + index];
        firn_observed_pixel p = t.pixel(index, i);
        p.other = t.slice(particle, false, qx, qy);
        if (PURPOSE != FIRN_FOR_ABERRATIONS)
            p.own = t.slice(particle, true, qx, qy);
        if (PURPOSE == FIRN_FOR_MAGNIFICATION) {
            p.slopes[0] = t.slope(particle, qx, qy, t.slope_step, 0);
            p.slopes[1] = t.slope(particle, qx, qy, 0, t.slope_step);
            p.own_gain = own_gain[i];
        }
        float terms[FIRN_PIXEL_SUM_COUNT];
        firn_pixel_terms(&p, terms);
#pragma unroll
        for (int k = 0; k < FIRN_PIXEL_SUM_COUNT; k++)
            totals[k] += terms[k];
    }
#pragma unroll
    for (int k = 0; k < FIRN_PIXEL_SUM_COUNT; k++)
        if (k >= firn_first_pixel_sum(PURPOSE) && k < firn_end_of_pixel_sums(PURPOSE))
            atomicAdd(&sums[(size_t)k * t.pixels.count + i], (double)totals[k]);
}

firn_status sum_pixels(Gpu &gpu, Observer &observer, const firn_observed_particle *particles,
                       int count, firn_pixel_purpose purpose, const float *own_gain,
                       firn_pixel_sums *sums, firn_error *err)
{
    size_t pixel_count = observer.pixels.count;
    Tables tables(gpu, gpu.batch_tables, err);
    const float *gains = tables.upload(own_gain, pixel_count);
    double *totals = tables.take<double>(FIRN_PIXEL_SUM_COUNT * pixel_count);
    FIRN_TRY(tables.status);
    CUDA_TRY(clear(totals, FIRN_PIXEL_SUM_COUNT * pixel_count));
    auto kernel = pixel_kernel<FIRN_FOR_MAGNIFICATION>;
    if (purpose == FIRN_FOR_CALIBRATION)
        kernel = pixel_kernel<FIRN_FOR_CALIBRATION>;
    else if (purpose == FIRN_FOR_ABERRATIONS)
        kernel = pixel_kernel<FIRN_FOR_ABERRATIONS>;
    auto add = [&](const Transformed &t) { launch_by_pixel(kernel, t, gains, totals); };
    FIRN_TRY(transform_particles(gpu, observer, tables, particles, count, add, err));

    int first = firn_first_pixel_sum(purpose), end = firn_end_of_pixel_sums(purpose);
    std::vector<double> found((end - first) * pixel_count);
    CUDA_TRY(to_host(found.data(), totals + first * pixel_count, found.size()));
    for (size_t i = 0; i < pixel_count; i++)
        for (int k = first; k < end; k++)
            sums[i].of[k] += found[(k - first) * pixel_count + i];
    return FIRN_OK;
}

/* ---- Products ---- */

static __global__ void __launch_bounds__(THREADS)
    product_kernel(Transformed t, firn_product_weights weights, int cell_count, float2 *products)
{
    int i = blockIdx.x * THREADS + threadIdx.x, start = blockIdx.y * PARTICLES_OF_THREAD;
    if (i >= t.pixels.count)
        return;
    for (int index = start; index < min(t.count, start + PARTICLES_OF_THREAD); index++) {
        firn_observed_pixel p = t.pixel(index, i);
        p.own = t.slice(t.particles[t.first + index], true, t.pixels.qx[i], t.pixels.qy[i]);
        firn_products both =
            firn_products_of(&p, weights.cross[i], weights.power[i], weights.echo[i]);
        products[(size_t)(t.first + index) * cell_count + t.pixels.cell[i]] =
            make_float2(both.cross, both.power);
    }
}

firn_status hold_products(Gpu &gpu, Observer &observer, const firn_observed_particle *particles,
                          int count, const firn_product_weights *weights, firn_error *err)
{
    size_t cells = (size_t)count * observer.cell_count;
    FIRN_TRY(reserve(gpu, observer.products, cells * sizeof(float2), err));
    float2 *products = (float2 *)observer.products.data;
    CUDA_TRY(clear(products, cells));
    Tables tables(gpu, gpu.batch_tables, err);
    firn_product_weights own = *weights;
    for (const float **array : {&own.cross, &own.power, &own.echo})
        *array = tables.upload(*array, observer.pixels.count);
    auto keep = [&](const Transformed &t) {
        launch_by_pixel(product_kernel, t, own, observer.cell_count, products);
    };
    return transform_particles(gpu, observer, tables, particles, count, keep, err);
}

} // namespace firn
