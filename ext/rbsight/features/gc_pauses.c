// GC pauses, with their phase and cause. Samples tell GC time from other time without any of this.
//
// From Ruby 3.3, hooks time each step. Before that, a GC hook takes every allocation off its fast path (about
// 20% on allocation-heavy code) and can crash with Ractors; and on all of 3.x, hooks miss other Ractors and
// stop once one is collected. So a cycle that no hook has seen is timed from our mark function to the next
// safepoint, or by what Ruby's own total gains meanwhile, and the rest of that total is counted as lazy
// sweeping.

#include "features/gc_pauses.h"

#include "base/clock.h"
#include "capture/job.h"
#include "capture/threads.h"
#include "collector/sessions.h"
#include "features/feature.h"

static const char *const causes[] = { "newobj", "malloc", "method", "capi", "stress" };

struct cycle {
    uint64_t number;
    const char *cause;
    bool major;
};

struct step {
    struct cycle cycle;
    uint64_t start_ns, duration_ns;
    uint32_t count;
    bool marking;
};

static struct {
    VALUE cause, major, time, pages, causes[SIGHT_COUNT(causes)];
} keys;
static uint64_t page_bytes; // 0 when this garbage collector lacks the keys
static _Atomic uint64_t heap_pages;

// The GC runs on one thread at a time.
static struct step step;
static bool in_hooked_step;
static _Atomic uint64_t timed_ns;      // how much of Ruby's total has been reported
static _Atomic uint64_t unhooked_ns;   // when a pause that no hook sees began
static uint64_t total_before_ns;       // Ruby's total, which it adds to as a pause ends, before that one
static struct cycle unhooked, earlier; // its cycle, and the one before
static struct {
    uint64_t cycles, bytes;
} missed; // by Ruby's total, since it last moved
static _Atomic bool total_is_off;

static bool hooked;

// The collector's: short steps of one phase are written as one.
struct merged_steps {
    struct step step;
    struct sight_ruby_thread *thread;
    uint32_t serial;
};

// These calls read a few words of the GC's state, and allocate nothing once their symbols exist.
static struct cycle current_cycle(void)
{
    struct cycle cycle = { rb_gc_count(), "other", RTEST(rb_gc_latest_gc_info(keys.major)) };
    VALUE cause = rb_gc_latest_gc_info(keys.cause);
    for (size_t i = 0; i < SIGHT_COUNT(causes); i++) {
        if (cause == keys.causes[i])
            cycle.cause = causes[i];
    }
    return cycle;
}

static uint64_t rubys_total_ns(void)
{
    return rb_gc_stat(keys.time) * SIGHT_MS;
}

static void report(struct step done)
{
    struct sight_ruby_thread *thread = sight_thread_current();
    struct sight_capture_request request = {
        .kind = SIGHT_CAPTURE_GC, .time_ns = done.start_ns, .body_size = sizeof done, .stackless = true
    };
    timed_ns += done.duration_ns;
    if (!thread || !done.duration_ns)
        return;
    thread->gc_ns += done.duration_ns;
    sight_capture_push(thread, &request, &done);
}

static void on_gc_event(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE klass)
{
    (void)data, (void)self, (void)method, (void)klass;
    uint64_t now_ns = sight_now_ns();
    step.duration_ns = now_ns - step.start_ns;
    // What comes before a cycle's start is the end of the last one's sweeping, if it is anything.
    bool prelude = event == RUBY_INTERNAL_EVENT_GC_START && step.duration_ns < 20 * SIGHT_US;
    if (in_hooked_step && event != RUBY_INTERNAL_EVENT_GC_ENTER && !prelude)
        report(step);
    step.start_ns = now_ns;
    in_hooked_step = event != RUBY_INTERNAL_EVENT_GC_EXIT;
    if (event == RUBY_INTERNAL_EVENT_GC_START) {
        step.cycle = earlier = current_cycle();
        timed_ns = rubys_total_ns();
    }
    if (event & (RUBY_INTERNAL_EVENT_GC_START | RUBY_INTERNAL_EVENT_GC_END_MARK))
        step.marking = event == RUBY_INTERNAL_EVENT_GC_START;
}

static void after_unhooked_pause(void *unused)
{
    (void)unused;
    struct step pause = { .cycle = unhooked, .start_ns = atomic_exchange(&unhooked_ns, 0), .marking = true };
    if (!pause.start_ns || !sight_shared.running)
        return;
    uint64_t now_ns = sight_now_ns();
    uint64_t total_ns = rubys_total_ns();
    uint64_t untimed_ns = SIGHT_EXCESS(total_ns, timed_ns);
    // The GC may have marked most of the heap before it came to our object.
    pause.start_ns = SIGHT_MIN(pause.start_ns, now_ns - SIGHT_EXCESS(total_ns, total_before_ns));
    // Ruby's total is in whole milliseconds, and the safepoint may have been long in coming.
    pause.duration_ns = SIGHT_MIN(now_ns - pause.start_ns, untimed_ns + SIGHT_MS);
    pause.count = (uint32_t)(rb_gc_count() - pause.cycle.number + 1);
    uint64_t sweeping_ns = SIGHT_EXCESS(untimed_ns, pause.duration_ns);
    report((struct step){ earlier, pause.start_ns - sweeping_ns, sweeping_ns, 1, false });
    report(pause);
    earlier = current_cycle();
}

// The sample that follows a pause is the one to have its time.
static void before_sample(void)
{
    after_unhooked_pause(NULL);
}

static struct sight_job job = { .run = after_unhooked_pause };

// With GC.measure_total_time off, Ruby's total stands still, and nothing else times an unhooked pause. Asking
// would run Ruby code, so that is inferred once the total has missed far more than a millisecond's work.
static void check_total(struct cycle cycle, uint64_t total_ns)
{
    enum {
        CYCLES_TO_MISS = 3,
        BYTES_TO_MISS = 64 << 20,
        MINORS_PER_MAJOR = 8,
    };
    if (total_ns != total_before_ns) {
        missed.cycles = missed.bytes = 0;
    } else if (cycle.number != unhooked.number) {
        missed.cycles++;
        missed.bytes += heap_pages * page_bytes / (unhooked.major ? 1 : MINORS_PER_MAJOR);
    }
    if (missed.cycles >= CYCLES_TO_MISS && missed.bytes >= BYTES_TO_MISS)
        total_is_off = true;
}

static void mark(void)
{
    if (!sight_shared.running || !page_bytes)
        return;
    heap_pages = rb_gc_stat(keys.pages);
    // Hooks can stop in the middle of a step.
    in_hooked_step &= step.cycle.number == rb_gc_count();
    if (in_hooked_step || unhooked_ns)
        return;
    struct cycle cycle = current_cycle();
    uint64_t total_ns = rubys_total_ns();
    check_total(cycle, total_ns);
    unhooked = cycle;
    total_before_ns = total_ns;
    unhooked_ns = sight_now_ns();
    sight_job_trigger(&job);
}

static void write_merged(struct sight_collector *collector, struct merged_steps *merged)
{
    struct sight_catalog *catalog = &collector->names->catalog;
    char number[24];
    if (merged->step.count && merged->thread->use == SIGHT_SLOT_LIVE &&
        merged->thread->serial == merged->serial) {
        snprintf(number, sizeof number, "%llu", (unsigned long long)merged->step.cycle.number);
        sight_id attributes =
            sight_intern_label_text(catalog, 0, "phase", merged->step.marking ? "mark" : "sweep");
        attributes = sight_intern_label_text(catalog, attributes, "kind",
                                             merged->step.cycle.major ? "major" : "minor");
        attributes = sight_intern_label_text(catalog, attributes, "cause", merged->step.cycle.cause);
        struct sight_event event = {
            .kind = SIGHT_EVENT_SPAN,
            .time_ns = merged->step.start_ns,
            .duration_ns = merged->step.duration_ns,
            .count = merged->step.count,
            .name = sight_intern_string(catalog, SIGHT_SPAN_GC),
            .attributes = sight_intern_label_text(catalog, attributes, "cycle", number),
        };
        sight_sessions_write(collector, merged->thread, &event, 0, 0);
    }
    merged->step.count = 0;
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    (void)place;
    struct merged_steps *merged = state;
    const struct step *next = sight_capture_body(capture);
    if (merged->step.count && merged->serial == capture->serial &&
        merged->step.cycle.number == next->cycle.number && merged->step.marking == next->marking &&
        next->duration_ns < SIGHT_MS) {
        merged->step.duration_ns += next->duration_ns;
        merged->step.count += next->count;
        return;
    }
    write_merged(collector, merged);
    merged->step = *next;
    merged->thread = capture->thread;
    merged->serial = capture->serial;
    if (merged->step.marking || merged->step.duration_ns >= SIGHT_MS)
        write_merged(collector, merged);
}

uint64_t sight_gc_page_bytes(void)
{
    return page_bytes;
}

uint64_t sight_gc_heap_bytes(void)
{
    return heap_pages * page_bytes;
}

static void settle(struct sight_collector *collector, void *state, uint64_t now_ns, bool boundary)
{
    if (boundary && page_bytes && ruby_native_thread_p())
        heap_pages = rb_gc_stat(keys.pages);
    write_merged(collector, state);
    if (total_is_off)
        sight_sessions_note(
            collector,
            "GC.measure_total_time is off, so GC pauses count as 1 ms at most. Without signals, "
            "the GC's share of the time is too low as well.",
            0);
    struct sight_event event = {
        .kind = SIGHT_EVENT_COUNTER,
        .time_ns = now_ns,
        .name = sight_intern_string(&collector->names->catalog, SIGHT_COUNTER_HEAP),
        .weight = sight_gc_heap_bytes(),
    };
    if (event.weight)
        sight_sessions_write(collector, NULL, &event, 0, 0);
}

// Raises where another garbage collector lacks these keys.
static VALUE look_up_keys(VALUE unused)
{
    keys.cause = ID2SYM(rb_intern("gc_by"));
    keys.major = ID2SYM(rb_intern("major_by"));
    keys.time = ID2SYM(rb_intern("time"));
    keys.pages = ID2SYM(rb_intern("heap_allocated_pages"));
    for (size_t i = 0; i < SIGHT_COUNT(causes); i++)
        keys.causes[i] = ID2SYM(rb_intern(causes[i]));
    earlier = current_cycle();
    step = (struct step){ .cycle = earlier, .count = 1 };
    timed_ns = rubys_total_ns();
    heap_pages = rb_gc_stat(keys.pages);
    VALUE constants = rb_const_get(rb_mGC, rb_intern("INTERNAL_CONSTANTS"));
    page_bytes = NUM2ULL(rb_hash_fetch(rb_convert_type(constants, T_HASH, "Hash", "to_hash"),
                                       ID2SYM(rb_intern("HEAP_PAGE_SIZE"))));
    return unused;
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)collector, (void)state, (void)options, (void)err;
    if (hooked)
        return true;
    hooked = true;
    in_hooked_step = false;
    total_is_off = false;
    missed.cycles = missed.bytes = 0;
    unhooked_ns = page_bytes = 0;
    int raised;
    VALUE error = rb_errinfo();
    rb_protect(look_up_keys, Qnil, &raised);
    rb_set_errinfo(error);
    if (raised || !sight_job_prepare(&job))
        page_bytes = 0;
    else if (SIGHT_HAS_THREAD_SCHEDULER)
        rb_add_event_hook(on_gc_event,
                          RUBY_INTERNAL_EVENT_GC_ENTER | RUBY_INTERNAL_EVENT_GC_START |
                              RUBY_INTERNAL_EVENT_GC_END_MARK | RUBY_INTERNAL_EVENT_GC_EXIT,
                          Qnil);
    return true;
}

static void unhook(void)
{
    if (SIGHT_HAS_THREAD_SCHEDULER)
        rb_remove_event_hook(on_gc_event);
    hooked = false;
}

const struct sight_feature sight_feature_gc = {
    .row = SIGHT_ROW_GC,
    .state_size = sizeof(struct merged_steps),
    .unhook = unhook,
    .configure = configure,
    .captures = SIGHT_CAPTURE_GC,
    .collect = collect,
    .settle = settle,
    .mark = mark,
    .before_sample = before_sample,
};
