#include "attach/capture.h"

#include "os/pause.h"

enum {
    ATTEMPTS = 4
};

bool sight_capturer_init(struct sight_capturer *capturer, struct sight_target *target,
                         struct sight_watch *watch, struct sight_catalog *catalog,
                         struct sight_capture_options options, struct sight_error *err)
{
    *capturer =
        (struct sight_capturer){ .target = target, .watch = watch, .catalog = catalog, .options = options };
    if (!options.native)
        return true;
    capturer->native = sight_native_create(target->memory, target->mappings, catalog, options.all_frames);
    return capturer->native || sight_fail_memory(err);
}

void sight_capturer_deinit(struct sight_capturer *capturer)
{
    sight_native_destroy(capturer->native);
}

void sight_capturer_forget(struct sight_capturer *capturer)
{
    if (capturer->native)
        sight_native_forget(capturer->native);
}

void sight_capture_deinit(struct sight_capture *capture)
{
    sight_raw_stack_deinit(&capture->raw);
    sight_buffer_deinit(&capture->machine_bytes);
}

static void copy_machine_stack(struct sight_capturer *capturer, struct sight_capture *capture,
                               const struct sight_task_registers *registers)
{
    sight_offset offset = sight_vm_layout(capturer->target->vm)->ec.machine_stack_start;
    sight_addr start;
    if (offset == SIGHT_ABSENT ||
        !sight_memory_read(capturer->target->memory, capture->ec + (sight_addr)offset, &start, sizeof start))
        start = 0;
    capture->machine = sight_native_capture(capturer->native, registers, start, &capture->machine_bytes);
    capture->has_machine = true;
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

static bool read_from_core(struct sight_capturer *capturer, struct sight_capture *capture,
                           const struct sight_vm_thread *thread)
{
    const struct sight_task_registers *registers = sight_registers_in_core(capturer->target->core, thread);
    if (capturer->native && registers)
        copy_machine_stack(capturer, capture, registers);
    return sight_vm_read_stack(capturer->target->vm, thread->ec, &capture->raw);
}

// The thread is read again, since it may have switched fibers, or native threads under M:N.
static bool read_standing(struct sight_capturer *capturer, struct sight_capture *capture,
                          const struct sight_vm_thread *thread)
{
    struct sight_vm *vm = capturer->target->vm;
    struct sight_vm_thread now;
    if (!sight_vm_read_thread(vm, thread->address, &now) || now.ended || now.tid != thread->tid)
        return false;
    capture->ec = now.ec;
    return sight_vm_read_stack(vm, now.ec, &capture->raw);
}

static bool read_paused(struct sight_capturer *capturer, struct sight_capture *capture,
                        const struct sight_vm_thread *thread, pid_t tid, struct sight_error *err)
{
    struct sight_pause pause;
    if (!sight_pause_thread(&pause, capturer->target->pid, tid, err))
        return false;
    bool ok = read_standing(capturer, capture, thread);
    struct sight_task_registers registers;
    if (ok && capturer->native && sight_pause_registers(&pause, &registers))
        copy_machine_stack(capturer, capture, &registers);
    sight_pause_resume(&pause);
    capture->pauses++;
    return ok;
}

// A pause can end a blocking call with EINTR. So a thread that is on no CPU is left alone, and its stack is
// exact if it has not been on one in the meantime.
static bool read_exactly(struct sight_capturer *capturer, struct sight_capture *capture,
                         const struct sight_vm_thread *thread, struct sight_watched_task *task,
                         struct sight_error *err)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        capture->has_machine = false;
        uint64_t arrivals = sight_watch_arrivals(capturer->watch, task);
        enum sight_standing standing = sight_watch_standing(capturer->watch, task, arrivals);
        if (standing == SIGHT_STANDING_GONE)
            return false;
        capture->raw.interrupted = standing != SIGHT_STANDING_BLOCKED;
        // The kernel shows the registers only of a thread that is blocked or stopped.
        if (standing == SIGHT_STANDING_ON_CPU || (standing != SIGHT_STANDING_BLOCKED && capturer->native))
            return read_paused(capturer, capture, thread, task->tid, err);
        struct sight_task_registers registers;
        if (capturer->native && sight_blocked_registers(capturer->target->pid, task->tid, &registers))
            copy_machine_stack(capturer, capture, &registers);
        if (read_standing(capturer, capture, thread) &&
            sight_watch_arrivals(capturer->watch, task) == arrivals)
            return true;
    }
    return false;
}

bool sight_capture_read(struct sight_capturer *capturer, struct sight_capture *capture,
                        const struct sight_vm_thread *thread, struct sight_watched_task *task,
                        struct sight_error *err)
{
    struct sight_vm *vm = capturer->target->vm;
    bool exact = capturer->options.pause || capturer->options.native;
    capture->ec = thread->ec;
    capture->has_machine = false;
    if (capturer->target->core)
        return read_from_core(capturer, capture, thread);
    if (exact && task)
        return read_exactly(capturer, capture, thread, task, err);
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        if (sight_vm_sample_stack(vm, thread->ec, &capture->raw) &&
            (!exact || sight_stack_stood_still(&capture->raw)))
            return true;
    }
    return false;
}

struct sight_named_stack sight_capture_name(struct sight_capturer *capturer, struct sight_capture *capture)
{
    struct sight_vm *vm = capturer->target->vm;
    struct sight_named_stack named = sight_vm_name_stack(vm, capturer->catalog, &capture->raw, 0);
    if (capture->has_machine) {
        named.stack = sight_native_stack(capturer->native, &capture->machine, sight_vm_landmarks(vm));
        capture->has_machine = false;
        sight_buffer_deinit(&capture->machine_bytes);
    }
    return named;
}
