/* The filter of volume/bands.h. */
#include "gpu/maps.cuh"

namespace firn
{

struct BandWork {
    float *values; /* the whole map, or a band followed by its powers */
    float *gains;  /* by squared radius */
    Series sources[FIRN_BAND_SOURCE_COUNT], result, smoothed;
    Transform transform;

    Transform on_grid(int size, int reach) const
    {
        return {size, size, reach, transform.batch, transform.after_x, transform.after_y};
    }

    float *power(const firn_band &band, firn_band_source source) const
    {
        return values + (1 + source) * map_voxels(band.size);
    }
};

static size_t gain_count(int size)
{
    return (size_t)3 * (size / 2) * (size / 2) + 1;
}

static BandWork cut_work(Carver &carver, const firn_band_task &task)
{
    int box = task.box_px, size = firn_largest_band_size(&task);
    BandWork work = {};
    work.values = carver.take<float>(
        std::max(map_voxels(box), (1 + FIRN_BAND_SOURCE_COUNT) * map_voxels(size)));
    work.gains = carver.take<float>(gain_count(size));
    for (Series &source : work.sources)
        source = Series::cut(carver, task.last_shell);
    work.result = Series::cut(carver, task.last_shell);
    work.smoothed = Series::cut(carver, size / 2);
    work.transform = Transform::cut(carver, box, box, size / 2);
    return work;
}

static firn_status find_sources(Gpu &gpu, const BandWork &work, const firn_band_task &task,
                                firn_error *err)
{
    Transform t = work.on_grid(task.box_px, task.last_shell);
    Series map = work.sources[FIRN_BAND_MAP], noise = work.sources[FIRN_BAND_NOISE];
    CUDA_TRY(to_device(work.values, task.map, map_voxels(t.box)));
    FIRN_TRY(analyse(gpu, t, work.values, nullptr, map, err));
    CUDA_TRY(to_device(work.values, task.part, map_voxels(t.box)));
    FIRN_TRY(analyse(gpu, t, work.values, nullptr, noise, err));
    for_each(firn_volume_voxels(map.grid), [=] __device__(size_t i) {
        noise.data[i].x -= map.data[i].x;
        noise.data[i].y -= map.data[i].y;
    });
    return FIRN_OK;
}

/* One band of a source. */
struct Cut {
    Series source;
    const float *shares;
    int reach;

    __device__ float2 operator()(int x, int y, int z) const
    {
        int squared = x * x + y * y + z * z;
        return squared > reach * reach ? make_float2(0, 0)
                                       : scaled(source(x, y, z), shares[squared]);
    }
};

/* Valid until work.gains change. */
static firn_status cut_band(const BandWork &work, const firn_band_task &task, const firn_band &band,
                            firn_band_source source, Cut *cut, firn_error *err)
{
    std::vector<float> shares((size_t)band.reach * band.reach + 1);
    firn_band_shares(&task, &band, source, shares.data());
    CUDA_TRY(to_device(work.gains, shares.data(), shares.size()));
    *cut = {work.sources[source], work.gains, band.reach};
    return FIRN_OK;
}

static void start_result(Series result, Cut lowest)
{
    int reach = result.grid.reach, width = reach + 1, height = 2 * reach + 1;
    for_each(firn_volume_voxels(result.grid), [=] __device__(size_t i) {
        int row = (int)(i / width);
        result.data[i] = lowest((int)(i % width), row % height - reach, row / height - reach);
    });
}

/* Leaves the band of the source in work.values. */
static firn_status measure_power(Gpu &gpu, const BandWork &work, const firn_band_task &task,
                                 const firn_band &band, firn_band_source source, firn_error *err)
{
    int size = band.size;
    Cut cut;
    FIRN_TRY(cut_band(work, task, band, source, &cut, err));
    FIRN_TRY(inverse_transform(gpu, work.on_grid(size, band.reach), cut, 1, work.values, err));

    std::vector<float> window(gain_count(size));
    Transform t = work.on_grid(size, firn_band_window(&band, source, window.data()));
    CUDA_TRY(to_device(work.gains, window.data(), window.size()));
    const float *values = work.values, *gains = work.gains;
    Series smoothed = work.smoothed;
    auto squared = [=] __device__(int x, int y, int z) {
        float value = values[map_index(x, y, z, size)];
        return value * value;
    };
    auto put = [=] __device__(int x, int y, int z, float2 sum) {
        smoothed(x, y, z) = scaled(sum, gains[x * x + y * y + z * z]);
    };
    FIRN_TRY(forward_transform(gpu, t, squared, put, err));
    return inverse_transform(gpu, t, smoothed, 1 / (float)map_voxels(size),
                             work.power(band, source), err);
}

static firn_status add_filtered(Gpu &gpu, const BandWork &work, const firn_band_task &task,
                                const firn_band &band, firn_error *err)
{
    int size = band.size, reach = std::min(size / 2, task.last_shell);
    const float *values = work.values, *map_power = work.power(band, FIRN_BAND_MAP),
                *noise_power = work.power(band, FIRN_BAND_NOISE);
    float fudge = (float)task.fudge, scale = 1 / (float)map_voxels(size);
    Series result = work.result;
    auto filtered = [=] __device__(int x, int y, int z) {
        size_t i = map_index(x, y, z, size);
        return values[i] * firn_band_gain(map_power[i], noise_power[i], fudge);
    };
    /* The Nyquist frequency counts as positive. */
    auto add = [=] __device__(int x, int y, int z, float2 sum) {
        if (x * x + y * y + z * z > reach * reach || 2 * min(y, z) == -size)
            return;
        float2 &total = result(x, y, z);
        total = make_float2(total.x + scale * sum.x, total.y + scale * sum.y);
    };
    return forward_transform(gpu, work.on_grid(size, reach), filtered, add, err);
}

firn_status filter_locally(Gpu &gpu, const firn_band_task *task, firn_error *err)
{
    BandWork work;
    auto layout = [&](Carver &carver) { work = cut_work(carver, *task); };
    FIRN_TRY(carve(gpu, gpu.work, gpu.work_limit, layout, err));
    FIRN_TRY(find_sources(gpu, work, *task, err));

    firn_band band = firn_lowest_band(task);
    Cut lowest;
    FIRN_TRY(cut_band(work, *task, band, FIRN_BAND_MAP, &lowest, err));
    start_result(work.result, lowest);
    while (firn_next_band(task, &band)) {
        FIRN_TRY(measure_power(gpu, work, *task, band, FIRN_BAND_NOISE, err));
        FIRN_TRY(measure_power(gpu, work, *task, band, FIRN_BAND_MAP, err));
        FIRN_TRY(add_filtered(gpu, work, *task, band, err));
    }
    FIRN_TRY(inverse_transform(gpu, work.on_grid(task->box_px, task->last_shell), work.result, 1,
                               work.values, err));
    CUDA_TRY(to_host(task->map, work.values, map_voxels(task->box_px)));
    return FIRN_OK;
}

} // namespace firn
