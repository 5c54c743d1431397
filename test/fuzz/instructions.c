// The instruction decoders, and the tracers that step through what they decode.
#include <string.h>

#include "fuzz.h"
#include "vm/instruction.h"
#include "vm/jit/clues.h"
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

static sight_addr any_instruction(void *context, sight_addr iseq, uint32_t index)
{
    (void)context;
    return iseq + index;
}

// The input's first two bytes say where to start.
static void read_clues(struct code *code, const struct sight_jit_machine *machine)
{
    struct sight_layout layout;
    uint16_t address;
    sight_layout_find("3.4", SIGHT_VM_X86_64, &layout);
    const struct sight_jit_reader reader = { &code->memory, machine, &layout, any_instruction, NULL };
    if (sight_memory_read(&code->memory, 0, &address, sizeof address)) {
        struct sight_jit_clues clues = sight_jit_read_clues(&reader, address);
        REQUIRE(clues.ahead[0] <= clues.ahead[1]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct code code = { { read_many }, bytes, size };
    struct sight_loads trace;
    sight_loads_trace(&code.memory, SIGHT_VM_X86_64, 4, &trace);
    sight_loads_trace(&code.memory, SIGHT_VM_AARCH64, 4, &trace);
    sight_tls_decode(&code.memory, SIGHT_VM_X86_64, 4);
    sight_tls_decode(&code.memory, SIGHT_VM_AARCH64, 4);
    read_clues(&code, &sight_jit_x86_64);
    read_clues(&code, &sight_jit_aarch64);
    return 0;
}
