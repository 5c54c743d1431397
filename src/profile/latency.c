#include "profile/latency.h"

#include <string.h>

#include "base/array.h"

// More requests than this that overlap on one thread, as under a fiber scheduler, are not told apart.
enum {
    MOST_CANDIDATES = 64
};

struct request {
    uint64_t from_ns, to_ns;
    uint64_t reach_ns; // the latest end among this and its thread's earlier requests
    sight_id thread, labels;
    uint32_t fiber;
};

struct requests {
    SIGHT_ARRAY(struct request) list; // by thread, then start
    const struct sight_catalog *catalog;
};

static int compare_requests(const void *left, const void *right)
{
    const struct request *a = left;
    const struct request *b = right;
    if (a->thread != b->thread)
        return a->thread < b->thread ? -1 : 1;
    return (a->from_ns > b->from_ns) - (a->from_ns < b->from_ns);
}

static bool gather(struct requests *requests, const struct sight_event *events, size_t count)
{
    for (const struct sight_event *event = events; event && event < events + count; event++) {
        if (event->kind != SIGHT_EVENT_SPAN || event->step || event->count != 1 ||
            strcmp(sight_string(requests->catalog, event->name), SIGHT_SPAN_REQUEST) != 0)
            continue;
        uint64_t to_ns = event->time_ns + event->duration_ns;
        if (!SIGHT_PUSH(&requests->list, (struct request){ event->time_ns, to_ns, to_ns, event->thread,
                                                           event->labels, event->fiber }))
            return false;
    }
    struct request *items = requests->list.items;
    if (items)
        qsort(items, requests->list.count, sizeof *items, compare_requests);
    for (size_t i = 1; i < requests->list.count; i++) {
        if (items[i].thread == items[i - 1].thread)
            items[i].reach_ns = SIGHT_MAX(items[i].reach_ns, items[i - 1].reach_ns);
    }
    return true;
}

// How many requests sort before the thread's instant.
static size_t count_before(const struct requests *requests, sight_id thread, uint64_t time_ns)
{
    struct request key = { .from_ns = time_ns, .thread = thread };
    size_t low = 0;
    for (size_t high = requests->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_requests(&requests->list.items[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool may_hold(const struct requests *requests, const struct request *request,
                     const struct sight_event *event)
{
    sight_id labels = event->labels;
    while (labels > request->labels)
        labels = sight_label_at(requests->catalog, labels).parent;
    return labels == request->labels && (!event->fiber || !request->fiber || event->fiber == request->fiber);
}

// The class of the request that was running at `to_ns`, or else of the last one that ended after `from_ns`.
// 0 when requests of different classes were running.
static uint8_t class_at(const struct requests *requests, const struct sight_event *event, uint64_t from_ns,
                        uint64_t to_ns)
{
    uint8_t running = 0;
    uint8_t ended = 0;
    size_t next = count_before(requests, event->thread, to_ns);
    for (size_t tried = 0; next--; tried++) {
        const struct request *request = &requests->list.items[next];
        if (request->thread != event->thread || request->reach_ns < (running || ended ? to_ns : from_ns))
            break;
        if (tried == MOST_CANDIDATES)
            return 0;
        if (request->to_ns < from_ns || !may_hold(requests, request, event))
            continue;
        uint8_t class = sight_latency_class(request->to_ns - request->from_ns);
        if (request->to_ns < to_ns)
            ended = ended ? ended : class;
        else if (running && running != class)
            return 0;
        else
            running = class;
    }
    return running ? running : ended;
}

// A sample has the stack that was seen at its end. A wait that was polled runs on into the next request.
static uint8_t class_of_time(const struct requests *requests, const struct sight_event *event)
{
    uint64_t middle_ns = event->time_ns + event->duration_ns / 2;
    uint8_t class = event->samples ? 0 : class_at(requests, event, middle_ns, middle_ns);
    return class ? class : class_at(requests, event, event->time_ns, event->time_ns + event->duration_ns);
}

bool sight_latency_assign(const struct sight_catalog *catalog, struct sight_event *events, size_t count)
{
    struct requests requests = { .catalog = catalog };
    bool whole = gather(&requests, events, count);
    for (size_t i = 0; whole && requests.list.count && i < count; i++) {
        struct sight_event *event = &events[i];
        if (event->latency || event->step || !event->labels)
            continue;
        // A statement's time is that of its first run.
        if (event->kind == SIGHT_EVENT_TIME)
            event->latency = class_of_time(&requests, event);
        else if (event->kind == SIGHT_EVENT_SPAN && event->repeats)
            event->latency = class_at(&requests, event, event->time_ns, event->time_ns + 1);
    }
    SIGHT_FREE(&requests.list);
    return whole;
}
