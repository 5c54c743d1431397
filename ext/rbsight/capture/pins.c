#include "capture/pins.h"

#include "base/clock.h"
#include "capture/job.h"
#include "capture/threads.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "sources/sources.h"

static pthread_mutex_t marking_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*mark_more)(void);
static _Atomic uint64_t last_major_gc, last_compaction; // their GC.count, plus one

static void wake_collector(void *unused)
{
    (void)unused;
    sight_wake_collector();
}

static struct sight_job after_gc = { .run = wake_collector };

static void mark_frames(const struct sight_raw_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        rb_gc_mark_maybe(frames[i].iseq & ~(sight_addr)SIGHT_ENTRIES_MASK);
        rb_gc_mark_maybe(frames[i].method);
    }
}

// True when it has held anything.
static bool mark_ring(struct sight_ring *ring)
{
    bool held = false;
    uint64_t head = ring->head;
    uint64_t position = ring->tail;
    for (const struct sight_capture *capture;
         position < head && (capture = sight_ring_next(ring, &position));) {
        held |= capture->has_stack;
        mark_frames(sight_capture_fresh(capture), capture->fresh);
        for (size_t i = 0; i < capture->labels; i++)
            rb_gc_mark_maybe(sight_capture_labels(capture)[i]);
        SIGHT_EACH_FEATURE (feature) {
            if (feature->mark_capture && feature->captures == capture->kind)
                feature->mark_capture(capture);
        }
    }
    // From a record that is still being written on, any word may be an object.
    for (; position < head; position += sizeof(VALUE))
        rb_gc_mark_maybe(*(const volatile VALUE *)sight_ring_at(ring, position) & ~(VALUE)SIGHT_ENTRIES_MASK);
    return held;
}

// So that a sample taken later in this GC holds nothing that moves.
static void mark_own_stack(void)
{
    static struct sight_raw_frame frames[SIGHT_DEPTH_MAX];
    uintptr_t ec =
        sight_load_word((uintptr_t)RTYPEDDATA_DATA(rb_thread_current()), sight_shared.layout.thread.ec);
    mark_frames(frames, sight_capture_frames(ec, frames));
}

static void count_marking(void)
{
    sight_shared.markings++;
    sight_shared.major_markings += last_major_gc == rb_gc_count() + 1;
    // The addresses in a thread's last stack may come to mean other objects.
    sight_shared.generation++;
}

// Its holder has no write barrier, so each GC calls this, and an incremental one again as marking ends.
static void mark_in_every_gc(void *unused)
{
    (void)unused;
    // ObjectSpace.dump_all calls this too, and then each mark may run Ruby code.
    if (!rb_during_gc())
        return;
    count_marking();
    rb_gc_mark_maybe(sight_shared.label_method);
    mark_more();
    pthread_mutex_lock(&marking_lock);
    SIGHT_EACH_THREAD (thread) {
        sight_thread_mark(thread);
        if (thread->phase == SIGHT_PHASE_ENDED || thread->returned_ns)
            sight_shared.pinned_ended_threads = true;
    }
    bool held = sight_shared.running && mark_ring(&sight_shared.ring);
    pthread_mutex_unlock(&marking_lock);
    if (!sight_shared.running)
        return;
    if (held || sight_shared.pinned_ended_threads)
        sight_job_trigger(&after_gc);
    if (sight_shared.stacks->mark)
        sight_shared.stacks->mark();
    else
        mark_own_stack();
    SIGHT_EACH_FEATURE (feature) {
        if (feature->mark)
            feature->mark();
    }
}

// Its holder grows old, and from then on only a major GC calls this.
static void note_major_gc(void *unused)
{
    (void)unused;
    if (!rb_during_gc())
        return;
    last_major_gc = rb_gc_count() + 1;
    count_marking();
}

static void note_compaction(void *unused)
{
    (void)unused;
    last_compaction = rb_gc_count() + 1;
    count_marking();
    SIGHT_EACH_FEATURE (feature) {
        if (feature->compact)
            feature->compact();
    }
}

void sight_pins_init(void (*mark)(void))
{
    static const rb_data_type_t holders[] = {
        { .wrap_struct_name = "rbsight/pins",
          .function = { .dmark = mark_in_every_gc, .dcompact = note_compaction } },
        { .wrap_struct_name = "rbsight/major GCs",
          .function = { .dmark = note_major_gc },
          .flags = RUBY_TYPED_WB_PROTECTED },
    };
    mark_more = mark;
    sight_job_prepare(&after_gc);
    for (size_t i = 0; i < SIGHT_COUNT(holders); i++)
        rb_gc_register_mark_object(rb_data_typed_object_wrap(0, &sight_shared, &holders[i]));
}

void sight_pins_forked(void)
{
    pthread_mutex_init(&marking_lock, NULL);
}

void sight_pins_release_ring(uint64_t position)
{
    pthread_mutex_lock(&marking_lock);
    sight_ring_release(&sight_shared.ring, position);
    pthread_mutex_unlock(&marking_lock);
}

void sight_pins_release_thread(struct sight_ruby_thread *thread)
{
    pthread_mutex_lock(&marking_lock);
    sight_thread_remove(thread);
    pthread_mutex_unlock(&marking_lock);
}

bool sight_objects_moved(uint32_t gc_count, bool during)
{
    // A GC that never ends, as when it has crashed, must not keep the samples from being written.
    static uint64_t given_up_on;
    size_t current = rb_gc_count();
    uint64_t waited_ns = 0;
    for (uint64_t pause_ns = 100 * SIGHT_US; rb_during_gc() && rb_gc_count() == current &&
                                             last_major_gc == current + 1 && given_up_on != current + 1;
         pause_ns = SIGHT_MIN(pause_ns * 2, 5 * SIGHT_MS)) {
        struct timespec pause = sight_timespec(pause_ns);
        nanosleep(&pause, NULL);
        waited_ns += pause_ns;
        if (waited_ns > 500 * SIGHT_MS)
            given_up_on = current + 1;
    }
    return last_compaction && (int32_t)((uint32_t)(last_compaction - 1) - gc_count) >= (during ? 0 : 1);
}
