#include "base/array.h"
#include "base/huffman.h"
#include "base/zlib.h"
#include "check.h"

static uint8_t plain[300000];

static uint32_t draw(void)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(state >> 32);
}

// Gives the packed size.
static size_t check_round_trip(size_t size)
{
    static uint8_t unpacked[sizeof plain];
    struct sight_buffer packed = { 0 };
    sight_huffman_pack(plain, size, &packed);
    unsigned long unpacked_size = sizeof unpacked;
    CHECK_EQUAL(Z_OK, uncompress(unpacked, &unpacked_size, packed.bytes, packed.size));
    CHECK_EQUAL(size, unpacked_size);
    CHECK(memcmp(plain, unpacked, size) == 0);
    size = packed.size;
    sight_buffer_deinit(&packed);
    return size;
}

TEST(zlib_reads_noise_of_any_size)
{
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (uint8_t)draw();
    for (size_t size = 0; size < 40; size++) {
        check_round_trip(size);
        check_round_trip(65536 - 20 + size);
    }
    CHECK(check_round_trip(sizeof plain) < sizeof plain + sizeof plain / 100);
}

TEST(one_byte_over_and_over_takes_a_bit_each)
{
    memset(plain, 7, sizeof plain);
    CHECK(check_round_trip(sizeof plain) < sizeof plain / 7);
}

// Fibonacci's numbers make the deepest tree.
TEST(the_rarest_bytes_get_codes_that_are_short_enough)
{
    size_t size = 0;
    for (size_t byte = 0, count = 1, next = 2; size + count < 65536; byte++) {
        memset(plain + size, (int)byte, count);
        size += count;
        next += count;
        count = next - count;
    }
    CHECK(check_round_trip(size) < size / 2);
}

TEST(zlib_reads_bytes_of_any_skew)
{
    for (unsigned round = 0; round < 200; round++) {
        size_t size = draw() % sizeof plain >> round % 8;
        for (size_t i = 0; i < size; i++)
            plain[i] = (uint8_t)(draw() % (1 + round) ? __builtin_clz(draw() | 1) : (int)(draw() % 256));
        check_round_trip(size);
    }
}
