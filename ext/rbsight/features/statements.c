#include "features/statements.h"

#include "base/clock.h"
#include "collector/names.h"
#include "collector/sessions.h"
#include "profile/latency.h"

enum {
    REQUESTS_MAX = 1024, // further ones' statements are counted, but as outside any request
    HELD_MAX = 4096,     // sums or runs, after which a request is written in parts
};

// A long job's statements must reach the file before it ends.
static const uint64_t HOLD_NS = 10 * SIGHT_SECOND;
// A request of which no more is heard has ended unseen, as when its fiber was dropped.
static const uint64_t SILENCE_NS = 60 * SIGHT_SECOND;

struct statement {
    uint32_t serial; // of the thread
    sight_id name, stack, labels, attributes;
    uint32_t repeats, latency; // 0 while it is held
};

struct sum {
    struct statement statement;
    uint32_t count; // not written yet
    VALUE thread;   // only to compare: it may have ended and been freed
    uint64_t time_ns, duration_ns, longest_ns;
    uint32_t requests;
    uint32_t runs_in_request;
};

// For sessions with a timeline.
struct run {
    sight_id sum;
    bool first;
    uint64_t time_ns, duration_ns;
};

struct request {
    uint64_t began_ns, held_since_ns, heard_ns;
    struct sight_table sums;
    SIGHT_ARRAY(struct run) runs;
};

#define NO_SUMS                                                              \
    {                                                                        \
        .key_size = sizeof(struct statement), .row_size = sizeof(struct sum) \
    }

static SIGHT_ARRAY(struct request) requests;
static struct sight_table seconds_sums = NO_SUMS;

static void write_sum(const struct sum *sum, unsigned needed, unsigned avoided)
{
    const struct statement *statement = &sum->statement;
    struct sight_event event = {
        .kind = SIGHT_EVENT_SPAN,
        .name = statement->name,
        .stack = statement->stack,
        .labels = statement->labels,
        .attributes = statement->attributes,
        .repeats = statement->repeats,
        .latency = (uint8_t)statement->latency,
        .time_ns = sum->time_ns,
        .duration_ns = sum->duration_ns,
        .longest_ns = sum->longest_ns,
        .count = sum->count,
        .requests = sum->requests,
    };
    // Its thread may have ended, and the slot be another's.
    static struct sight_ruby_thread stand_in;
    stand_in.serial = statement->serial;
    stand_in.object = sum->thread;
    sight_sessions_write(&stand_in, &event, needed, avoided);
}

// Gives the row that it was added to, or 0.
static sight_id add_sum(struct sight_table *sums, const struct sum *more)
{
    sight_id id = sight_table_intern(sums, &more->statement);
    if (!id)
        return 0;
    struct sum *sum = sight_table_row(sums, id);
    sum->thread = more->thread;
    sum->time_ns = sum->count ? SIGHT_MIN(sum->time_ns, more->time_ns) : more->time_ns;
    sum->count += more->count;
    sum->duration_ns += more->duration_ns;
    sum->longest_ns = SIGHT_MAX(sum->longest_ns, more->longest_ns);
    sum->requests += more->requests;
    sum->runs_in_request += more->runs_in_request;
    return id;
}

static struct sum classified(const struct request *request, sight_id id, uint8_t latency)
{
    struct sum sum = *(struct sum *)sight_table_row(&request->sums, id);
    sum.statement.repeats = sum.runs_in_request;
    sum.statement.latency = latency;
    sum.requests = sum.count == sum.runs_in_request;
    return sum;
}

// Passes on what the request holds. It goes on counting its repeats.
static void release(struct request *request, uint8_t latency)
{
    SIGHT_EACH (run, &request->runs) {
        struct sum one = classified(request, run->sum, latency);
        one.time_ns = run->time_ns;
        one.duration_ns = one.longest_ns = run->duration_ns;
        one.count = 1;
        one.requests = run->first;
        write_sum(&one, SIGHT_FEATURE_TIMELINE, 0);
    }
    request->runs.count = request->held_since_ns = 0;
    for (sight_id id = 1; id <= request->sums.last; id++) {
        struct sum sum = classified(request, id, latency);
        if (sum.count)
            add_sum(&seconds_sums, &sum);
        struct sum *held = sight_table_row(&request->sums, id);
        held->duration_ns = held->longest_ns = held->count = 0;
    }
    if (request->sums.last >= HELD_MAX)
        sight_table_clear(&request->sums);
}

static struct request *find_request(uint64_t began_ns)
{
    for (size_t i = requests.count; i--;) {
        if (requests.items[i].began_ns == began_ns)
            return &requests.items[i];
    }
    return NULL;
}

static struct request *open_request(uint64_t began_ns)
{
    struct request *request = find_request(began_ns);
    if (request || requests.count == REQUESTS_MAX)
        return request;
    bool added = SIGHT_PUSH(&requests, (struct request){ .began_ns = began_ns, .sums = NO_SUMS });
    return added ? &requests.items[requests.count - 1] : NULL;
}

// The last request takes its place.
static void close_request(struct request *request)
{
    sight_table_deinit(&request->sums);
    SIGHT_FREE(&request->runs);
    *request = requests.items[--requests.count];
}

void sight_statements_add(const struct sight_ruby_thread *thread, struct sight_event run, uint64_t request_ns)
{
    struct sum one = { .statement = { thread->serial, run.name, run.stack, run.labels, run.attributes },
                       .thread = thread->object,
                       .count = 1,
                       .time_ns = run.time_ns,
                       .duration_ns = run.duration_ns,
                       .longest_ns = SIGHT_MAX(run.duration_ns, 1),
                       .runs_in_request = 1 };
    struct request *request = request_ns ? open_request(request_ns) : NULL;
    sight_id id = request ? add_sum(&request->sums, &one) : 0;
    if (!id) {
        add_sum(&seconds_sums, &one);
        write_sum(&one, SIGHT_FEATURE_TIMELINE, 0);
        return;
    }
    request->heard_ns = run.time_ns + run.duration_ns;
    request->held_since_ns = request->held_since_ns ? request->held_since_ns : request->heard_ns;
    bool first = ((struct sum *)sight_table_row(&request->sums, id))->runs_in_request == 1;
    if (sight_shared.features & SIGHT_FEATURE_TIMELINE &&
        !SIGHT_PUSH(&request->runs, (struct run){ id, first, one.time_ns, one.longest_ns }))
        write_sum(&one, SIGHT_FEATURE_TIMELINE, 0);
    if (request->sums.last >= HELD_MAX || request->runs.count >= HELD_MAX)
        release(request, 0);
}

void sight_statements_end_request(uint64_t request_ns, uint64_t duration_ns)
{
    struct request *request = find_request(request_ns);
    if (request) {
        release(request, sight_latency_class(duration_ns));
        close_request(request);
    }
}

void sight_statements_settle(uint64_t now_ns, bool boundary)
{
    for (size_t i = requests.count; i--;) {
        struct request *request = &requests.items[i];
        if (request->held_since_ns && (boundary || now_ns > request->held_since_ns + HOLD_NS))
            release(request, 0);
        if (!request->held_since_ns && now_ns > request->heard_ns + SILENCE_NS)
            close_request(request);
    }
    for (sight_id id = 1; id <= seconds_sums.last; id++)
        write_sum(sight_table_row(&seconds_sums, id), 0, SIGHT_FEATURE_TIMELINE);
    sight_table_clear(&seconds_sums);
}

// Distinct statements stay distinct in the new catalog, so each row keeps its number. False if one has not.
static bool carry_sums(struct sight_table *sums)
{
    struct sight_table carried = NO_SUMS;
    for (sight_id id = 1; id <= sums->last; id++) {
        struct sum sum = *(struct sum *)sight_table_row(sums, id);
        struct sight_named_stack site = { .stack = sum.statement.stack, .labels = sum.statement.labels };
        struct sight_named_stack text = { .labels = sum.statement.attributes };
        sight_stacks_carry(&site);
        sight_stacks_carry(&text);
        sum.statement.stack = site.stack;
        sum.statement.labels = site.labels;
        sum.statement.attributes = text.labels;
        sum.statement.name = sight_stacks_carry_string(sum.statement.name);
        add_sum(&carried, &sum);
    }
    bool same_rows = carried.last == sums->last;
    sight_table_deinit(sums);
    *sums = carried;
    return same_rows;
}

void sight_statements_carry(void)
{
    carry_sums(&seconds_sums);
    SIGHT_EACH (request, &requests) {
        if (!carry_sums(&request->sums))
            request->runs.count = 0;
    }
}

void sight_statements_forget(void)
{
    while (requests.count)
        close_request(requests.items);
    sight_table_clear(&seconds_sums);
}
