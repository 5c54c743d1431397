// Heap dumps. The input is a dump's lines, after a first one that is sure to be taken for a dump's.
#include "fuzz.h"
#include "render.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct sight_buffer dump = { 0 };
    sight_buffer_text(&dump, "{\"type\":\"ROOT\", \"root\":\"vm\", \"references\":[\"0x8\", \"0x10\"]}\n");
    sight_buffer_append(&dump, bytes, size);
    load_and_render(dump.bytes, dump.size);
    sight_buffer_deinit(&dump);
    return 0;
}
