/* The state of one GPU, and the management of its memory.
 *
 * All device memory is counted against one budget. A buffer is held from the moment it is reserved
 * until the backend call ends or, within a search, until the search ends. To make room, buffers
 * that are not held give way: first those that are cheap to make again, then raw images, then their
 * transforms, and last sums, which move to the host. */
#ifndef FIRN_GPU_DEVICE_CUH
#define FIRN_GPU_DEVICE_CUH

#include <array>
#include <cufft.h>
#include <deque>
#include <list>
#include <map>
#include <vector>

#include "backend/maps.h"
#include "gpu/gpu.h"
#include "gpu/launch.cuh"

namespace firn
{

/* Spectra are summed in shared memory, which sets this limit on box / 2 + 1. */
constexpr int MAX_SHELLS = 1025;

struct Buffer {
    char *data = nullptr;
    size_t bytes = 0;
    bool held = false;

    bool contains(const void *address) const
    {
        return (uintptr_t)address - (uintptr_t)data < bytes;
    }
};

/* What a reference is made from: a map with its weights and filter, or a section. */
struct ReferenceSource {
    const float *map = nullptr;
    const float *weights = nullptr;
    firn_reference_filter filter = {-1, nullptr};
    const firn_complex *section = nullptr;

    bool empty() const
    {
        return !map && !section;
    }
};

/* What a firn_reference points to. */
struct Reference {
    ReferenceSource source;
    std::vector<double> amplitude; /* root mean square by shell */
    Buffer buffer;
    bool ready = false;             /* the buffer holds the source's transform */
    firn_complex *placed = nullptr; /* its copy in the memory that a host's processes share */
};

/* What a firn_sums points to: the buffer's content, if it is ready, plus the parts that are set
 * aside on the device and parked on the host, if there are any. */
struct Sums {
    Buffer buffer;
    bool ready = false;
    Buffer aside;
    bool has_aside = false; /* only while the buffer is ready */
    std::vector<firn_sum> parked;
    firn_sums *on_host = nullptr;             /* all of them, in an iteration in slabs */
    int64_t inserted = 0, inserted_aside = 0; /* particles in the two buffers */
    double entry_count = 0;                   /* fine orientations that the last search added */
};

inline Reference &unwrap(firn_reference *handle)
{
    return *reinterpret_cast<Reference *>(handle);
}

inline Sums &unwrap(firn_sums *handle)
{
    return *reinterpret_cast<Sums *>(handle);
}

/* The words of FIRN_GPU_PATHS, with which tests reach the paths meant for large jobs. */
struct Paths {
    bool cached, uncached, stream, fresh, page, small, slabs;
};

struct ImageCache;
struct ImageStore;
struct Link;
struct Search;

struct Gpu : firn_device {
    firn_gpu_options options;
    Paths paths;
    firn_job_shape job;
    firn_volume_grid grid;
    std::list<Reference> references;
    std::list<Sums> sums;

    size_t budget, used, peak_used;
    size_t work_limit; /* for each of work and fine */
    Buffer work;       /* a chunk of particles, or the stages of a 3D transform */
    Buffer fine;       /* pass 2 of a group of particles */
    Buffer cache;      /* a search's slices and 2D sums, or a spare volume */
    Buffer bounce;     /* spectra, and pieces of parked sums */
    Buffer inbox;      /* packed sums from other devices; stays held */
    std::deque<Buffer> search_tables, batch_tables;
    std::map<const void *, Buffer> constants;
    std::map<std::array<int, 3>, cufftHandle> plans; /* by type, length and batch */

    bool in_slabs;     /* this iteration: see slabs.cuh */
    firn_device *host; /* NULL until an iteration is */

    void *pinned_tilts; /* the host's memory through which tilt stacks stream; may be NULL */
    size_t pinned_tilt_bytes;

    ImageStore *images;
    ImageCache *image_cache;
    Link *link;     /* NULL unless it is open */
    Search *search; /* NULL between searches */
    firn_work work_done[FIRN_STAGE_COUNT];
};

/* Makes the buffer at least this large, and holds it. Growing loses its content. */
firn_status reserve(Gpu &gpu, Buffer &buffer, size_t bytes, firn_error *err);

void release(Gpu &gpu, Buffer &buffer);

/* Frees some cached images for good, to the benefit of a library. False if there are none. */
bool yield_images(Gpu &gpu);

/* Like reserve, for what the device can do without. Only raw images and an idle gpu.cache give way.
 * Says whether there was room. */
bool reserve_spare(Gpu &gpu, Buffer &buffer, size_t bytes);

/* What an iteration on this grid takes if no volume or work buffer is to give way. */
size_t unhindered_bytes(const Gpu &gpu, firn_volume_grid grid);

/* What the transforms of images leave to gpu.cache in any case. */
inline size_t least_slice_bytes(const Gpu &gpu)
{
    return gpu.budget / 16;
}

/* The backend's make_room. */
firn_status make_room_for_others(Gpu &gpu, uint64_t *gpus, firn_error *err);

/* Lets every buffer give way again. */
void end_holds(Gpu &gpu);

/* Frees all device memory but the images'. */
void release_all(Gpu &gpu);

/* The device's copy of a host array that never moves or changes; NULL for NULL. */
firn_status constant_copy(Gpu &gpu, const void *host, size_t bytes, const void **copy,
                          firn_error *err);

/* Cuts arrays from a buffer. Without a buffer it only measures them. */
struct Carver {
    char *base = nullptr;
    size_t used = 0;

    template <class T> T *take(size_t count)
    {
        T *array = base ? (T *)(base + used) : nullptr;
        used += round_up(count * sizeof(T), 256);
        return array;
    }
};

/* Calls layout(Carver &) to measure, reserves that much or at_least, and calls it to cut. */
template <class Layout>
firn_status carve(Gpu &gpu, Buffer &buffer, size_t at_least, Layout layout, firn_error *err)
{
    Carver measure;
    layout(measure);
    FIRN_TRY(reserve(gpu, buffer, std::max(measure.used, at_least), err));
    Carver cut = {buffer.data, 0};
    layout(cut);
    return FIRN_OK;
}

/* Small arrays in a chain of blocks, valid until the next Tables on that chain. After a failure
 * every call returns NULL, so that the caller checks status once. */
class Tables
{
  public:
    firn_status status = FIRN_OK;

    Tables(Gpu &gpu, std::deque<Buffer> &blocks, firn_error *err)
        : gpu(gpu), blocks(blocks), err(err)
    {
    }

    template <class T> T *take(size_t count)
    {
        return (T *)take_bytes(count * sizeof(T));
    }

    template <class T> T *upload(const T *host, size_t count)
    {
        T *array = take<T>(count);
        if (array && count > 0)
            status = checked(to_device(array, host, count), "uploading a table", err);
        return array;
    }

    template <class T> T *upload(const std::vector<T> &host)
    {
        return upload(host.data(), host.size());
    }

  private:
    void *take_bytes(size_t bytes);

    Gpu &gpu;
    std::deque<Buffer> &blocks;
    firn_error *err;
    size_t blocks_used = 0, used = 0;
};

/* Waits for the kernels launched so far, and books the time since *clock to the stage. */
firn_status end_stage(Gpu &gpu, firn_stage stage, double *clock, firn_error *err);

} // namespace firn

#endif
