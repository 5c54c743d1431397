#include "capture/threads.h"

#include <sched.h>

#include "capture/cpu.h"
#include "capture/zeros.h"
#include "os/thread.h"

enum {
    RING_BYTES = 2 << 20,
    BUCKETS = 4096,
    WAYS = 24, // so many that no bucket of a full table is likely to overflow
};

// Finds a slot by its Thread. An entry is the slot's index plus one.
static _Atomic uint16_t buckets[BUCKETS][WAYS];
static _Atomic uint32_t last_serial;
static _Atomic uint32_t free_thread_hint, free_carrier_hint;
static pthread_key_t carrier_key;

// Both kinds of slot begin with `use`. No slot below `*hint` is free, give or take a race.
static void *claim_slot(void *slots, size_t size, _Atomic uint32_t *used, _Atomic uint32_t *hint)
{
    for (uint32_t i = *hint; i < SIGHT_THREADS_MAX; i++) {
        _Atomic int *use = (_Atomic int *)((uint8_t *)slots + i * size);
        int expected = SIGHT_SLOT_FREE;
        if (*use != SIGHT_SLOT_FREE || !atomic_compare_exchange_strong(use, &expected, SIGHT_SLOT_BUSY))
            continue;
        *hint = i + 1;
        for (uint32_t seen = *used; seen <= i && !atomic_compare_exchange_weak(used, &seen, i + 1);)
            continue;
        return (void *)use;
    }
    *hint = 0;
    sight_shared.lost_threads++;
    return NULL;
}

static _Atomic uint16_t *bucket_of(VALUE object)
{
    return buckets[(object * UINT64_C(0x9e3779b97f4a7c15) >> 32) % BUCKETS];
}

static void replace_entry(VALUE object, uint16_t old, uint16_t new)
{
    _Atomic uint16_t *bucket = bucket_of(object);
    for (size_t way = 0; way < WAYS; way++) {
        uint16_t expected = old;
        if (atomic_compare_exchange_strong(&bucket[way], &expected, new))
            return;
    }
}

static uint16_t entry_of(const struct sight_ruby_thread *thread)
{
    return (uint16_t)(thread - sight_shared.threads + 1);
}

struct sight_ruby_thread *sight_thread_find(VALUE object)
{
    _Atomic uint16_t *bucket = bucket_of(object);
    for (size_t way = 0; way < WAYS; way++) {
        uint16_t entry = bucket[way];
        if (entry && sight_shared.threads[entry - 1].object == object)
            return &sight_shared.threads[entry - 1];
    }
    return NULL;
}

void sight_thread_identify_at(struct sight_ruby_thread *thread, VALUE object, uintptr_t address)
{
    if (thread->object)
        return;
    if (sight_shared.knows_layout) {
        thread->ractor = sight_load_word(address, sight_shared.layout.thread.ractor);
        thread->address = address;
    }
    VALUE none = 0;
    if (atomic_compare_exchange_strong(&thread->object, &none, object))
        replace_entry(object, 0, entry_of(thread));
}

void sight_thread_identify(struct sight_ruby_thread *thread, VALUE object)
{
    if (!thread->object)
        sight_thread_identify_at(thread, object,
                                 sight_shared.knows_layout ? (uintptr_t)RTYPEDDATA_DATA(object) : 0);
}

struct sight_ruby_thread *sight_thread_add(VALUE object, uint64_t now_ns)
{
    struct sight_ruby_thread *thread =
        claim_slot(sight_shared.threads, sizeof *thread, &sight_shared.threads_used, &free_thread_hint);
    if (!thread)
        return NULL;
    struct sight_raw_frame *frames =
        thread->frames ? thread->frames : sight_zeros_map(sizeof(struct sight_thread_room));
    if (!frames) {
        sight_shared.lost_threads++;
        thread->use = SIGHT_SLOT_FREE;
        return NULL;
    }
    *thread = (struct sight_ruby_thread){
        .use = SIGHT_SLOT_BUSY,
        .serial = ++last_serial,
        .started_ns = now_ns,
        .released_ns = now_ns,
        .open_ns = now_ns,
        .random = now_ns,
        .frames = frames,
    };
    if (object)
        sight_thread_identify(thread, object);
    thread->use = SIGHT_SLOT_LIVE;
    return thread;
}

void sight_thread_end(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    thread->held = (int64_t)sight_held_ns(thread, now_ns);
    thread->ended_ns = now_ns;
    thread->phase = SIGHT_PHASE_ENDED;
}

// A Thread holds its value and a stack of a megabyte. Even one more GC of life for those scatters malloc's
// heap.
static void let_go(struct sight_ruby_thread *thread)
{
    const struct sight_layout *layout = &sight_shared.layout;
    struct sight_thread_room *room = (struct sight_thread_room *)thread->frames;
    size_t size = (size_t)SIGHT_MAX(layout->thread.locking_mutex, layout->thread.name) + sizeof(VALUE);
    thread->address = (uintptr_t)memcpy(room->remains, (const void *)thread->address,
                                        SIGHT_MIN(size, sizeof room->remains));
    replace_entry(thread->object, entry_of(thread), 0);
    thread->let_go = true;
}

void sight_thread_mark(struct sight_ruby_thread *thread)
{
    // Without a layout nothing more is read of it: its name has been noted as it was given.
    if (!sight_shared.knows_layout && SIGHT_HAS_THREAD_SCHEDULER && thread->phase == SIGHT_PHASE_ENDED) {
        if (!thread->let_go)
            replace_entry(thread->object, entry_of(thread), 0);
        thread->let_go = true;
        return;
    }
    // Another Ractor may die with its last thread, and its name has yet to be read too.
    if (!thread->let_go && thread->phase == SIGHT_PHASE_ENDED && thread->object && thread->address &&
        thread->ractor == sight_shared.main_ractor)
        let_go(thread);
    if (thread->let_go) {
        rb_gc_mark_maybe(sight_load_word(thread->address, sight_shared.layout.thread.name));
        rb_gc_mark_maybe(sight_load_word(thread->address, sight_shared.layout.thread.proc));
    } else {
        rb_gc_mark_maybe(thread->candidate);
        rb_gc_mark_maybe(thread->object);
    }
}

void sight_thread_charge(struct sight_ruby_thread *thread)
{
    struct sight_carrier *carrier = thread->carrier;
    if (carrier && carrier->thread == thread && !carrier->muted)
        sight_carrier_charge(carrier, thread, sight_carrier_cpu_ns(carrier));
}

static struct sight_carrier *find_carrier(pid_t tid)
{
    for (uint32_t i = 0; tid && i < sight_shared.carriers_used; i++) {
        if (sight_shared.carriers[i].use == SIGHT_SLOT_LIVE && sight_shared.carriers[i].tid == tid)
            return &sight_shared.carriers[i];
    }
    return NULL;
}

// Without GVL hooks, a thread that is older than the sampler has had no occasion to look its carrier up.
static struct sight_carrier *carrier_of_caller(void)
{
    struct sight_carrier *carrier = sight_carrier_current();
    if (carrier || SIGHT_HAS_GVL_HOOKS)
        return carrier;
    return find_carrier(sight_thread_id()) ? sight_carrier_own() : NULL;
}

void sight_thread_leave_carrier(struct sight_ruby_thread *thread)
{
    struct sight_carrier *carrier = carrier_of_caller();
    if (!carrier || carrier->thread != thread)
        return;
    sight_carrier_charge(carrier, thread, sight_carrier_cpu_ns(carrier));
    // In this order, so that either we or the collector stop a timer that it starts meanwhile.
    carrier->thread = NULL;
    sight_timer_stop(carrier);
}

void sight_thread_remove(struct sight_ruby_thread *thread)
{
    struct sight_carrier *carrier = atomic_exchange(&thread->carrier, NULL);
    if (carrier) {
        struct sight_ruby_thread *expected = thread;
        if (atomic_compare_exchange_strong(&carrier->thread, &expected, NULL))
            sight_timer_reset(carrier);
        while (carrier->sampling)
            sched_yield();
    }
    VALUE object = atomic_exchange(&thread->object, 0);
    if (object)
        replace_entry(object, entry_of(thread), 0);
    thread->log = NULL;
    thread->use = SIGHT_SLOT_FREE;
    free_thread_hint = 0;
}

static struct sight_carrier *add_carrier(pid_t tid, pthread_t owner)
{
    struct sight_carrier *carrier =
        claim_slot(sight_shared.carriers, sizeof *carrier, &sight_shared.carriers_used, &free_carrier_hint);
    if (!carrier)
        return NULL;
    *carrier = (struct sight_carrier){ .use = SIGHT_SLOT_BUSY, .tid = tid, .owner = owner, .timer = -1 };
    carrier->use = SIGHT_SLOT_LIVE;
    return carrier;
}

static void remove_carrier(struct sight_carrier *carrier)
{
    int expected = SIGHT_SLOT_LIVE;
    if (!atomic_compare_exchange_strong(&carrier->use, &expected, SIGHT_SLOT_BUSY))
        return;
    sight_timer_stop(carrier);
    carrier->owner = 0;
    carrier->thread = NULL;
    carrier->use = SIGHT_SLOT_FREE;
    free_carrier_hint = 0;
}

static void native_thread_ends(void *data)
{
    struct sight_carrier *carrier = data;
    if (sight_shared.running && carrier->owner == pthread_self())
        remove_carrier(carrier);
}

struct sight_carrier *sight_carrier_current(void)
{
    struct sight_carrier *carrier = pthread_getspecific(carrier_key);
    return carrier && carrier->owner == pthread_self() ? carrier : NULL;
}

struct sight_carrier *sight_carrier_own(void)
{
    struct sight_carrier *carrier = sight_carrier_current();
    if (carrier)
        return carrier;
    pid_t tid = sight_thread_id();
    carrier = find_carrier(tid);
    if (carrier)
        carrier->owner = pthread_self();
    else
        carrier = add_carrier(tid, pthread_self());
    pthread_setspecific(carrier_key, carrier);
    return carrier;
}

struct sight_carrier *sight_carrier_of(pid_t tid)
{
    struct sight_carrier *carrier = find_carrier(tid);
    return carrier ? carrier : add_carrier(tid, 0);
}

void sight_carriers_sweep(void)
{
    for (uint32_t i = 0; i < sight_shared.carriers_used; i++) {
        struct sight_carrier *carrier = &sight_shared.carriers[i];
        if (carrier->use == SIGHT_SLOT_LIVE && !carrier->owner && !carrier->thread &&
            !sight_carrier_cpu_ns(carrier))
            remove_carrier(carrier);
    }
}

void sight_carrier_bind(struct sight_carrier *carrier, struct sight_ruby_thread *thread)
{
    if (thread->carrier != carrier) {
        struct sight_carrier *left = atomic_exchange(&thread->carrier, carrier);
        while (left && left->sampling && left->thread == thread)
            sched_yield();
    }
    if (carrier->thread == thread)
        return;
    // With no thread to run, a shared native thread can spin in Ruby's scheduler.
    if (!carrier->thread)
        carrier->charged_cpu_ns = sight_carrier_cpu_ns(carrier);
    carrier->thread = thread;
    if (carrier->timer < 0)
        sight_timer_start(carrier);
}

struct sight_ruby_thread *sight_thread_current(void)
{
    struct sight_carrier *carrier = sight_shared.running ? carrier_of_caller() : NULL;
    struct sight_ruby_thread *thread = carrier ? carrier->thread : NULL;
    return thread && thread->phase != SIGHT_PHASE_ENDED ? thread : NULL;
}

bool sight_has_left_ruby(const struct sight_ruby_thread *thread)
{
    uintptr_t ec = sight_ec_of(thread);
    struct sight_control_frames frames = sight_control_frames_of(ec);
    return ec && frames.end - frames.top <= (uintptr_t)sight_shared.layout.frame.size;
}

bool sight_threads_init(struct sight_error *err)
{
    if (sight_shared.threads)
        return true;
    size_t threads_size = SIGHT_THREADS_MAX * sizeof *sight_shared.threads;
    size_t carriers_size = SIGHT_THREADS_MAX * sizeof *sight_shared.carriers;
    if (pthread_key_create(&carrier_key, native_thread_ends) != 0)
        return sight_fail(err, SIGHT_SYSTEM, "the process has used up its thread-specific keys");
    uint8_t *memory = sight_zeros_map(RING_BYTES + threads_size + carriers_size);
    if (!memory) {
        pthread_key_delete(carrier_key);
        return sight_fail_memory(err);
    }
    sight_shared.ring.bytes = memory;
    sight_shared.ring.capacity = RING_BYTES;
    sight_shared.threads = (struct sight_ruby_thread *)(memory + RING_BYTES);
    sight_shared.carriers = (struct sight_carrier *)(memory + RING_BYTES + threads_size);
    return true;
}

void sight_threads_clear(bool forked)
{
    for (uint32_t i = 0; i < sight_shared.carriers_used; i++) {
        struct sight_carrier *carrier = &sight_shared.carriers[i];
        if (forked)
            *carrier = (struct sight_carrier){ .timer = -1 };
        remove_carrier(carrier);
    }
    for (uint32_t i = 0; i < sight_shared.threads_used; i++) {
        if (forked || sight_shared.threads[i].use == SIGHT_SLOT_LIVE)
            sight_thread_remove(&sight_shared.threads[i]);
    }
    free_carrier_hint = 0;
    // Another thread of the parent may have been in the middle of a record.
    if (forked)
        sight_ring_release(&sight_shared.ring, sight_shared.ring.head);
}
