#include "ticks.h"

#include "cpu.h"
#include "job.h"
#include "safepoints.h"
#include "threads.h"

// A safepoint comes only after a C method has returned or a GC has ended, so the collector notes those when
// it asks. It looks at the leaf after asking, and that counts only if the job has not run meanwhile: reads
// from another core see short calls far more often than their time would have it.
enum {
    IDLE,
    ASKED,
    ASKED_WITH_LEAF
};
static _Atomic int state;
static struct {
    uintptr_t thread_address;
    bool in_gc;
    sight_addr leaf_cfp, leaf_method;
} asked;
static uintptr_t main_ractor;

static void take_sample(void *unused)
{
    (void)unused;
    struct sight_tracked *thread = sight_thread_current();
    int seen = state;
    struct sight_capture_request request = { .in_gc = asked.in_gc };
    if (seen == ASKED_WITH_LEAF) {
        request.leaf_cfp = asked.leaf_cfp;
        request.leaf_method = asked.leaf_method;
    }
    bool wanted = seen != IDLE && thread && thread->address == asked.thread_address;
    state = IDLE;
    if (wanted)
        sight_cpu_sample(thread->carrier, NULL, request);
}

static struct sight_job job = { .run = take_sample };

void sight_ticks_start(void)
{
    const struct sight_tracked *thread = sight_thread_current();
    main_ractor = thread ? thread->ractor : 0;
    state = IDLE;
    sight_job_prepare(&job);
    sight_safepoints_start();
}

static sight_addr peek(sight_addr base, intptr_t offset)
{
    sight_addr word = 0;
    sight_memory_read(&sight_shared.memory.memory, base + (sight_addr)offset, &word, sizeof word);
    return word;
}

// False once the job has run, which is mostly before the first read ends.
static bool note_leaf(uintptr_t thread_address)
{
    const struct sight_layout *layout = &sight_shared.layout;
    sight_addr cfp = peek(sight_word_at(thread_address, layout->thread.ec), layout->ec.cfp);
    sight_addr ep = state == ASKED ? peek(cfp, layout->frame.ep) : 0;
    sight_addr env[3]; // ep[-2] to ep[0]
    if (state != ASKED ||
        !sight_memory_read(&sight_shared.memory.memory, ep - 2 * sizeof *env, env, sizeof env) ||
        (env[2] & layout->flag.magic_mask) != layout->flag.magic_cfunc)
        return false;
    asked.leaf_cfp = cfp;
    asked.leaf_method = env[0];
    return true;
}

void sight_ticks_trigger(void)
{
    const struct sight_tracked *holder = *sight_holder_of(main_ractor);
    if (!holder || holder->use != SIGHT_SLOT_LIVE || holder->phase != SIGHT_PHASE_HOLDING)
        return;
    if (!sight_shared.uses_signals) {
        sight_safepoints_ask();
        return;
    }
    // A job that is still pending may have been left with a thread that has since blocked.
    bool fresh = state == IDLE && holder->object;
    if (fresh) {
        asked.thread_address = holder->address;
        asked.in_gc = rb_during_gc();
        state = ASKED;
    }
    sight_job_trigger(&job);
    int expected = ASKED;
    if (fresh && note_leaf(holder->address))
        atomic_compare_exchange_strong(&state, &expected, ASKED_WITH_LEAF);
}
