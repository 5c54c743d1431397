#include "features/memory/heap.h"

#include "base/clock.h"
#include "capture/job.h"
#include "features/memory/cost.h"
#include "features/memory/ruby_versions.h"
#include "features/memory/sites.h"

enum {
    QUEUE_MAX = 1 << 14,
    FOLLOWED_MAX = 1 << 15,
    GCS_TO_GROW_OLD = 4,
};

struct sight_alloc_site sight_alloc_sites[1 << SIGHT_SITE_BITS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Sample numbers only grow. Those from `dequeued` up to `added` are in the queue.
static struct sight_sampled_object *queue;
static _Atomic uint64_t dequeued;
static uint64_t named, added;
static uint64_t measured;      // all before it have been
static uint64_t foreign_asked; // no foreign one before it is waiting to be

// The old ones come first. Only a major GC can free them.
static struct sight_sampled_object *followed;
static size_t followed_count, old_count;
static uint64_t followed_changes;
static double least_bytes; // that a followed sample must stand for, or else be thinned out
static uint64_t random_state;

static bool following;
static size_t marked_gc, purged_gc; // GC.count when marking was last seen, and last seen to end
static uint64_t purged_major_gcs;
static _Atomic uint64_t major_gc_ns;
static _Atomic bool lost_track;

static struct sight_sampled_object *queued(uint64_t number)
{
    return &queue[number % QUEUE_MAX];
}

static size_t own_bytes(struct sight_sampled_object *sample)
{
    return RB_BUILTIN_TYPE(sample->object) == RUBY_T_STRING
               ? sight_string_bytes(sample->object, &sample->source)
               : sight_object_bytes(sample->object, false);
}

static void set_bytes(struct sight_sampled_object *sample, size_t bytes)
{
    sample->bytes = bytes;
    sight_site_learn_bytes(&sight_alloc_sites[sample->site], bytes);
    if (!following)
        sample->object = 0;
}

// After a GC that was not seen, any address may be another object's.
static void forget_objects(void)
{
    for (uint64_t number = dequeued; number < added; number++) {
        queued(number)->object = 0;
        queued(number)->bytes += queued(number)->bytes ? 0 : 5 * sizeof(VALUE);
    }
    measured = foreign_asked = added;
    followed_count = old_count = 0;
    followed_changes++;
}

// Marking may be in progress for the latest GC, which has then freed nothing yet.
static void check_no_gc_unseen(bool marking)
{
    size_t seen = following ? purged_gc : marked_gc;
    if (rb_gc_count() <= seen + marking)
        return;
    lost_track |= following && (followed_count || dequeued < added);
    forget_objects();
    marked_gc = purged_gc = rb_gc_count() - marking;
}

// Whether followed objects are sure to exist. Between the steps of a major GC that cannot be told.
static bool is_purged(void)
{
    return purged_gc == rb_gc_count();
}

static void measure_queue(bool foreign_too)
{
    uint64_t first_left = added;
    for (uint64_t number = SIGHT_MAX(measured, dequeued); number < added; number++) {
        struct sight_sampled_object *sample = queued(number);
        if (sample->bytes)
            continue;
        if (foreign_too || !sight_object_is_foreign(sample->object))
            set_bytes(sample, own_bytes(sample));
        else
            first_left = SIGHT_MIN(first_left, number);
    }
    measured = first_left;
}

// The object is on this stack meanwhile, so it neither dies nor moves.
static size_t ask_extension(VALUE object)
{
    pthread_mutex_unlock(&lock);
    size_t bytes = sight_object_bytes(object, true);
    RB_GC_GUARD(object);
    pthread_mutex_lock(&lock);
    return bytes;
}

// An extension's object is measured at the first safepoint, since a GC is no time to call into one.
static void measure_foreign(void *unused)
{
    (void)unused;
    if (!queue || !sight_shared.running)
        return;
    pthread_mutex_lock(&lock);
    check_no_gc_unseen(true);
    for (uint64_t last = added; (foreign_asked = SIGHT_MAX(foreign_asked, measured)) < last;) {
        uint64_t number = foreign_asked++;
        if (queued(number)->bytes || !sight_object_is_foreign(queued(number)->object))
            continue;
        size_t bytes = ask_extension(queued(number)->object);
        if (number >= dequeued)
            set_bytes(queued(number), bytes);
    }
    pthread_mutex_unlock(&lock);
}

static struct sight_job foreign_job = { .run = measure_foreign };

bool sight_heap_has_room(void)
{
    return added - dequeued < QUEUE_MAX;
}

bool sight_heap_is_followed(void)
{
    return queue && following;
}

uint64_t sight_heap_add(const struct sight_sampled_object *sample)
{
    pthread_mutex_lock(&lock);
    check_no_gc_unseen(true);
    uint64_t number = added++;
    *queued(number) = *sample;
    pthread_mutex_unlock(&lock);
    if (sample->object && sight_object_is_foreign(sample->object))
        sight_job_trigger(&foreign_job);
    return number;
}

void sight_heap_measure_at_once(void)
{
    pthread_mutex_lock(&lock);
    measure_queue(true);
    pthread_mutex_unlock(&lock);
}

void sight_heap_measure_new(void)
{
    measure_foreign(NULL);
    sight_heap_measure_at_once();
}

void sight_heap_measure_all(bool at_safepoint)
{
    if (at_safepoint)
        measure_foreign(NULL);
    pthread_mutex_lock(&lock);
    measure_queue(true);
    for (size_t i = 0; is_purged() && i < followed_count; i++) {
        VALUE object = followed[i].object;
        if (!sight_object_is_foreign(object)) {
            followed[i].bytes = own_bytes(&followed[i]);
        } else if (at_safepoint) {
            uint64_t changes = followed_changes;
            size_t bytes = ask_extension(object);
            if (changes == followed_changes)
                followed[i].bytes = bytes;
        }
    }
    pthread_mutex_unlock(&lock);
}

uint64_t sight_heap_major_gc_ns(void)
{
    return major_gc_ns;
}

void sight_heap_mark(void)
{
    pthread_mutex_lock(&lock);
    check_no_gc_unseen(true);
    marked_gc = rb_gc_count();
    measure_queue(false);
    // What is left was made since the last safepoint, and is held until the next.
    for (uint64_t number = measured; number < added; number++) {
        if (!queued(number)->bytes)
            rb_gc_mark(queued(number)->object);
    }
    pthread_mutex_unlock(&lock);
}

static bool survives(struct sight_sampled_object *sample)
{
    bool marked = sight_object_marked(sample->object);
    if (!sample->survivals)
        sight_site_learn_fate(&sight_alloc_sites[sample->site], marked);
    // A buffer passes to its root as the String that had it dies.
    if (marked && sample->source.owner && !sight_object_marked(sample->source.owner)) {
        sample->source.owner = 0;
        sample->bytes = own_bytes(sample);
    }
    sample->survivals += sample->survivals < GCS_TO_GROW_OLD;
    return marked;
}

static void purge_followed(void)
{
    uint64_t major_gcs = sight_ruby_major_gcs();
    if (major_gcs != purged_major_gcs) {
        old_count = 0;
        major_gc_ns = sight_now_ns();
    }
    purged_major_gcs = major_gcs;
    for (size_t i = old_count; i < followed_count;) {
        struct sight_sampled_object *sample = &followed[i];
        if (!survives(sample)) {
            *sample = followed[--followed_count];
            continue;
        }
        if (sample->survivals == GCS_TO_GROW_OLD && RB_OBJ_PROMOTED(sample->object) &&
            (!sample->source.owner || RB_OBJ_PROMOTED(sample->source.owner))) {
            struct sight_sampled_object old = *sample;
            *sample = followed[old_count];
            followed[old_count++] = old;
        }
        i++;
    }
    followed_changes++;
    if (followed_count < FOLLOWED_MAX / 4)
        least_bytes /= 2;
}

static void drop_the_dead(void)
{
    pthread_mutex_lock(&lock);
    check_no_gc_unseen(true);
    // Some may be younger than the last call of our mark function.
    measure_queue(false);
    for (uint64_t number = dequeued; number < added; number++) {
        struct sight_sampled_object *sample = queued(number);
        if (sample->object && !survives(sample)) {
            sample->bytes += sample->bytes ? 0 : own_bytes(sample);
            sample->object = 0;
        }
    }
    purge_followed();
    marked_gc = purged_gc = rb_gc_count();
    pthread_mutex_unlock(&lock);
}

static void on_end_of_marking(VALUE unused, rb_trace_arg_t *event)
{
    (void)unused, (void)event;
    if (following && sight_shared.running)
        sight_cost_of_running(drop_the_dead);
}

static struct sight_hook hook = { .event = RUBY_INTERNAL_EVENT_GC_END_MARK, .run = on_end_of_marking };

static void follow_move(struct sight_sampled_object *sample)
{
    sample->object = rb_gc_location(sample->object);
    sample->source.owner = sample->object ? rb_gc_location(sample->source.owner) : 0;
}

void sight_heap_compact(void)
{
    pthread_mutex_lock(&lock);
    check_no_gc_unseen(false);
    for (uint64_t number = dequeued; number < added; number++)
        follow_move(queued(number));
    for (size_t i = 0; i < followed_count; i++)
        follow_move(&followed[i]);
    pthread_mutex_unlock(&lock);
}

bool sight_heap_start(bool follow)
{
    if (queue && follow == following)
        return true;
    if (!sight_job_prepare(&foreign_job))
        return false;
    sight_hook_set(&hook, follow);
    pthread_mutex_lock(&lock);
    if (queue)
        measure_queue(true);
    else if ((queue = calloc(QUEUE_MAX + FOLLOWED_MAX, sizeof *queue)))
        followed = queue + QUEUE_MAX;
    forget_objects();
    following = follow;
    // If a GC is in mid-marking, the end of it finds this count reached, which does no harm.
    marked_gc = purged_gc = rb_gc_count();
    random_state = sight_now_ns();
    major_gc_ns = 0;
    purged_major_gcs = sight_ruby_major_gcs();
    least_bytes = 0;
    lost_track = false;
    pthread_mutex_unlock(&lock);
    return queue;
}

void sight_heap_stop(void)
{
    sight_hook_set(&hook, false);
    // In a forked child, the parent's collector may have had it.
    pthread_mutex_init(&lock, NULL);
    dequeued = named = added;
    forget_objects();
    free(queue);
    queue = followed = NULL;
    following = false;
}

void sight_heap_name(uint64_t number, struct sight_origin origin)
{
    pthread_mutex_lock(&lock);
    if (number >= dequeued) {
        queued(number)->origin = origin;
        named = number + 1;
    }
    pthread_mutex_unlock(&lock);
}

// Keeps a sample that stands for few bytes only by chance, and then has it stand for the dropped ones too.
static bool stays(struct sight_sampled_object *sample)
{
    while ((double)sample->weight * (double)sample->bytes < least_bytes) {
        if (sight_random_below(&random_state, 2))
            return false;
        sample->weight *= 2;
    }
    return true;
}

static void thin_out(void)
{
    while (followed_count > FOLLOWED_MAX * 3 / 4) {
        least_bytes = SIGHT_MAX(least_bytes * 1.5, 64.0);
        size_t kept = 0;
        size_t old_kept = 0;
        for (size_t i = 0; i < followed_count; i++) {
            if (!stays(&followed[i]))
                continue;
            old_kept += i < old_count;
            followed[kept++] = followed[i];
        }
        followed_count = kept;
        old_count = old_kept;
    }
    followed_changes++;
}

void sight_heap_dequeue(sight_heap_visitor *visit, void *context)
{
    pthread_mutex_lock(&lock);
    for (uint64_t end = SIGHT_MIN(named, measured); dequeued < end; dequeued++) {
        struct sight_sampled_object *sample = queued(dequeued);
        if (!sample->origin.serial)
            continue;
        visit(context, sample);
        if (followed_count == FOLLOWED_MAX)
            thin_out();
        if (sample->object && stays(sample))
            followed[followed_count++] = *sample;
    }
    pthread_mutex_unlock(&lock);
}

void sight_heap_each_alive(sight_heap_visitor *visit, void *context)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < followed_count; i++)
        visit(context, &followed[i]);
    pthread_mutex_unlock(&lock);
}

bool sight_heap_lost_track(void)
{
    return lost_track;
}
