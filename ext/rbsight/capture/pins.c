#include "capture/pins.h"

#include "base/clock.h"
#include "collector/sessions.h"
#include "features/feature.h"

// Marking every pin in every minor GC would cost more than sampling does, and a native thread cannot run
// write barriers. So there are two holders. One has no barrier, is marked by every GC, and marks only the
// pins that are too new to have grown old. The other is old itself, is marked by major GCs, and has the rest.
enum {
    GCS_TO_GROW_OLD = 4
};

struct pin {
    sight_addr object;
    uint64_t gcs;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // never held while waiting for anything
static struct sight_table pins;
static sight_id old_pins; // pins grow old in the order of their ids
static size_t last_gc_count;
static _Atomic bool lapsed;
static _Atomic uint64_t last_compaction; // its GC.count, plus one

static void mark_frames(const struct sight_raw_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        rb_gc_mark_maybe(frames[i].iseq & ~(sight_addr)SIGHT_ENTRIES_MASK);
        rb_gc_mark_maybe(frames[i].method);
    }
}

static void mark_ring(struct sight_ring *ring)
{
    uint64_t head = ring->head;
    uint64_t position = ring->tail;
    for (const struct sight_capture *capture;
         position < head && (capture = sight_ring_next(ring, &position));) {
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
}

// So that a sample taken later in this GC holds nothing that moves.
static void mark_own_stack(void)
{
    static struct sight_raw_frame frames[SIGHT_DEPTH_MAX];
    if (sight_shared.knows_layout)
        mark_frames(frames, sight_capture_frames((uintptr_t)RTYPEDDATA_DATA(rb_thread_current()), frames));
}

static void mark_new_pins(void)
{
    bool another_gc = rb_gc_count() != last_gc_count;
    last_gc_count = rb_gc_count();
    for (sight_id id = old_pins + 1; !lapsed && id <= pins.last; id++) {
        struct pin *pin = sight_table_row(&pins, id);
        rb_gc_mark_maybe(pin->object);
        pin->gcs += another_gc;
        if (pin->gcs > GCS_TO_GROW_OLD)
            old_pins = id;
    }
}

static void mark_in_every_gc(void *unused)
{
    (void)unused;
    // ObjectSpace.dump_all calls this too, and then each mark may run Ruby code.
    if (!rb_during_gc())
        return;
    pthread_mutex_lock(&lock);
    mark_new_pins();
    if (sight_shared.running)
        mark_ring(&sight_shared.ring);
    pthread_mutex_unlock(&lock);

    rb_gc_mark_maybe(sight_shared.label_method);
    sight_sessions_mark();
    SIGHT_EACH_THREAD (thread) {
        rb_gc_mark_maybe(thread->candidate);
        rb_gc_mark_maybe(thread->object);
    }
    if (sight_shared.running)
        mark_own_stack();
    SIGHT_EACH_FEATURE (feature) {
        if (feature->mark)
            feature->mark();
    }
}

static void mark_in_major_gc(void *unused)
{
    (void)unused;
    if (!rb_during_gc())
        return;
    pthread_mutex_lock(&lock);
    if (!sight_shared.running)
        lapsed = true;
    for (sight_id id = 1; !lapsed && id <= old_pins; id++)
        rb_gc_mark_maybe(((struct pin *)sight_table_row(&pins, id))->object);
    pthread_mutex_unlock(&lock);
}

static void note_compaction(void *unused)
{
    (void)unused;
    last_compaction = rb_gc_count() + 1;
    SIGHT_EACH_FEATURE (feature) {
        if (feature->compact)
            feature->compact();
    }
}

void sight_pins_init(void)
{
    static const rb_data_type_t holders[] = {
        { .wrap_struct_name = "rbsight/new pins",
          .function = { .dmark = mark_in_every_gc, .dcompact = note_compaction } },
        { .wrap_struct_name = "rbsight/old pins",
          .function = { .dmark = mark_in_major_gc },
          .flags = RUBY_TYPED_WB_PROTECTED },
    };
    pins = SIGHT_TABLE(struct pin, sizeof(sight_addr));
    for (size_t i = 0; i < SIGHT_COUNT(holders); i++)
        rb_gc_register_mark_object(rb_data_typed_object_wrap(0, &pins, &holders[i]));
}

void sight_pins_forked(void)
{
    pthread_mutex_init(&lock, NULL);
}

bool sight_pin(sight_addr object)
{
    if (!object)
        return true;
    pthread_mutex_lock(&lock);
    bool pinned = sight_table_intern(&pins, &object) != 0;
    pthread_mutex_unlock(&lock);
    return pinned;
}

void sight_unpin_all(void)
{
    pthread_mutex_lock(&lock);
    sight_table_clear(&pins);
    old_pins = 0;
    lapsed = false;
    pthread_mutex_unlock(&lock);
}

bool sight_pins_lapsed(void)
{
    return lapsed;
}

void sight_pins_release_ring(uint64_t position)
{
    pthread_mutex_lock(&lock);
    sight_ring_release(&sight_shared.ring, position);
    pthread_mutex_unlock(&lock);
}

bool sight_objects_moved(uint32_t gc_count, bool during)
{
    // A GC that never ends, as when it has crashed, must not keep the samples from being written.
    static uint64_t given_up_on;
    size_t current = rb_gc_count();
    uint64_t waited_ns = 0;
    for (uint64_t pause_ns = 100 * SIGHT_US;
         rb_during_gc() && rb_gc_count() == current && given_up_on != current + 1;
         pause_ns = SIGHT_MIN(pause_ns * 2, 5 * SIGHT_MS)) {
        struct timespec pause = sight_timespec(pause_ns);
        nanosleep(&pause, NULL);
        waited_ns += pause_ns;
        if (waited_ns > 500 * SIGHT_MS)
            given_up_on = current + 1;
    }
    return last_compaction && (int32_t)((uint32_t)(last_compaction - 1) - gc_count) >= (during ? 0 : 1);
}
