#include "sources/layout_stacks.h"

#include "capture/cpu.h"
#include "capture/job.h"
#include "capture/threads.h"
#include "sources/public_stacks.h"

// A safepoint comes after a GC, and as a C method returns or some time later, however short the method is. So
// the collector notes the top frame when it asks. It writes this while no job is pending, and the job reads
// it.
static struct {
    uintptr_t thread_address;
    struct sight_capture_request request;
} asked;
static _Atomic bool pending;
static uintptr_t main_ractor;

static void take_sample(void *unused)
{
    (void)unused;
    struct sight_ruby_thread *thread = sight_thread_current();
    if (pending && thread && thread->address == asked.thread_address)
        sight_cpu_sample(thread->carrier, NULL, asked.request);
    pending = false;
}

static struct sight_job job = { .run = take_sample };

void sight_ticks_start(void)
{
    const struct sight_ruby_thread *thread = sight_thread_current();
    main_ractor = thread ? thread->ractor : 0;
    pending = false;
    sight_job_prepare(&job);
    sight_safepoints_start();
}

static sight_addr peek(sight_addr base, intptr_t offset)
{
    sight_addr word = 0;
    sight_memory_read(&sight_shared.memory.memory, base + (sight_addr)offset, &word, sizeof word);
    return word;
}

static void note_leaf(struct sight_capture_request *request, uintptr_t thread_address)
{
    const struct sight_layout *layout = &sight_shared.layout;
    sight_addr cfp = peek(sight_load_word(thread_address, layout->thread.ec), layout->ec.cfp);
    sight_addr env[3]; // ep[-2] to ep[0]
    request->leaf_cfp = cfp;
    if (sight_memory_read(&sight_shared.memory.memory, peek(cfp, layout->frame.ep) - 2 * sizeof *env, env,
                          sizeof env) &&
        (env[2] & layout->flag.magic_mask) == layout->flag.magic_cfunc)
        request->leaf_method = env[0];
}

void sight_ticks_trigger(void)
{
    const struct sight_ruby_thread *holder = *sight_holder_of(main_ractor);
    if (!holder || holder->use != SIGHT_SLOT_LIVE || holder->phase != SIGHT_PHASE_HOLDING)
        return;
    // A polled phase may be stale, and a sample asked for now would take all of a long call without the GVL.
    if (!SIGHT_HAS_GVL_HOOKS && holder->address && !sight_is_scheduled(holder))
        return;
    if (!sight_shared.uses_signals) {
        sight_safepoints_ask();
        return;
    }
    // A job that is still pending may have been left with a thread that has since blocked.
    if (!pending && holder->object) {
        asked.thread_address = holder->address;
        asked.request = (struct sight_capture_request){ .in_gc = rb_during_gc() };
        note_leaf(&asked.request, holder->address);
        pending = true;
    }
    sight_job_trigger(&job);
}
