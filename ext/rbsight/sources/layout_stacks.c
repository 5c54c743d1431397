// Stacks as copies of the VM's control frames. CPU timers take most samples. They fire only once a kernel
// tick, and may be forbidden, so the collector asks for the rest at the main Ractor's next safepoint.
#include "sources/sources.h"

#include "capture/cpu.h"
#include "capture/job.h"
#include "capture/threads.h"

// A safepoint comes after a GC, and as a C method returns or some time later, however short the method is. So
// the collector notes the top frame when it asks. It writes this while no job is pending, and the job reads
// it.
static struct {
    uintptr_t thread_address;
    struct sight_capture_request request;
    _Atomic bool pending;
} asked;

static void take_sample(void *unused)
{
    (void)unused;
    struct sight_ruby_thread *thread = sight_thread_current();
    if (asked.pending && thread && thread->address == asked.thread_address)
        sight_cpu_sample(thread->carrier, NULL, asked.request);
    asked.pending = false;
}

static struct sight_job job = { .run = take_sample };

static void start(void)
{
    asked.pending = false;
    sight_job_prepare(&job);
}

// The thread runs meanwhile. If the method has just returned, its flags may stand beside newer values.
static void note_leaf(struct sight_names *names, struct sight_capture_request *request,
                      const struct sight_ruby_thread *thread)
{
    const struct sight_layout *layout = &sight_shared.layout;
    struct sight_env env;
    request->leaf_cfp = sight_peek(sight_peek(thread->address, layout->thread.ec), layout->ec.cfp);
    sight_addr ep = sight_peek(request->leaf_cfp, layout->frame.ep);
    if (sight_memory_read(&sight_shared.memory.memory, ep - offsetof(struct sight_env, flags), &env,
                          sizeof env) &&
        sight_env_is_c_method(&layout->flag, env.flags))
        request->leaf_method = sight_vm_method_entry(names->vm, env.method);
}

static void ask(struct sight_names *names, const struct sight_ruby_thread *holder)
{
    // A polled phase may be stale, and a sample asked for now would take all of a long call without the GVL.
    if (!SIGHT_HAS_GVL_HOOKS && !sight_is_scheduled(holder))
        return;
    // A job that is still pending may have been left with a thread that has since blocked.
    if (!asked.pending && holder->object) {
        asked.thread_address = holder->address;
        asked.request =
            (struct sight_capture_request){ .in_gc = sight_shared.uses_signals && rb_during_gc() };
        note_leaf(names, &asked.request, holder);
        asked.pending = true;
    }
    sight_job_trigger(&job);
}

static bool push_wait(struct sight_ruby_thread *thread, const struct sight_capture_request *request,
                      const struct sight_wait_body *body)
{
    return sight_capture_push(thread, request, body);
}

const struct sight_stack_source sight_layout_stacks = {
    .start = start,
    .ask = ask,
    .push_wait = push_wait,
    .begin = sight_capture_begin,
    .name = sight_names_stack,
};
