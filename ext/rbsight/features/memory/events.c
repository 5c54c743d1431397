#include "features/memory/events.h"

#include "base/clock.h"
#include "capture/pins.h"
#include "collector/names.h"
#include "collector/sessions.h"
#include "features/memory/alloc.h"
#include "features/memory/heap.h"
#include "features/memory/sites.h"

enum {
    GROUPS_MAX = 20000,
    CLASSES_MAX = 20000,
    CENSUS_ROWS_PER_SECOND = 4000,
    NAMING_TRIES = 3,
};

// The samples of one origin.
struct group {
    struct sight_origin origin;
    uint64_t objects, bytes;
    uint64_t first_ns, last_ns;
    double ages_ns; // summed over the objects
    uint32_t clusters, last_cluster;
    bool estimated;
};

struct known_class {
    VALUE klass;
    sight_id name;
    uint32_t gc_count; // an anonymous class is not pinned, so its address is known only until the next GC
};

static const char *const type_names[RUBY_T_MASK + 1] = {
    [RUBY_T_NONE] = "(unknown)",  [RUBY_T_OBJECT] = "Object",   [RUBY_T_CLASS] = "Class",
    [RUBY_T_MODULE] = "Module",   [RUBY_T_FLOAT] = "Float",     [RUBY_T_STRING] = "String",
    [RUBY_T_REGEXP] = "Regexp",   [RUBY_T_ARRAY] = "Array",     [RUBY_T_HASH] = "Hash",
    [RUBY_T_STRUCT] = "Struct",   [RUBY_T_BIGNUM] = "Integer",  [RUBY_T_FILE] = "IO",
    [RUBY_T_MATCH] = "MatchData", [RUBY_T_COMPLEX] = "Complex", [RUBY_T_RATIONAL] = "Rational",
    [RUBY_T_SYMBOL] = "Symbol",
};

static struct sight_vm *vm;
static struct sight_table classes, allocations, census;
static uint32_t classes_generation, classes_gc_count;
static bool classes_during_gc;
static uint64_t next_census_ns;

// What the census in progress counts.
static struct {
    uint64_t since_ns, now_ns;
    bool untested_too;
} counted;

static void forget_classes(void)
{
    sight_table_clear(&classes);
    classes_generation = sight_shared.generation;
    classes_during_gc = rb_during_gc();
    classes_gc_count = (uint32_t)rb_gc_count();
}

void sight_memory_events_reset(struct sight_vm *new_vm)
{
    vm = new_vm;
    sight_table_deinit(&classes);
    sight_table_deinit(&allocations);
    sight_table_deinit(&census);
    classes = SIGHT_TABLE(struct known_class, sizeof(VALUE));
    allocations = census = SIGHT_TABLE(struct group, sizeof(struct sight_origin));
    next_census_ns = 0;
    forget_classes();
}

// The class is pinned by its record, but its name may move while it is read. And src/vm may remember another
// class, since dead or moved, by this address.
static sight_id read_class_name(VALUE klass)
{
    for (int tries = 0; tries < NAMING_TRIES; tries++) {
        sight_id name = sight_vm_name_class(vm, &sight_stacks_catalog, klass);
        if (!sight_objects_moved(classes_gc_count, classes_during_gc))
            return name;
        forget_classes();
        sight_vm_forget(vm);
    }
    return 0;
}

static sight_id name_class(const struct sight_capture *capture, const struct sight_alloc_body *body)
{
    const char *type = type_names[body->type] ? type_names[body->type] : "(internal)";
    if (!vm || !body->klass)
        return sight_intern_string(&sight_stacks_catalog, type);
    if (classes_generation != sight_shared.generation || classes.last > CLASSES_MAX) {
        forget_classes();
        sight_vm_forget(vm);
    }
    sight_id id = sight_table_find(&classes, &body->klass);
    struct known_class known =
        id ? *(struct known_class *)sight_table_row(&classes, id) : (struct known_class){ 0 };
    if (!id || (!known.name && (!capture->has_stack || known.gc_count != capture->gc_count))) {
        known = (struct known_class){ body->klass, read_class_name(body->klass), capture->gc_count };
        struct known_class *row =
            !known.name || sight_pin(body->klass) ? sight_table_upsert(&classes, &body->klass) : NULL;
        if (row)
            *row = known;
    }
    return known.name ? known.name : sight_intern_string(&sight_stacks_catalog, "(anonymous)");
}

void sight_memory_collect(const struct sight_capture *capture, struct sight_named_stack named)
{
    const struct sight_alloc_body *body = sight_capture_body(capture);
    sight_heap_name(body->number,
                    (struct sight_origin){ capture->thread->object, capture->serial, named.stack,
                                           named.labels, name_class(capture, body) });
}

static struct group *add_to_group(struct sight_table *groups, const struct sight_sampled_object *sample)
{
    struct group *group = sight_table_upsert(groups, &sample->origin);
    if (!group)
        return NULL;
    if (!group->objects)
        group->first_ns = sample->born_ns;
    group->last_ns = sample->born_ns;
    group->clusters += !group->objects || group->last_cluster != sample->cluster;
    group->last_cluster = sample->cluster;
    group->objects += sample->weight;
    group->bytes += sample->weight * sample->bytes;
    group->estimated |= sample->weight > 1;
    return group;
}

static void count_allocation(const struct sight_sampled_object *sample)
{
    add_to_group(&allocations, sample);
}

static bool wants_thread(const struct sight_session *session, VALUE thread)
{
    bool wanted = !session->threads;
    for (size_t i = 0; !wanted && i < session->thread_count; i++)
        wanted = session->threads[i] == thread;
    return wanted;
}

// `event` has its kind and times. Returns whether the session wanted it.
static bool write_group(const struct sight_session *session, const struct group *group,
                        struct sight_event event)
{
    if (!wants_thread(session, group->origin.thread))
        return false;
    event.thread = group->origin.serial;
    event.stack = group->origin.stack;
    event.labels = group->origin.labels;
    event.name = group->origin.class_name;
    event.count = (uint32_t)SIGHT_MIN(group->objects, (uint64_t)UINT32_MAX);
    event.weight = group->bytes;
    event.samples = session->options.alloc_every == 1 && !group->estimated ? 0 : group->clusters;
    sight_writer_event(session->writer, &event);
    return true;
}

void sight_memory_write_allocations(void)
{
    for (const struct sight_session *session = sight_sessions_first(); session; session = session->next) {
        if (!session->writer || !(session->options.features & (SIGHT_FEATURE_ALLOC | SIGHT_FEATURE_HEAP)))
            continue;
        for (sight_id id = 1; id <= allocations.last; id++) {
            const struct group *group = sight_table_row(&allocations, id);
            if (group->first_ns >= session->started_ns)
                write_group(session, group,
                            (struct sight_event){ .kind = SIGHT_EVENT_ALLOCATION,
                                                  .time_ns = group->first_ns,
                                                  .duration_ns = group->last_ns - group->first_ns });
        }
    }
    sight_table_clear(&allocations);
}

void sight_memory_gather(void)
{
    sight_heap_dequeue(count_allocation);
    if (allocations.last > GROUPS_MAX)
        sight_memory_write_allocations();
}

static void count_alive(const struct sight_sampled_object *sample)
{
    if (sample->born_ns < counted.since_ns ||
        !(sample->survivals || counted.untested_too || sight_alloc_sites[sample->site].keeps > 0))
        return;
    struct group *group = add_to_group(&census, sample);
    if (group)
        group->ages_ns += (double)sample->weight * (double)SIGHT_EXCESS(counted.now_ns, sample->born_ns);
}

// Returns the number of its rows.
static size_t write_census_for(const struct sight_session *session)
{
    counted.since_ns = session->started_ns;
    sight_table_clear(&census);
    sight_heap_each_alive(count_alive);
    struct sight_event event = { .kind = SIGHT_EVENT_HEAP, .time_ns = counted.now_ns };
    size_t rows = 0;
    for (sight_id id = 1; id <= census.last; id++) {
        const struct group *group = sight_table_row(&census, id);
        event.duration_ns = (uint64_t)(group->ages_ns / (double)group->objects);
        rows += write_group(session, group, event);
    }
    // Without it, the census before would pass for the last.
    event.duration_ns = 0;
    if (!rows)
        sight_writer_event(session->writer, &event);
    return rows;
}

void sight_memory_write_census(uint64_t now_ns, bool boundary)
{
    if (!boundary && now_ns < next_census_ns)
        return;
    counted.now_ns = now_ns;
    counted.untested_too = boundary;
    size_t rows = 0;
    for (const struct sight_session *session = sight_sessions_first(); session; session = session->next) {
        if (session->writer && session->options.features & SIGHT_FEATURE_HEAP)
            rows += write_census_for(session);
    }
    next_census_ns = now_ns + rows * SIGHT_SECOND / CENSUS_ROWS_PER_SECOND;
}

static void carry_origin(struct sight_origin *origin)
{
    struct sight_named_stack named = { .stack = origin->stack, .labels = origin->labels };
    sight_stacks_carry(&named);
    origin->stack = named.stack;
    origin->labels = named.labels;
    origin->class_name = sight_stacks_carry_string(origin->class_name);
}

void sight_memory_carry(void)
{
    sight_heap_carry(carry_origin);
    forget_classes();
}
