#include "attach/poll/stack_reader.h"

#include "os/pause.h"

enum {
    ATTEMPTS = 4
};

bool sight_stack_reader_init(struct sight_stack_reader *reader, struct sight_target *target,
                             struct sight_task_monitor *monitor, struct sight_catalog *catalog,
                             struct sight_stack_options options, struct sight_error *err)
{
    *reader = (struct sight_stack_reader){
        .target = target, .monitor = monitor, .catalog = catalog, .options = options
    };
    if (!options.native)
        return true;
    reader->native = sight_native_create(target->memory, target->mappings, catalog, options.all_frames);
    return reader->native || sight_fail_memory(err);
}

void sight_stack_reader_deinit(struct sight_stack_reader *reader)
{
    sight_native_destroy(reader->native);
}

void sight_stack_reader_forget(struct sight_stack_reader *reader)
{
    if (reader->native)
        sight_native_forget(reader->native);
}

void sight_stack_copy_deinit(struct sight_stack_copy *copy)
{
    sight_raw_stack_deinit(&copy->raw);
    sight_buffer_deinit(&copy->machine_bytes);
}

static void copy_machine_stack(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                               const struct sight_task_registers *registers)
{
    sight_offset offset = sight_vm_layout(reader->target->vm)->ec.machine_stack_start;
    sight_addr start;
    if (offset == SIGHT_ABSENT ||
        !sight_memory_read(reader->target->memory, copy->ec + (sight_addr)offset, &start, sizeof start))
        start = 0;
    copy->machine = sight_native_capture(reader->native, registers, start, &copy->machine_bytes);
    copy->has_machine = true;
}

const struct sight_task_registers *sight_registers_in_core(const struct sight_core *core,
                                                           const struct sight_vm_thread *thread)
{
    const struct sight_core_thread *found = NULL;
    SIGHT_EACH (native_thread, &core->threads) {
        if (native_thread->tid == (pid_t)thread->tid ||
            (!found && thread->main && native_thread->tid == core->pid))
            found = native_thread;
    }
    return found && found->registers.known ? &found->registers : NULL;
}

static bool read_with_resumers(struct sight_vm *vm, const struct sight_vm_thread *thread,
                               struct sight_raw_stack *raw)
{
    bool read = sight_vm_read_stack(vm, thread->ec, raw);
    if (read)
        sight_vm_add_resumers(vm, thread->ec, thread->root_fiber, raw);
    return read;
}

static bool read_from_core(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                           const struct sight_vm_thread *thread)
{
    const struct sight_task_registers *registers = sight_registers_in_core(reader->target->core, thread);
    if (reader->native && registers)
        copy_machine_stack(reader, copy, registers);
    return read_with_resumers(reader->target->vm, thread, &copy->raw);
}

// The thread is read again, since it may have switched fibers, or native threads under M:N.
static bool read_still(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                       const struct sight_vm_thread *thread)
{
    struct sight_vm *vm = reader->target->vm;
    struct sight_vm_thread now;
    if (!sight_vm_read_thread(vm, thread->address, &now) || now.ended || now.tid != thread->tid)
        return false;
    copy->ec = now.ec;
    return read_with_resumers(vm, &now, &copy->raw);
}

static bool read_paused(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                        const struct sight_vm_thread *thread, pid_t tid, struct sight_error *err)
{
    struct sight_pause pause;
    if (!sight_pause_thread(&pause, reader->target->pid, tid, err))
        return false;
    bool ok = read_still(reader, copy, thread);
    struct sight_task_registers registers;
    if (ok && reader->native && sight_pause_registers(&pause, &registers))
        copy_machine_stack(reader, copy, &registers);
    copy->switched_by_interrupt =
        !copy->paused_on_cpu && sight_task_monitor_was_interrupted(reader->monitor, tid);
    sight_pause_resume(&pause);
    copy->pauses++;
    return ok;
}

// A pause can end a blocking call with EINTR. So a thread that is on no CPU is left alone, and its stack is
// exact if it has not been on one in the meantime.
static bool read_exactly(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                         const struct sight_vm_thread *thread, struct sight_monitored_task *task,
                         struct sight_error *err)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        copy->has_machine = false;
        uint64_t arrivals = sight_task_monitor_arrivals(reader->monitor, task);
        enum sight_task_state state = sight_task_monitor_state(reader->monitor, task, arrivals);
        if (state == SIGHT_TASK_GONE)
            return false;
        copy->raw.interrupted = state != SIGHT_TASK_BLOCKED;
        copy->paused_on_cpu = state == SIGHT_TASK_ON_CPU;
        // The kernel shows the registers only of a thread that is blocked or stopped.
        if (state == SIGHT_TASK_ON_CPU || (state != SIGHT_TASK_BLOCKED && reader->native))
            return read_paused(reader, copy, thread, task->tid, err);
        struct sight_task_registers registers;
        if (reader->native && sight_blocked_registers(reader->target->pid, task->tid, &registers))
            copy_machine_stack(reader, copy, &registers);
        if (read_still(reader, copy, thread) &&
            sight_task_monitor_arrivals(reader->monitor, task) == arrivals)
            return true;
    }
    return false;
}

bool sight_stack_reader_copy(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                             const struct sight_vm_thread *thread, struct sight_monitored_task *task,
                             struct sight_error *err)
{
    struct sight_vm *vm = reader->target->vm;
    bool exact = reader->options.pause || reader->options.native;
    copy->ec = thread->ec;
    copy->has_machine = copy->paused_on_cpu = copy->switched_by_interrupt = false;
    if (reader->target->core)
        return read_from_core(reader, copy, thread);
    if (exact && task)
        return read_exactly(reader, copy, thread, task, err);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (sight_vm_sample_stack(vm, thread->ec, &copy->raw) &&
            (!exact || sight_stack_stood_still(&copy->raw))) {
            sight_vm_add_resumers(vm, thread->ec, thread->root_fiber, &copy->raw);
            return true;
        }
    }
    return false;
}

struct sight_named_stack sight_stack_reader_name(struct sight_stack_reader *reader,
                                                 struct sight_stack_copy *copy)
{
    struct sight_vm *vm = reader->target->vm;
    // All that a name rests on was there before the stack was copied.
    sight_memory_cache_begin(&reader->target->cache);
    struct sight_named_stack named = sight_vm_name_stack(vm, reader->catalog, &copy->raw, 0);
    sight_memory_cache_end(&reader->target->cache);
    if (copy->has_machine) {
        named.stack = sight_native_stack(reader->native, &copy->machine, sight_vm_landmarks(vm));
        copy->has_machine = false;
        sight_buffer_deinit(&copy->machine_bytes);
    }
    return named;
}
