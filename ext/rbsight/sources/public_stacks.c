#include "sources/public_stacks.h"

#include <ruby/ractor.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/job.h"
#include "capture/threads.h"
#include "sources/public_api.h"

static _Atomic bool sample_wanted;
static _Atomic uint64_t rest_until_ns;
static rb_ractor_local_key_t ractor_key;
static _Atomic uintptr_t ractors_seen;

static struct sight_wait_body *deferred_wait(struct sight_ruby_thread *thread)
{
    return &((struct sight_thread_room *)thread->frames)->deferred_wait;
}

static void push_deferred_wait(struct sight_ruby_thread *thread, const struct sight_public_stack *stack)
{
    struct sight_wait_body *body = deferred_wait(thread);
    struct sight_capture_request request = {
        .kind = SIGHT_CAPTURE_WAIT, .time_ns = body->wait.until_ns, .body_size = sizeof *body, .given = stack
    };
    if (thread->owes_stack)
        sight_capture_push(thread, &request, body);
    thread->owes_stack = false;
}

// The public API gives a Ractor no number, so they are counted as they are met. The main one is 0.
static uintptr_t current_ractor(void)
{
    uintptr_t number = (uintptr_t)rb_ractor_local_storage_ptr(ractor_key);
    if (!number) {
        number = ++ractors_seen;
        rb_ractor_local_storage_ptr_set(ractor_key, (void *)number);
    }
    return number - 1;
}

// A deep stack can take longer than the interval, and the program would never get past this safepoint.
static void rest_after(uint64_t start_ns)
{
    uint64_t now_ns = sight_now_ns();
    sight_shared.overhead_ns += now_ns - start_ns;
    rest_until_ns = now_ns + SIGHT_MIN(now_ns - start_ns, SIGHT_MS);
    sample_wanted = false;
}

static void at_safepoint(void *unused)
{
    (void)unused;
    struct sight_ruby_thread *thread = sight_thread_current();
    bool wanted = atomic_exchange(&sample_wanted, false);
    if (!thread || sight_shared.uses_signals || !(wanted || thread->owes_stack))
        return;
    uint64_t start_ns = sight_now_ns();
    sight_thread_identify(thread, rb_thread_current());
    if (!sight_shared.knows_layout)
        thread->ractor = current_ractor();
    const struct sight_public_stack *stack = sight_public_stack_take(rb_thread_current(), Qnil);
    rest_after(start_ns);
    push_deferred_wait(thread, stack);
    if (!stack)
        return;
    if (wanted)
        sight_cpu_sample(thread->carrier, NULL, (struct sight_capture_request){ .given = stack });
    sight_public_stack_done();
}

static struct sight_job job = { .run = at_safepoint };

void sight_safepoints_start(void)
{
    static const struct rb_ractor_local_storage_type plain_number = { 0 };
    if (sight_shared.uses_signals)
        return;
    if (!ractor_key)
        ractor_key = rb_ractor_local_storage_ptr_newkey(&plain_number);
    current_ractor();
    sight_job_prepare(&job);
}

void sight_safepoints_ask(void)
{
    if (sight_now_ns() < rest_until_ns)
        return;
    sample_wanted = true;
    sight_job_trigger(&job);
}

void sight_safepoints_defer_wait(struct sight_ruby_thread *thread, const struct sight_wait_body *body)
{
    push_deferred_wait(thread, NULL);
    *deferred_wait(thread) = *body;
    thread->owes_stack = true;
    // A new thread has no stack yet, and Ruby may not know it as the current one.
    if (thread->releases)
        sight_job_trigger(&job);
    else
        push_deferred_wait(thread, NULL);
}
