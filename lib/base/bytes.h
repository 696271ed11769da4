/* Eight characters at a time in one 64-bit word, the first of them in the lowest byte. */
#ifndef FIRN_BASE_BYTES_H
#define FIRN_BASE_BYTES_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define FIRN_EVERY_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static inline uint64_t firn_load_eight(const char *bytes)
{
    uint64_t word = 0;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

static inline void firn_store_eight(char *bytes, uint64_t word)
{
    word = htole64(word);
    memcpy(bytes, &word, sizeof word);
}

/* The eight decimal digits (values 0 to 9) of a number below 10^8. Each step halves all groups at
 * once; the multiplications and shifts divide by 100 and by 10. */
static inline uint64_t firn_spread_digits(uint32_t number)
{
    uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t upper = (fours * 10486 >> 20) & UINT64_C(0x0000007F0000007F);
    uint64_t twos = upper | (fours - 100 * upper) << 16;
    upper = (twos * 103 >> 10) & UINT64_C(0x000F000F000F000F);
    return upper | (twos - 10 * upper) << 8;
}

/* The inverse. */
static inline uint32_t firn_gather_digits(uint64_t digits)
{
    uint64_t twos = (10 * digits + (digits >> 8)) & UINT64_C(0x00FF00FF00FF00FF);
    uint64_t fours = (100 * twos + (twos >> 16)) & UINT64_C(0x0000FFFF0000FFFF);
    return (uint32_t)(10000 * fours + (fours >> 32));
}

#endif
