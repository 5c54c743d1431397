#include "vm/instruction.h"

#include "base/array.h"

enum {
    STEPS_MAX = 96
};

struct tracer {
    struct sight_memory *memory;
    struct sight_loads *trace;
    uint64_t registers[SIGHT_REGISTERS + 1];
    uint64_t tested;
    sight_addr stand_in;
    sight_addr next, returns[4];
    size_t depth;
};

bool sight_instruction_read(struct sight_memory *memory, enum sight_vm_machine machine, sight_addr address,
                            struct sight_instruction *out)
{
    uint8_t code[SIGHT_INSTRUCTION_MAX];
    if (!sight_memory_read(memory, address, code, sizeof code))
        return false;
    return machine == SIGHT_VM_AARCH64 ? sight_instruction_decode_aarch64(code, address, out)
                                       : sight_instruction_decode_x86_64(code, address, out);
}

static bool load(struct tracer *tracer, const struct sight_instruction *step, sight_addr address,
                 uint64_t *into)
{
    struct sight_loads *trace = tracer->trace;
    uint64_t value = 0;
    if (step->thread_relative || trace->count == SIGHT_COUNT(trace->loads) ||
        !sight_memory_read(tracer->memory, address, &value, step->width))
        return false;
    if (!value && step->width == sizeof value)
        value = tracer->stand_in;
    *into = value;
    trace->loads[trace->count].address = address;
    trace->loads[trace->count++].value = value;
    trace->shift = 0;
    return true;
}

static bool transfer(struct tracer *tracer, const struct sight_instruction *step, sight_addr operand)
{
    if (step->operation == SIGHT_OP_CALL) {
        if (tracer->depth == SIGHT_COUNT(tracer->returns))
            return false;
        tracer->returns[tracer->depth++] = tracer->next;
    }
    tracer->next = operand;
    return !step->width || sight_memory_read(tracer->memory, operand, &tracer->next, sizeof tracer->next);
}

static bool perform(struct tracer *tracer, const struct sight_instruction *step)
{
    uint64_t source = tracer->registers[step->source] + tracer->registers[step->index];
    switch (step->operation) {
    case SIGHT_OP_NOTHING:
    case SIGHT_OP_MASK:
        return true;
    case SIGHT_OP_SET:
        tracer->registers[step->target] = source + step->value;
        return true;
    case SIGHT_OP_LOAD:
        return load(tracer, step, source + step->value, &tracer->registers[step->target]);
    case SIGHT_OP_SHIFT:
        tracer->trace->shift += (unsigned)step->value;
        return true;
    case SIGHT_OP_TEST:
        tracer->tested = source;
        return !step->width || load(tracer, step, source + step->value, &tracer->tested);
    case SIGHT_OP_BRANCH_ZERO:
    case SIGHT_OP_BRANCH_NONZERO:
        if (!(step->source == SIGHT_NO_REGISTER ? tracer->tested : source) ==
            (step->operation == SIGHT_OP_BRANCH_ZERO))
            tracer->next = step->value;
        return true;
    case SIGHT_OP_JUMP:
    case SIGHT_OP_CALL:
        return transfer(tracer, step, source + step->value);
    case SIGHT_OP_RETURN:
        tracer->next = tracer->returns[--tracer->depth];
        return true;
    default:
        return false;
    }
}

bool sight_loads_trace(struct sight_memory *memory, enum sight_vm_machine machine, sight_addr function,
                       struct sight_loads *trace)
{
    return sight_loads_trace_with(memory, machine, function, 0, trace);
}

bool sight_loads_trace_with(struct sight_memory *memory, enum sight_vm_machine machine, sight_addr function,
                            sight_addr stand_in, struct sight_loads *trace)
{
    *trace = (struct sight_loads){ 0 };
    struct tracer tracer = { .memory = memory, .trace = trace, .stand_in = stand_in, .next = function };
    struct sight_instruction step;
    for (int steps = 0;
         function && steps < STEPS_MAX && sight_instruction_read(memory, machine, tracer.next, &step);
         steps++) {
        if (step.operation == SIGHT_OP_RETURN && !tracer.depth)
            return trace->count > 0;
        tracer.next += step.size;
        if (!perform(&tracer, &step))
            break;
    }
    return false;
}
