// Unwinding damaged machine stacks from damaged registers, and placing Ruby's frames among theirs.
#include "attach/poll/stack_reader.h"
#include "damage.h"

enum {
    MANNER_BLOCKED = 1, // the kernel tells only the pc and sp
    MANNER_ALL_FRAMES = 2,
    MANNER_NO_RUBY = 4,
    MANNER_CUT = 8,
    MANNER_RUBY_TOO = 16,
    REGISTER_WORDS = 2 + 32,
};

static struct sight_catalog catalog;

// Opening images takes a tenth of a second, so each core keeps its own. Their sites are looked up anew.
static struct sight_native *native_for(struct specimen *specimen)
{
    static struct sight_native *natives[CORES_MAX];
    struct sight_native **native = &natives[specimen - specimens];
    if (!*native) {
        REQUIRE(*native =
                    sight_native_create(&specimen->memory, specimen->target->mappings, &catalog, false));
        SIGHT_EACH (mapping, &specimen->target->mappings->list)
            sight_native_preload(*native, mapping->start);
    }
    sight_native_forget(*native);
    return *native;
}

// The first read gives the blows return addresses to choose from.
static struct sight_machine_stack capture(struct sight_native *native, struct trial trial,
                                          struct sight_buffer *storage)
{
    const struct sight_core *core = trial.specimen->target->core;
    const struct sight_task_registers *real = sight_registers_in_core(core, trial.thread);
    struct sight_task_registers registers = real ? *real : core->threads.items[0].registers;
    uint64_t young_end[POINTERS];
    sight_memory_read(&trial.specimen->memory, registers.sp, young_end, sizeof young_end);
    apply_damage(&(struct sight_read){ .into = &registers, .size = (size_t)REGISTER_WORDS * WORD });
    if (trial.manner & MANNER_BLOCKED)
        sight_task_registers_init(&registers, registers.pc, registers.sp);
    return sight_native_capture(native, &registers, registers.sp + (trial.manner & MANNER_CUT ? 1 : 16384),
                                storage);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct trial trial = begin_trial(bytes, size);
    REQUIRE(sight_catalog_init(&catalog));
    struct sight_native *native = native_for(trial.specimen);
    sight_native_show_all_frames(native, trial.manner & MANNER_ALL_FRAMES);
    struct sight_vm *vm = copy_vm(trial.specimen);
    struct sight_raw_stack raw = { 0 };
    if (trial.manner & MANNER_RUBY_TOO)
        aim();
    bool named = !(trial.manner & MANNER_NO_RUBY) && sight_vm_read_stack(vm, trial.thread->ec, &raw) &&
                 sight_vm_name_stack(vm, &catalog, &raw, 0).stack;
    if (!(trial.manner & MANNER_RUBY_TOO))
        aim();

    // The second stack builds on what the first has left.
    struct sight_buffer storage = { 0 };
    for (int look = 0; look < 2; look++) {
        struct sight_machine_stack machine = capture(native, trial, &storage);
        uint8_t *exact = malloc(machine.size);
        if (machine.size)
            machine.bytes = memcpy(exact, machine.bytes, machine.size);
        sight_id stack = sight_native_stack(native, &machine, named ? sight_vm_landmarks(vm) : NULL);
        REQUIRE(stack || (!named && !(trial.manner & MANNER_ALL_FRAMES)));
        free(exact);
    }
    sight_buffer_deinit(&storage);
    sight_raw_stack_deinit(&raw);
    sight_vm_destroy(vm);
    sight_catalog_deinit(&catalog);
    return 0;
}
