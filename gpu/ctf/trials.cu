/* Sums over the products of held particles, under trial CTFs. */
#include "gpu/observer.cuh"

namespace firn
{

constexpr int THREADS = 256;

struct Trials {
    firn_observed_pixels pixels;
    int cell_count;
    const float2 *products;
    const firn_ctf_trial *list;

    __device__ firn_products products_at(const firn_ctf_trial &trial, int cell) const
    {
        float2 both = products[(size_t)trial.particle * cell_count + cell];
        return {both.x, both.y};
    }

    __device__ firn_observed_ctf ctf_at(const firn_ctf_trial &trial, int cell) const
    {
        return observed_ctf(trial.ctf, pixels.cell_sx[cell], pixels.cell_sy[cell],
                            pixels.cell_even_rad[cell]);
    }
};

/* A thread walks down the column of one ring. */
static __global__ void __launch_bounds__(FIRN_MOST_RINGS) ring_kernel(Trials trials, float *sums)
{
    firn_ctf_trial trial = trials.list[blockIdx.x];
    int pitch = trials.pixels.ring_pitch;
    float totals[FIRN_RING_SUM_COUNT] = {};
#pragma unroll 4
    for (int cell = threadIdx.x; cell < trials.cell_count; cell += pitch)
        firn_add_ring_terms(trials.products_at(trial, cell), trials.ctf_at(trial, cell), totals);
#pragma unroll
    for (int k = 0; k < FIRN_RING_SUM_COUNT; k++)
        sums[((size_t)blockIdx.x * FIRN_RING_SUM_COUNT + k) * pitch + threadIdx.x] = totals[k];
}

/* One block a trial. */
static __global__ void __launch_bounds__(THREADS) phase_kernel(Trials trials, firn_phase_sums *sums)
{
    __shared__ float shares[FIRN_PHASE_SUM_COUNT][THREADS + 1];
    firn_ctf_trial trial = trials.list[blockIdx.x];
    float totals[FIRN_PHASE_SUM_COUNT] = {};
#pragma unroll 2
    for (int cell = threadIdx.x; cell < trials.cell_count; cell += THREADS)
        firn_add_phase_terms(trials.products_at(trial, cell), trials.ctf_at(trial, cell),
                             trials.pixels.cell_sx[cell], trials.pixels.cell_sy[cell], totals);
#pragma unroll
    for (int k = 0; k < FIRN_PHASE_SUM_COUNT; k++)
        shares[k][threadIdx.x] = totals[k];
    __syncthreads();
    if (threadIdx.x >= FIRN_PHASE_SUM_COUNT)
        return;
    float total = 0;
    for (int thread = 0; thread < THREADS; thread++)
        total += shares[threadIdx.x][thread];
    sums[blockIdx.x].of[threadIdx.x] = total;
}

/* Runs a kernel that gives `length` answers for each trial. */
template <class Answer>
static firn_status try_ctfs(Gpu &gpu, const Observer &observer, const firn_ctf_trial *list,
                            int count, void (*kernel)(Trials, Answer *), int threads, size_t length,
                            Answer *answers, firn_error *err)
{
    Tables tables(gpu, gpu.batch_tables, err);
    Trials trials = {observer.pixels, observer.cell_count, (const float2 *)observer.products.data,
                     tables.upload(list, count)};
    Answer *on_device = tables.take<Answer>(count * length);
    FIRN_TRY(tables.status);
    launch(kernel, count, threads, trials, on_device);
    CUDA_TRY(to_host(answers, on_device, count * length));
    return observer.setup.check_stop(err);
}

firn_status sum_rings(Gpu &gpu, Observer &observer, const firn_ctf_trial *trials, int count,
                      float *sums, firn_error *err)
{
    int pitch = observer.pixels.ring_pitch;
    return try_ctfs(gpu, observer, trials, count, ring_kernel, pitch, FIRN_RING_SUM_COUNT * pitch,
                    sums, err);
}

firn_status sum_phases(Gpu &gpu, Observer &observer, const firn_ctf_trial *trials, int count,
                       firn_phase_sums *sums, firn_error *err)
{
    return try_ctfs(gpu, observer, trials, count, phase_kernel, THREADS, 1, sums, err);
}

} // namespace firn
