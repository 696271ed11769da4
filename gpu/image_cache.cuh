/* The transforms of particles, kept on the device from one search to the next.
 *
 * An entry has both transforms of an image at intensity 1, out to a radius that leaves the current
 * size room to grow, and the masked one's power in all shells. It serves for as long as the
 * particle's mask stays near the place where it was drawn; a phase makes up the difference in the
 * origin. In an exhaustive search the mask must not have moved at all. */
#ifndef FIRN_GPU_IMAGE_CACHE_CUH
#define FIRN_GPU_IMAGE_CACHE_CUH

#include "gpu/device.cuh"

namespace firn
{

/* A pixel of both transforms. */
struct PixelPair {
    float2 masked, unmasked;
};

/* Four integers of 14 bits with one exponent of 8. That is the room of half floats, at eight times
 * their precision and with the range of single ones. */
struct alignas(8) CachedPixel {
    unsigned masked, unmasked;

    __device__ static CachedPixel of(PixelPair pair)
    {
        int exponent;
        frexpf(fmaxf(fmaxf(fabsf(pair.masked.x), fabsf(pair.masked.y)),
                     fmaxf(fabsf(pair.unmasked.x), fabsf(pair.unmasked.y))),
               &exponent);
        exponent = max(exponent, -100);
        float factor = ldexpf(1, 13 - exponent);
        auto digits = [=](float value) {
            return (unsigned)(int)fminf(rintf(value * factor), 8191) & 0x3fff;
        };
        unsigned biased = exponent + 127;
        return {digits(pair.masked.x) | digits(pair.masked.y) << 14 | biased << 28,
                digits(pair.unmasked.x) | digits(pair.unmasked.y) << 14 | biased >> 4 << 28};
    }

    __device__ PixelPair values() const
    {
        float factor = ldexpf(1, (int)(masked >> 28 | unmasked >> 28 << 4) - 127 - 13);
        auto value = [=](unsigned bits) {
            return make_float2((float)((int)(bits << 18) >> 18) * factor,
                               (float)((int)(bits << 4) >> 18) * factor);
        };
        return {value(masked), value(unmasked)};
    }
};

/* The entries of a search: pixel_count pixels, and then a float for each shell. */
struct EntryLayout {
    int pixel_count;
    const int *place_of_source; /* by index in the half transform; -1 beyond the radius */
    const int *place_of_pixel;  /* by pixel of the plane */

    __device__ float *power(CachedPixel *entry) const
    {
        return (float *)(entry + pixel_count);
    }
};

/* Where a particle's transforms come from. */
struct ParticleImage {
    bool fresh;           /* they must be made from raw, and go to the entry if there is one */
    const void *raw;      /* pixels as in images.cuh */
    const void *inserted; /* the raw image of the unmasked one, if that is another */
    CachedPixel *entry;
    firn_shift moved; /* the particle's rounded origin less that of its entry */
};

void open_cache(Gpu &gpu);
void close_cache(Gpu &gpu);

/* Counts particles that are this device's to search. */
void expect_cached_particles(Gpu &gpu, int count);

/* At the start of a search. Entries that its plane has outgrown are dropped. */
firn_status choose_entries(Gpu &gpu, const firn_search &search, Tables &tables, EntryLayout *layout,
                           firn_error *err);

/* Fills in all but the raw images. Entries stay where they are until done_with_entries, and the
 * fresh ones count as written. */
void find_entries(Gpu &gpu, const firn_batch_particle *particles, int count, ParticleImage *images);

void done_with_entries(Gpu &gpu);

/* Whether the image will have to be transformed wherever its origin is. */
bool lacks_entry(const Gpu &gpu, int64_t id);

/* What the cache still means to take. */
size_t entry_bytes_missing(const Gpu &gpu);

/* Frees one block of entries, if any can go. */
bool drop_entries(Gpu &gpu);

} // namespace firn

#endif
