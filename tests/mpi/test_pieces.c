#include "mpi/pieces.h"
#include "tests/support/support.h"

static void check_cover(size_t count, size_t item_bytes, size_t most_bytes)
{
    size_t covered = 0;
    for (firn_piece piece = firn_pieces(count, item_bytes, most_bytes); firn_piece_next(&piece);) {
        size_t bytes = (size_t)piece.length * item_bytes;
        assert_int_equal(covered, piece.offset_bytes);
        assert_true(bytes <= INT32_MAX && (bytes <= most_bytes || piece.length == 1));
        covered += bytes;
        /* Only the last piece may have room for another item. */
        assert_true(covered == count * item_bytes || bytes + item_bytes > most_bytes ||
                    bytes + item_bytes > INT32_MAX);
    }
    assert_int_equal(count * item_bytes, covered);
}

static void pieces_cover_transfers_around_the_limits_of_32_bits(void **state)
{
    (void)state;
    const size_t bounds[] = {16 << 20, 1000003, INT32_MAX, (size_t)1 << 32, SIZE_MAX};
    for (size_t i = 0; i < sizeof bounds / sizeof bounds[0]; i++)
        for (size_t item_bytes = 1; item_bytes <= 8; item_bytes *= 2)
            for (int power = 28; power <= 33; power++)
                for (size_t extra = 0; extra <= 2; extra++)
                    check_cover(((size_t)1 << power) - 1 + extra, item_bytes, bounds[i]);
}

static void pieces_cover_small_and_empty_transfers(void **state)
{
    (void)state;
    for (size_t count = 0; count < 20; count++)
        for (size_t most_bytes = 0; most_bytes < 40; most_bytes++)
            check_cover(count, 4, most_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_cover_transfers_around_the_limits_of_32_bits),
        cmocka_unit_test(pieces_cover_small_and_empty_transfers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
