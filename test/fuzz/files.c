// Any file that `report` takes: chunks, pprof, collapsed stacks and rbspy's.
#include "fuzz.h"
#include "render.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    load_and_render(bytes, size);
    return 0;
}
