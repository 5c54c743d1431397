// The records of a recording, which checksums would otherwise keep a fuzzer from reaching.
#include "fuzz.h"
#include "profile/chunk.h"
#include "render.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct sight_chunk chunk = { .version = SIGHT_FORMAT_VERSION, .monotonic_ns = UINT64_C(1) << 45 };
    struct sight_buffer file = { 0 };
    sight_chunk_encode(&chunk, &(struct sight_buffer){ .bytes = (uint8_t *)bytes, .size = size }, &file);
    load_and_render(file.bytes, file.size);
    sight_buffer_deinit(&file);
    return 0;
}
