// The instruction decoders, and the tracers that step through what they decode.
#include <string.h>

#include "fuzz.h"
#include "vm/instruction.h"
#include "vm/tls.h"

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
    sight_tls_decode(&code.memory, SIGHT_VM_X86_64, 4);
    sight_tls_decode(&code.memory, SIGHT_VM_AARCH64, 4);
    return 0;
}
