// The instruction decoders, and the tracer that steps through what they decode.
#include <string.h>

#include "fuzz.h"
#include "vm/instruction.h"

struct code {
    struct sight_memory memory;
    const uint8_t *bytes;
    size_t size;
};

static size_t read_many(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    const struct code *code = (const struct code *)memory;
    for (size_t i = 0; i < count; i++) {
        if (reads[i].address > code->size || reads[i].size > code->size - reads[i].address)
            return i;
        memcpy(reads[i].into, code->bytes + reads[i].address, reads[i].size);
    }
    return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct code code = { { read_many }, bytes, size };
    struct sight_loads trace;
    sight_loads_trace(&code.memory, SIGHT_VM_X86_64, 4, &trace);
    sight_loads_trace(&code.memory, SIGHT_VM_AARCH64, 4, &trace);
    return 0;
}
