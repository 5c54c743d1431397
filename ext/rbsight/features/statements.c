#include "features/statements.h"

#include "base/clock.h"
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

struct sight_held_request {
    uint64_t began_ns, held_since_ns, heard_ns;
    struct sight_table sums;
    SIGHT_ARRAY(struct run) runs;
};

#define NO_SUMS                                                              \
    {                                                                        \
        .key_size = sizeof(struct statement), .row_size = sizeof(struct sum) \
    }

static void write_sum(struct sight_statement_sums *statements, const struct sum *sum, unsigned needed,
                      unsigned avoided)
{
    const struct statement *statement = &sum->statement;
    struct sight_event event = {
        .kind = SIGHT_EVENT_SPAN,
        .thread = statement->serial,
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
    SIGHT_EACH_SESSION(session, statements->collector)
    {
        if (sight_session_wants(session, sum->thread, needed, avoided))
            sight_session_write(statements->collector, session, &event);
    }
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

static struct sum classified(const struct sight_held_request *request, sight_id id, uint8_t latency)
{
    struct sum sum = *(struct sum *)sight_table_row(&request->sums, id);
    sum.statement.repeats = sum.runs_in_request;
    sum.statement.latency = latency;
    sum.requests = sum.count == sum.runs_in_request;
    return sum;
}

// Passes on what the request holds. It goes on counting its repeats.
static void release(struct sight_statement_sums *statements, struct sight_held_request *request,
                    uint8_t latency)
{
    SIGHT_EACH (run, &request->runs) {
        struct sum one = classified(request, run->sum, latency);
        one.time_ns = run->time_ns;
        one.duration_ns = one.longest_ns = run->duration_ns;
        one.count = 1;
        one.requests = run->first;
        write_sum(statements, &one, SIGHT_FEATURE_TIMELINE, 0);
    }
    request->runs.count = request->held_since_ns = 0;
    for (sight_id id = 1; id <= request->sums.last; id++) {
        struct sum sum = classified(request, id, latency);
        if (sum.count)
            add_sum(&statements->seconds_sums, &sum);
        struct sum *held = sight_table_row(&request->sums, id);
        held->duration_ns = held->longest_ns = held->count = 0;
    }
    if (request->sums.last >= HELD_MAX)
        sight_table_clear(&request->sums);
}

static struct sight_held_request *find_request(struct sight_statement_sums *statements, uint64_t began_ns)
{
    for (size_t i = statements->requests.count; i--;) {
        if (statements->requests.items[i].began_ns == began_ns)
            return &statements->requests.items[i];
    }
    return NULL;
}

static struct sight_held_request *open_request(struct sight_statement_sums *statements, uint64_t began_ns)
{
    struct sight_held_request *request = find_request(statements, began_ns);
    if (request || statements->requests.count == REQUESTS_MAX)
        return request;
    bool added = SIGHT_PUSH(&statements->requests,
                            (struct sight_held_request){ .began_ns = began_ns, .sums = NO_SUMS });
    return added ? &statements->requests.items[statements->requests.count - 1] : NULL;
}

// The last request takes its place.
static void close_request(struct sight_statement_sums *statements, struct sight_held_request *request)
{
    sight_table_deinit(&request->sums);
    SIGHT_FREE(&request->runs);
    *request = statements->requests.items[--statements->requests.count];
}

// The rows are keyed by ids. Distinct statements stay distinct, so each keeps its number. False if one has
// not.
static bool update_sums(const struct sight_statement_sums *statements, struct sight_table *sums)
{
    struct sight_table updated = NO_SUMS;
    for (sight_id id = 1; id <= sums->last; id++) {
        struct sum sum = *(struct sum *)sight_table_row(sums, id);
        struct statement *key = &sum.statement;
        struct sight_event ids = {
            .name = key->name, .stack = key->stack, .labels = key->labels, .attributes = key->attributes
        };
        sight_names_update_event(statements->collector->names, &ids, statements->edition);
        *key = (struct statement){ key->serial,    ids.name,     ids.stack,   ids.labels,
                                   ids.attributes, key->repeats, key->latency };
        add_sum(&updated, &sum);
    }
    bool same_rows = updated.last == sums->last;
    sight_table_deinit(sums);
    *sums = updated;
    return same_rows;
}

static void update(struct sight_statement_sums *statements)
{
    if (statements->seconds_sums.row_size && statements->edition == statements->collector->names->edition)
        return;
    update_sums(statements, &statements->seconds_sums);
    SIGHT_EACH (request, &statements->requests) {
        if (!update_sums(statements, &request->sums))
            request->runs.count = 0;
    }
    statements->edition = statements->collector->names->edition;
}

void sight_statement_sums_add(struct sight_statement_sums *statements, const struct sight_ruby_thread *thread,
                              struct sight_event run, uint64_t request_ns)
{
    update(statements);
    struct sum one = { .statement = { thread->serial, run.name, run.stack, run.labels, run.attributes },
                       .thread = sight_object_of(thread),
                       .count = 1,
                       .time_ns = run.time_ns,
                       .duration_ns = run.duration_ns,
                       .longest_ns = SIGHT_MAX(run.duration_ns, 1),
                       .runs_in_request = 1 };
    struct sight_held_request *request = request_ns ? open_request(statements, request_ns) : NULL;
    sight_id id = request ? add_sum(&request->sums, &one) : 0;
    if (!id) {
        add_sum(&statements->seconds_sums, &one);
        write_sum(statements, &one, SIGHT_FEATURE_TIMELINE, 0);
        return;
    }
    request->heard_ns = run.time_ns + run.duration_ns;
    request->held_since_ns = request->held_since_ns ? request->held_since_ns : request->heard_ns;
    bool first = ((struct sum *)sight_table_row(&request->sums, id))->runs_in_request == 1;
    if (sight_shared.features & SIGHT_FEATURE_TIMELINE &&
        !SIGHT_PUSH(&request->runs, (struct run){ id, first, one.time_ns, one.longest_ns }))
        write_sum(statements, &one, SIGHT_FEATURE_TIMELINE, 0);
    if (request->sums.last >= HELD_MAX || request->runs.count >= HELD_MAX)
        release(statements, request, 0);
}

void sight_statement_sums_end_request(struct sight_statement_sums *statements, uint64_t request_ns,
                                      uint64_t duration_ns)
{
    update(statements);
    struct sight_held_request *request = find_request(statements, request_ns);
    if (request) {
        release(statements, request, sight_latency_class(duration_ns));
        close_request(statements, request);
    }
}

void sight_statement_sums_settle(struct sight_statement_sums *statements, uint64_t now_ns, bool boundary)
{
    update(statements);
    for (size_t i = statements->requests.count; i--;) {
        struct sight_held_request *request = &statements->requests.items[i];
        if (request->held_since_ns && (boundary || now_ns > request->held_since_ns + HOLD_NS))
            release(statements, request, 0);
        if (!request->held_since_ns && now_ns > request->heard_ns + SILENCE_NS)
            close_request(statements, request);
    }
    for (sight_id id = 1; id <= statements->seconds_sums.last; id++)
        write_sum(statements, sight_table_row(&statements->seconds_sums, id), 0, SIGHT_FEATURE_TIMELINE);
    sight_table_clear(&statements->seconds_sums);
}

void sight_statement_sums_deinit(struct sight_statement_sums *statements)
{
    while (statements->requests.count)
        close_request(statements, statements->requests.items);
    SIGHT_FREE(&statements->requests);
    sight_table_deinit(&statements->seconds_sums);
}
