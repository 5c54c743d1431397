#include "vm/instruction.h"
#include "vm/reader.h"

enum {
    STEPS_MAX = 64,
    RAX = 0,
    RDI = 7,
    X0 = 0,
    MODULES_MAX = 1 << 16,
    PTHREAD_BYTES_MAX = 4096,
};

// A register's value is a sum: a constant, and any of these bases.
struct value {
    uint64_t constant, module;
    uint64_t thread_pointers; // a dynamic descriptor subtracts one, which the code then adds again
    bool known;
};

struct tracer {
    struct sight_memory *memory;
    struct value registers[SIGHT_REGISTERS + 1];
    struct sight_tls_slot slot;
    sight_addr next;
};

static const struct value UNKNOWN = { 0 }, THREAD_POINTER = { .thread_pointers = 1, .known = true };

static struct value constant(uint64_t number)
{
    return (struct value){ .constant = number, .known = true };
}

static struct value sum(struct value a, struct value b)
{
    return (struct value){ a.constant + b.constant, a.module | b.module,
                           a.thread_pointers + b.thread_pointers, a.known && b.known };
}

// A read of a thread-local variable ends the trace.
static struct value load(struct tracer *tracer, struct value address)
{
    uint64_t word;
    if (!address.known)
        return UNKNOWN;
    if (!address.module && !address.thread_pointers)
        return sight_memory_read(tracer->memory, address.constant, &word, sizeof word) ? constant(word)
                                                                                       : UNKNOWN;
    // On x86-64 variables lie below the thread pointer. At it is its own address, and above the stack guard.
    if (tracer->slot.machine == SIGHT_VM_X86_64 && !address.module && (int64_t)address.constant >= 0)
        return address.constant ? UNKNOWN : THREAD_POINTER;
    tracer->slot.found = address.thread_pointers == !address.module;
    tracer->slot.module = address.module;
    tracer->slot.offset = (int64_t)address.constant;
    return UNKNOWN;
}

// The ELF ABI's tls_index: a module's number, and an offset into its block.
static struct value read_index(struct tracer *tracer, struct value address)
{
    uint64_t index[2];
    if (!address.known || !sight_memory_read(tracer->memory, address.constant, index, sizeof index) ||
        !index[0] || index[0] > MODULES_MAX)
        return UNKNOWN;
    return (struct value){ .constant = index[1], .module = index[0], .known = true };
}

// A TLS descriptor's second word is the offset itself or, for a library loaded later, points to a tls_index.
static struct value read_descriptor(struct tracer *tracer, struct value address)
{
    struct value argument = load(tracer, sum(address, constant(SIGHT_WORD)));
    struct value dynamic = read_index(tracer, argument);
    dynamic.thread_pointers = -1;
    return dynamic.known ? dynamic : argument;
}

// The accessors take no argument, so a call with one asks the C library for an address. False for other
// calls.
static bool call_library(struct tracer *tracer, const struct sight_instruction *step)
{
    bool x86 = tracer->slot.machine == SIGHT_VM_X86_64;
    struct value *result = &tracer->registers[x86 ? RAX : X0];
    struct value argument = tracer->registers[x86 ? RDI : X0];
    if (step->source != SIGHT_NO_REGISTER)
        *result = read_descriptor(tracer, *result);
    else if (read_index(tracer, argument).known)
        *result = read_index(tracer, argument);
    else
        return false;
    return true;
}

static bool perform(struct tracer *tracer, const struct sight_instruction *step)
{
    struct value *target = &tracer->registers[step->target];
    struct value operand =
        sum(sum(tracer->registers[step->source], tracer->registers[step->index]), constant(step->value));
    operand.thread_pointers += step->thread_relative;
    switch (step->operation) {
    case SIGHT_OP_NOTHING:
    case SIGHT_OP_STORE:
        return true;
    case SIGHT_OP_SET:
        *target = operand;
        return true;
    case SIGHT_OP_INSERT:
        target->constant = (target->constant & ~(uint64_t)UINT16_MAX) | step->value;
        return true;
    case SIGHT_OP_LOAD:
        *target = load(tracer, operand);
        return true;
    case SIGHT_OP_ADD_LOADED:
        *target = sum(*target, load(tracer, operand));
        return true;
    case SIGHT_OP_THREAD_POINTER:
        *target = THREAD_POINTER;
        return true;
    case SIGHT_OP_CALL:
    case SIGHT_OP_JUMP:
        if (step->operation == SIGHT_OP_CALL && call_library(tracer, step))
            return true;
        operand = step->width ? load(tracer, operand) : operand;
        tracer->next = operand.constant;
        return operand.known;
    default:
        return false;
    }
}

struct sight_tls_slot sight_tls_decode(struct sight_memory *memory, enum sight_vm_machine machine,
                                       sight_addr function)
{
    struct tracer tracer = { .memory = memory, .slot.machine = machine, .next = function };
    tracer.registers[SIGHT_NO_REGISTER] = constant(0);
    struct sight_instruction step;
    for (int steps = 0; function && !tracer.slot.found && steps < STEPS_MAX &&
                        sight_instruction_read(memory, machine, tracer.next, &step);
         steps++) {
        tracer.next += step.size;
        if (!perform(&tracer, &step))
            break;
    }
    return tracer.slot;
}

void sight_vm_locate_ec_slot(struct sight_vm *vm, const struct sight_vm_image *image)
{
    // The first is exported, so it survives stripping.
    static const char *const accessors[] = { "rb_thread_current", "rb_current_ec_noinline", "rb_current_ec" };
    vm->ec_slot.machine = image->machine;
    for (size_t i = 0; image->symbol && !vm->ec_global && !vm->ec_slot.found && i < SIGHT_COUNT(accessors);
         i++)
        vm->ec_slot =
            sight_tls_decode(vm->memory, image->machine, image->symbol(image->context, accessors[i]));
}

static sight_addr read_pthread(struct sight_vm *vm, const struct sight_vm_thread *thread)
{
    return vm->layout.thread.native == SIGHT_ABSENT
               ? thread->native
               : sight_vm_word(vm, thread->native, vm->layout.native.pthread);
}

sight_addr sight_vm_tls_context(struct sight_vm *vm, const struct sight_tls_path *path,
                                const struct sight_vm_thread *thread)
{
    sight_addr base = read_pthread(vm, thread);
    if (!base)
        return 0;
    base += path->pthread_to_pointer;
    if (path->entry)
        base = sight_vm_word(vm, sight_vm_word(vm, base + path->vector, 0) + path->entry, 0);
    return sight_vm_word(vm, base + path->offset, 0);
}

// The vector of modules' blocks has entries of two words in glibc, and of one in musl.
static bool fit_library(struct sight_vm *vm, const struct sight_vm_thread *thread,
                        struct sight_tls_path *path)
{
    static const struct {
        int64_t x86_64_vector, aarch64_vector, entry_size;
    } libraries[] = { { 8, 0, 16 }, { 8, -8, 8 } };
    for (size_t i = 0; i < (vm->ec_slot.module ? SIGHT_COUNT(libraries) : 1); i++) {
        bool x86 = vm->ec_slot.machine == SIGHT_VM_X86_64;
        path->vector = x86 ? libraries[i].x86_64_vector : libraries[i].aarch64_vector;
        path->entry = (int64_t)vm->ec_slot.module * libraries[i].entry_size;
        if (sight_vm_tls_context(vm, path, thread) == thread->ec)
            return true;
    }
    return false;
}

// A pthread_t is the thread pointer on x86-64. On aarch64 it is a struct of unknown size that ends there.
static bool fit_thread(struct sight_vm *vm, const struct sight_vm_thread *thread, struct sight_tls_path *path)
{
    int64_t last = vm->ec_slot.machine == SIGHT_VM_X86_64 ? 0 : PTHREAD_BYTES_MAX;
    for (int64_t size = 0; thread->ec && thread->native && size <= last; size += SIGHT_WORD) {
        path->pthread_to_pointer = size;
        if (fit_library(vm, thread, path))
            return true;
    }
    return false;
}

bool sight_vm_tls_path(struct sight_vm *vm, struct sight_tls_path *path, struct sight_error *err)
{
    enum {
        ATTEMPTS = 8, // a thread may switch fibers between two reads
    };
    *path = (struct sight_tls_path){ .offset = vm->ec_slot.offset };
    if (vm->ec_global)
        return true;
    if (!vm->ec_slot.found)
        return sight_fail(err, SIGHT_UNSUPPORTED, "cannot find where this Ruby %s keeps its running thread",
                          vm->version);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct sight_vm_thread thread;
        if (sight_vm_read_thread(vm, sight_vm_word(vm, vm->address, vm->layout.vm.main_thread), &thread) &&
            fit_thread(vm, &thread, path))
            return true;
    }
    if (sight_vm_is_dormant(vm))
        return sight_fail(err, SIGHT_NOT_FOUND, "Ruby's VM has ended");
    return sight_fail(err, SIGHT_UNSUPPORTED,
                      "the thread-local storage of this Ruby %s does not hold its running thread",
                      vm->version);
}
