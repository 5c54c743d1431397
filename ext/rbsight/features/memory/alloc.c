#include "features/memory/alloc.h"

#include "base/clock.h"
#include "capture/threads.h"
#include "features/memory/cost.h"
#include "features/memory/heap.h"
#include "features/memory/sites.h"
#include "features/memory/windows.h"

static void (*make_room)(void);
static bool adapts;
static uint64_t random_state;
static uint32_t cluster; // samples of one window say less than as many that are independent

// A buffer is allocated after its object, so it is seen one allocation later.
static VALUE previous;
static struct sight_alloc_site *previous_site;

enum {
    SITE_GROUPS = 32,
    STRIDE_PER_SIGHTING = 8,  // of a site that is still rare
    SAMPLES_PER_SURVIVOR = 4, // for each that another site would get
};
// What a window has seen.
static struct tally {
    uint64_t objects, bytes; // the bytes are those expected of their sites
    uint32_t by_site[SITE_GROUPS];
} tally, last_tally;
static uint64_t mean_bytes;

static bool is_recording(void)
{
    return sight_shared.running && sight_shared.features & (SIGHT_FEATURE_ALLOC | SIGHT_FEATURE_HEAP);
}

static void learn_from_previous(void)
{
    enum ruby_value_type type = previous ? RB_BUILTIN_TYPE(previous) : RUBY_T_NONE;
    if ((type == RUBY_T_STRING && RB_FL_TEST_RAW(previous, RSTRING_NOEMBED)) ||
        (type == RUBY_T_ARRAY && !RB_FL_TEST_RAW(previous, RARRAY_EMBED_FLAG))) {
        size_t bytes = sight_object_bytes(previous, false);
        if (bytes > previous_site->bytes)
            sight_site_learn_bytes(previous_site, bytes);
    }
    previous = 0;
}

// The instruction that is running, or that called the C method that is.
static uintptr_t current_pc(const struct sight_ruby_thread *thread)
{
    const struct sight_layout *layout = &sight_shared.layout;
    struct sight_control_frames frames = sight_control_frames_of(sight_ec_of(thread));
    uintptr_t pc = 0;
    for (int seen = 0; !pc && seen < 4 && frames.top < frames.end;
         seen++, frames.top += (uintptr_t)layout->frame.size)
        pc = sight_control_frame_code(&frames, frames.top).pc;
    return pc;
}

// The others have a singleton class, or keep something else in its place.
static VALUE class_of(VALUE object)
{
    enum ruby_value_type type = RB_BUILTIN_TYPE(object);
    bool has_class = type != RUBY_T_IMEMO && type != RUBY_T_NODE && type != RUBY_T_CLASS &&
                     type != RUBY_T_MODULE && type != RUBY_T_ICLASS;
    return has_class ? RBASIC_CLASS(object) : 0;
}

// Sites of large objects, and those that are rare, are sampled more densely. The stride is settled before the
// draw, so a bad guess costs precision and adds no bias.
static uint64_t stride_for(struct sight_alloc_site *site)
{
    uint64_t stride = sight_windows.current.stride;
    uint64_t byte_stride = 2 * stride * mean_bytes;
    tally.bytes += site->bytes;
    tally.objects++;
    tally.by_site[(site - sight_alloc_sites) % SITE_GROUPS]++;
    if ((uint64_t)site->seen * STRIDE_PER_SIGHTING < stride && site->seen < UINT16_MAX)
        stride = (uint64_t)site->seen++ * STRIDE_PER_SIGHTING + 1;
    if (sight_windows.current.is_sparse && site->keeps > 0)
        stride = stride / SAMPLES_PER_SURVIVOR + 1;
    if (site->bytes * stride > byte_stride)
        stride = byte_stride / site->bytes + 1;
    return stride;
}

// The share of this window's objects that came from other sites than in the last, less what its two ends
// explain.
static double change_of_sites(void)
{
    double objects = (double)tally.objects + 1;
    double change = 0;
    for (size_t i = 0; i < SITE_GROUPS; i++) {
        double more = tally.by_site[i] / objects - last_tally.by_site[i] / ((double)last_tally.objects + 1);
        change += SIGHT_MAX(more - 2 / objects, 0.0);
    }
    return change;
}

static void end_window(void)
{
    enum {
        SMALLEST_OBJECT = 40
    };
    uint64_t bytes = SIGHT_MAX(tally.bytes / (tally.objects + 1), (uint64_t)SMALLEST_OBJECT);
    mean_bytes = (7 * mean_bytes + bytes + 7) / 8;
    sight_windows_advance(change_of_sites());
    last_tally = tally;
    tally = (struct tally){ 0 };
    cluster++;
}

static void record(struct sight_ruby_thread *thread, struct sight_sampled_object sample)
{
    if (!sight_heap_has_room() || sight_ring_used(&sight_shared.ring) >= sight_shared.ring.capacity / 2)
        make_room();
    if (!sight_heap_has_room()) {
        sight_shared.lost_to_full_ring++;
        return;
    }
    // Before 3.3, Ruby moves the pc on for this hook, past where JIT code has saved it.
    struct sight_capture_request request = { .kind = SIGHT_CAPTURE_ALLOC,
                                             .pc_saved = SIGHT_HAS_THREAD_SCHEDULER && sample.object,
                                             .time_ns = sight_now_ns(),
                                             .body_size = sizeof(struct sight_alloc_body) };
    struct sight_capture *capture = sight_capture_begin(thread, &request);
    if (!capture)
        return;
    sample.born_ns = request.time_ns;
    if (sample.object && RB_BUILTIN_TYPE(sample.object) == RUBY_T_STRING)
        sample.source = sight_string_source_of(thread);
    sample.cluster = sight_windows.current.weight > 1 ? cluster : ++cluster;
    *(struct sight_alloc_body *)sight_capture_body(capture) = (struct sight_alloc_body){
        .number = sight_heap_add(&sample),
        .klass = sample.object ? class_of(sample.object) : 0,
        .type = (uint8_t)(sample.object ? RB_BUILTIN_TYPE(sample.object) : RUBY_T_NONE),
    };
    sight_capture_commit(capture);
}

static void consider(VALUE object)
{
    uint64_t stride = sight_windows.current.stride;
    uint64_t thinning = sight_windows.current.thinning;
    if (!is_recording() || sight_random_below(&random_state, adapts ? thinning : stride))
        return;
    struct sight_ruby_thread *thread = sight_thread_current();
    if (!thread)
        return;
    uint64_t key = (current_pc(thread) ^ class_of(object) << 7) * UINT64_C(0x9e3779b97f4a7c15);
    uint16_t site = (uint16_t)(key >> (64 - SIGHT_SITE_BITS));
    if (adapts) {
        learn_from_previous();
        previous = object;
        previous_site = &sight_alloc_sites[site];
        stride = stride_for(previous_site);
        if (sight_random_below(&random_state, stride))
            return;
    }
    record(thread, (struct sight_sampled_object){ .object = object,
                                                  .weight = stride * thinning * sight_windows.current.weight,
                                                  .site = site });
}

static void count(rb_trace_arg_t *event)
{
    if (sight_windows.allocations++ < sight_windows.current.start)
        return;
    consider(rb_tracearg_object(event));
    if (sight_windows.allocations >= sight_windows.current.end)
        end_window();
}

static void on_allocation(VALUE unused, rb_trace_arg_t *event)
{
    enum {
        CALLS_PER_TIMING = 127
    };
    static unsigned untimed;
    (void)unused;
    if (++untimed < CALLS_PER_TIMING) {
        count(event);
        return;
    }
    untimed = 0;
    // No clock sees Ruby's way to the hook and back. The reading of the clock, which takes about as long, is
    // left in to stand for it.
    uint64_t began_ns = sight_now_ns();
    count(event);
    sight_cost_of_step(began_ns, CALLS_PER_TIMING);
    sight_windows_check_age(began_ns);
}

static struct sight_hook hook = { .event = RUBY_INTERNAL_EVENT_NEWOBJ, .run = on_allocation };

static void record_unseen(uint64_t allocations)
{
    struct sight_ruby_thread *thread = is_recording() ? sight_thread_current() : NULL;
    if (thread)
        record(thread, (struct sight_sampled_object){ .weight = allocations, .bytes = 5 * sizeof(VALUE) });
}

bool sight_alloc_start(uint64_t every, void (*room_maker)(void))
{
    make_room = room_maker;
    if (!random_state) {
        random_state = sight_now_ns();
        mean_bytes = 64;
        memset(sight_alloc_sites, 0, sizeof sight_alloc_sites);
    }
    previous = 0;
    adapts = !every;
    return sight_windows_start(&hook, every, record_unseen);
}

void sight_alloc_stop(void)
{
    sight_windows_stop();
    previous = 0;
    random_state = 0;
}

void sight_alloc_note_gc(void)
{
    // This GC may free it.
    learn_from_previous();
}
