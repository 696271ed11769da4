/* Packing and adding sums, and copies between the GPUs of one process. */
#include <numeric>

#include "gpu/exchange.cuh"
#include "gpu/handles.cuh"

namespace firn
{

/* Calls body(voxels, x, y, z, place of the packed voxel) on the device, with a warp for each row.
 */
template <class Body>
static firn_status for_each_packed(Gpu &gpu, Sums &sums, firn_ball_piece piece, Body body,
                                   firn_error *err)
{
    float4 *voxels;
    FIRN_TRY(gather_sums(gpu, sums, &voxels, err));
    std::vector<int> listed(piece.row_count + 1);
    firn_ball_piece_starts(&piece, listed.data());
    Tables tables(gpu, gpu.batch_tables, err);
    const int *starts = tables.upload(listed);
    FIRN_TRY(tables.status);
    for_each((size_t)piece.row_count * WARP, [=] __device__(size_t i) {
        int row = (int)(i / WARP), start = starts[row], y, z;
        firn_packed_row_place(piece.ball, piece.first_row + row, &y, &z);
        for (int x = (int)(i % WARP); x < starts[row + 1] - start; x += WARP)
            body(voxels, x, y, z, (size_t)(start + x) * FIRN_PACKED_FLOATS);
    });
    return FIRN_OK;
}

firn_status pack_on_device(Gpu &gpu, Sums &sums, const firn_ball_piece &piece, float *values,
                           firn_error *err)
{
    if (gpu.in_slabs) {
        std::vector<float> packed(firn_ball_piece_floats(&piece));
        FIRN_TRY(gpu.host->backend->pack_sums(gpu.host, sums.on_host, &piece, packed.data(), err));
        CUDA_TRY(to_device(values, packed.data(), packed.size()));
        return FIRN_OK;
    }
    firn_volume_grid grid = gpu.grid;
    bool unpadded = piece.ball.unpadded;
    auto pack = [=] __device__(float4 * voxels, int x, int y, int z, size_t place) {
        const firn_sum *own = (const firn_sum *)voxels;
        firn_sum sum = unpadded ? firn_unpadded_sum(grid, own, x, y, z)
                                : own[firn_volume_index(grid, x, y, z)];
        values[place] = sum.re;
        values[place + 1] = sum.im;
        values[place + 2] = sum.weight;
    };
    return for_each_packed(gpu, sums, piece, pack, err);
}

firn_status add_on_device(Gpu &gpu, Sums &sums, const firn_ball_piece &piece, const float *values,
                          firn_error *err)
{
    if (gpu.in_slabs) {
        std::vector<float> packed(firn_ball_piece_floats(&piece));
        CUDA_TRY(to_host(packed.data(), values, packed.size()));
        return gpu.host->backend->add_packed(gpu.host, sums.on_host, &piece, packed.data(), err);
    }
    firn_volume_grid grid = gpu.grid;
    int step = piece.ball.unpadded ? grid.padding : 1;
    auto add = [=] __device__(float4 * voxels, int x, int y, int z, size_t place) {
        float4 &sum = voxels[firn_volume_index(grid, step * x, step * y, step * z)];
        sum = make_float4(sum.x + values[place], sum.y + values[place + 1],
                          sum.z + values[place + 2], 0);
    };
    return for_each_packed(gpu, sums, piece, add, err);
}

/* Either end may be the host's, or another device's. */
static cudaError_t copy_anywhere(float *to, const float *from, size_t count)
{
    return count == 0 ? cudaSuccess
                      : cudaMemcpyAsync(to, from, count * sizeof *to, cudaMemcpyDefault, nullptr);
}

firn_status pack_sums(Gpu &gpu, Sums &sums, const firn_ball_piece *piece, float *values,
                      firn_error *err)
{
    float *packed = (float *)gpu.bounce.data;
    FIRN_TRY(pack_on_device(gpu, sums, *piece, packed, err));
    CUDA_TRY(copy_anywhere(values, packed, firn_ball_piece_floats(piece)));
    return FIRN_OK;
}

firn_status add_packed(Gpu &gpu, Sums &sums, const firn_ball_piece *piece, const float *values,
                       firn_error *err)
{
    float4 *voxels;
    if (!gpu.in_slabs)
        FIRN_TRY(gather_sums(gpu, sums, &voxels, err)); /* which may overwrite gpu.bounce */
    if (!gpu.inbox.contains(values)) {
        CUDA_TRY(copy_anywhere((float *)gpu.bounce.data, values, firn_ball_piece_floats(piece)));
        values = (const float *)gpu.bounce.data;
    }
    return add_on_device(gpu, sums, *piece, values, err);
}

/* With the sender's device selected. */
static firn_status try_inbox(Gpu &sender, float *inbox, bool *arrived, firn_error *err)
{
    std::vector<float> sent(1 << 18), found(sent.size());
    std::iota(sent.begin(), sent.end(), 1.0f);
    CUDA_TRY(to_device((float *)sender.bounce.data, sent.data(), sent.size()));
    CUDA_TRY(copy_anywhere(inbox, (const float *)sender.bounce.data, sent.size()));
    CUDA_TRY(finish());
    CUDA_TRY(to_host(found.data(), inbox, found.size()));
    *arrived = found == sent;
    return FIRN_OK;
}

/* Without peer access the driver takes a copy through the host. Behind some IOMMUs and PCIe
 * switches a direct copy is lost without an error, so it is tried first. */
static firn_status connect_peer(Gpu &sender, int receiver, float *inbox, firn_error *err)
{
    int possible = 0;
    bool arrived = true;
    CUDA_TRY(cudaSetDevice(sender.options.ordinal));
    if (receiver != sender.options.ordinal)
        CUDA_TRY(cudaDeviceCanAccessPeer(&possible, sender.options.ordinal, receiver));
    if (possible && cudaDeviceEnablePeerAccess(receiver, 0) != cudaSuccess) {
        cudaGetLastError();
        possible = 0;
    }
    FIRN_TRY(try_inbox(sender, inbox, &arrived, err));
    if (!arrived && possible) {
        CUDA_TRY(cudaDeviceDisablePeerAccess(receiver));
        FIRN_TRY(try_inbox(sender, inbox, &arrived, err));
    }
    if (!arrived)
        return firn_fail(err, FIRN_DEVICE_ERROR,
                         "a copy from GPU %d to GPU %d has arrived changed; start one MPI follower "
                         "for each GPU instead",
                         sender.options.ordinal, receiver);
    return FIRN_OK;
}

firn_status open_inbox(Gpu &gpu, firn_device *sender, float **inbox, firn_error *err)
{
    FIRN_TRY(reserve(gpu, gpu.inbox, FIRN_PIECE_BYTES, err));
    *inbox = (float *)gpu.inbox.data;
    firn_status status =
        connect_peer(*static_cast<Gpu *>(sender), gpu.options.ordinal, *inbox, err);
    CUDA_TRY(cudaSetDevice(gpu.options.ordinal));
    return status;
}

} // namespace firn
