// The records of a recording, which checksums would otherwise keep a fuzzer from reaching.
// Each chunk's records follow a mark, and a byte that picks their stream.
#include <string.h>

#include "fuzz.h"
#include "profile/chunk.h"
#include "render.h"

enum {
    STREAMS = 4
};

static const char MARK[4] = "\x89RBS";

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct sight_buffer file = { 0 };
    uint32_t sequences[STREAMS] = { 0 };
    for (struct sight_cursor input = sight_cursor_over(bytes, size); input.left;) {
        uint64_t stream = sight_cursor_fixed(&input, 1) % STREAMS;
        const uint8_t *mark = memmem(input.at, input.left, MARK, sizeof MARK);
        struct sight_cursor records =
            sight_cursor_take(&input, mark ? (size_t)(mark - input.at) : input.left);
        struct sight_chunk chunk = { .version = SIGHT_FORMAT_VERSION,
                                     .stream = stream + 1,
                                     .sequence = sequences[stream]++,
                                     .monotonic_ns = UINT64_C(1) << 45,
                                     .epoch_ns = UINT64_C(1) << 60 };
        sight_chunk_encode(
            &chunk, &(struct sight_buffer){ .bytes = (uint8_t *)records.at, .size = records.left }, &file);
        sight_cursor_take(&input, sizeof MARK);
    }
    load_and_render(file.bytes, file.size);
    sight_buffer_deinit(&file);
    return 0;
}
