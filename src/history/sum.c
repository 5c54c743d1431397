#include "history/sum.h"

#include <math.h>
#include <string.h>

#include "base/sort.h"
#include "profile/step.h"

enum {
    // The parts of an order, from its lowest bits. Neighbours are summed, so a method's own events lie
    // together.
    DETAILS_BITS = 20,
    LATENCY_BITS = 8,
    METHOD_BITS = 13,
    STRATUM_SHIFT = DETAILS_BITS + LATENCY_BITS + METHOD_BITS,
    GONE = UINT8_MAX, // the kind of an event that was added to another
    BISECTIONS = 14,
    LOOKAHEAD = 12,
};

struct entry {
    uint64_t order;
    uint32_t place;
    float size; // negative for bytes
};

struct entries {
    struct entry *items;
    size_t count;
};

// What events of one stratum may still differ in, and reports can tell.
struct details {
    sight_id thread, stack, labels, name, attributes, cause_thread, cause_stack;
    uint32_t lock, repeats, latency;
};

bool sight_kind_adds_up(enum sight_event_kind kind)
{
    return kind == SIGHT_EVENT_TIME || kind == SIGHT_EVENT_SPAN || kind == SIGHT_EVENT_FIBER_WAIT ||
           kind == SIGHT_EVENT_RAISE || kind == SIGHT_EVENT_CONSTANT || sight_kind_is_of_bytes(kind);
}

static struct details details_of(const struct sight_event *event)
{
    return (struct details){ event->thread,     event->stack,        event->labels,      event->name,
                             event->attributes, event->cause_thread, event->cause_stack, event->lock,
                             event->repeats,    event->latency };
}

static bool are_alike(const struct sight_event *a, const struct sight_event *b)
{
    struct details left = details_of(a);
    struct details right = details_of(b);
    return memcmp(&left, &right, sizeof left) == 0;
}

static uint64_t order_of(const void *entry)
{
    return ((const struct entry *)entry)->order;
}

static bool share_stratum(const struct entry *a, const struct entry *b)
{
    return a->order >> STRATUM_SHIFT == b->order >> STRATUM_SHIFT;
}

static bool list_entries(struct sight_strata *strata, struct sight_event *events, size_t count,
                         struct sight_grain grain, struct entries *entries)
{
    sight_table_clear(&strata->table);
    for (size_t place = 0; place < count; place++) {
        struct sight_event *event = &events[place];
        if (place + LOOKAHEAD < count)
            __builtin_prefetch(&strata->code.stacks[event[LOOKAHEAD].stack]);
        if (!sight_kind_adds_up(event->kind))
            continue;
        uint64_t order = sight_stratum_of(strata, event, grain);
        if (order >> (64 - STRATUM_SHIFT))
            return false;
        struct details details = details_of(event);
        order = order << METHOD_BITS | strata->code.stacks[event->stack].site_method % (1U << METHOD_BITS);
        order = order << LATENCY_BITS | event->latency;
        order = order << DETAILS_BITS | sight_hash(&details, sizeof details) % (1U << DETAILS_BITS);
        event->step = SIGHT_MAX(event->step, grain.step);
        event->time_ns = sight_step_start_ns(event->step, event->time_ns);
        float size = (float)sight_event_size(event) + 1;
        entries->items[entries->count++] =
            (struct entry){ order, (uint32_t)place, sight_kind_is_of_bytes(event->kind) ? -size : size };
    }
    return !strata->table.failed && SIGHT_SORT(entries, order_of);
}

static bool fit_in_one(const struct sight_event *a, const struct sight_event *b)
{
    return a->count <= UINT32_MAX - b->count && a->samples <= UINT32_MAX - b->samples &&
           a->requests <= UINT32_MAX - b->requests;
}

static void add(struct sight_event *sum, struct sight_event *more)
{
    sum->duration_ns += more->duration_ns;
    sum->weight += more->weight;
    sum->longest_ns = SIGHT_MAX(sum->longest_ns, more->longest_ns);
    sum->count += more->count;
    sum->samples += more->samples;
    sum->requests += more->requests;
    sum->drawn |= more->drawn;
    more->kind = GONE;
}

static void sum_alike(struct sight_event *events, struct entries *entries)
{
    size_t kept = 0;
    for (size_t i = 0; i < entries->count; i++) {
        struct entry entry = entries->items[i];
        struct entry *last = kept ? &entries->items[kept - 1] : NULL;
        if (i + LOOKAHEAD < entries->count)
            __builtin_prefetch(&events[entries->items[i + LOOKAHEAD].place].stack);
        if (last && last->order == entry.order && are_alike(&events[last->place], &events[entry.place]) &&
            fit_in_one(&events[last->place], &events[entry.place])) {
            add(&events[last->place], &events[entry.place]);
            last->size += entry.size;
        } else {
            entries->items[kept++] = entry;
        }
    }
    entries->count = kept;
}

// As a share of what makes an event heavy.
static double heft(const struct entry *entry, struct sight_lightness lightness)
{
    return entry->size < 0 ? -entry->size / lightness.bytes : entry->size / lightness.time;
}

static size_t count_sums(const struct entries *entries, struct sight_lightness lightness)
{
    size_t sums = 0;
    double gathered = 0;
    for (const struct entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        double share = heft(entry, lightness);
        if (entry != entries->items && !share_stratum(entry, entry - 1))
            gathered = 0;
        sums += share >= 1 || gathered == 0;
        if (share < 1)
            gathered = gathered + share < 1 ? gathered + share : 0;
    }
    return sums;
}

// Allocations get a quarter of the sums, or so.
static struct sight_lightness find_lightness(const struct entries *entries, size_t most_sums)
{
    struct sight_lightness whole = { 1, 1 };
    SIGHT_EACH (entry, entries)
        *(entry->size < 0 ? &whole.bytes : &whole.time) += fabsf(entry->size) * (entry->size < 0 ? 3 : 1);
    double low = -40; // as powers of 2 of the whole
    double high = 0;
    for (size_t i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        struct sight_lightness tried = { whole.time * exp2(middle), whole.bytes * exp2(middle) };
        *(count_sums(entries, tried) > most_sums ? &low : &high) = middle;
    }
    return (struct sight_lightness){ whole.time * exp2(high), whole.bytes * exp2(high) };
}

// From 0 up to 1. The same input always gives the same report.
static double draw(const struct entry *entry, const struct sight_event *event)
{
    uint64_t seed[] = { entry->order, event->time_ns, event->duration_ns, entry->place };
    return (double)(sight_hash(seed, sizeof seed) >> 11) * 0x1p-53;
}

static void sum_light(struct sight_event *events, const struct entries *entries,
                      struct sight_lightness lightness)
{
    struct sight_event *sum = NULL;
    double gathered = 0;
    for (const struct entry *entry = entries->items; entry < entries->items + entries->count; entry++) {
        struct sight_event *event = &events[entry->place];
        double share = heft(entry, lightness);
        if (entry + LOOKAHEAD < entries->items + entries->count)
            __builtin_prefetch(&events[entry[LOOKAHEAD].place].count);
        if (entry != entries->items && !share_stratum(entry, entry - 1))
            sum = NULL;
        if (share >= 1)
            continue;
        if (!sum || gathered >= 1 || !fit_in_one(sum, event)) {
            sum = event;
            gathered = share;
            continue;
        }
        gathered += share;
        sum->drawn |= sum->stack != event->stack || sum->labels != event->labels ||
                      sum->cause_stack != event->cause_stack || sum->latency != event->latency;
        bool replaces = draw(entry, event) * gathered < share;
        add(replaces ? event : sum, replaces ? sum : event);
        sum = replaces ? event : sum;
    }
}

bool sight_events_sum(struct sight_strata *strata, size_t first, size_t *end, struct sight_grain grain,
                      size_t most_events, struct sight_lightness *lightness)
{
    struct sight_event *events = strata->profile->events.items + first;
    size_t count = *end - first;
    struct entries entries = { .items =
                                   count < UINT32_MAX ? malloc((count + 1) * sizeof *entries.items) : NULL };
    if (!entries.items || !list_entries(strata, events, count, grain, &entries)) {
        free(entries.items);
        return false;
    }
    sum_alike(events, &entries);
    if (entries.count > most_events)
        *lightness = find_lightness(&entries, most_events);
    if (lightness->time > 0)
        sum_light(events, &entries, *lightness);
    free(entries.items);
    size_t kept = 0;
    for (size_t place = 0; place < count; place++) {
        if (events[place].kind != GONE)
            events[kept++] = events[place];
    }
    *end = first + kept;
    return true;
}
