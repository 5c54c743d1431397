#include "attach/recorder.h"

#include <unistd.h>

#include "base/clock.h"

enum {
    STEP_MAX_MS = 50,
    CHECK_INTERVAL_MS = 100, // for exits and execs
    SEARCH_INTERVAL_MS = 10, // the same while children are followed, or a process is no Ruby yet
    BIRTH_ERROR_MS = 10,     // the kernel gives it in whole ticks
    DAEMON_FORKS = 2,
    RETRY_MIN_MS = 2,
    RETRY_MAX_MS = 2000,
    REFUSAL_PATIENCE_MS = 500, // a VM that is still booting can fail its checks
};

// By which a daemon is known once its parent is gone.
struct ancestry {
    uint64_t lineage, since_ns;
};

struct member {
    struct sight_program program;
    struct sight_stream *stream; // NULL while it is no Ruby
    pid_t parent;                // 0 once it is known not to share its memory
    uint64_t since_ns;           // when its program was first seen
    uint64_t retry_ns;           // UINT64_MAX once it is known to be unreadable
    struct ancestry ancestry;    // its parent's, until it is attached
    bool ended;
    struct sight_error refusal;
};

struct sight_recorder {
    struct sight_recorder_options options;
    void *engine;
    SIGHT_ARRAY(struct member) members;
    struct sight_births births;
    struct sight_buffer chunks; // the last ones of programs that have ended
    uint64_t check_ns, own_cpu_ns;
    size_t ever_attached;
    uint64_t past_samples;
    bool out_of_memory;
};

struct sight_recorder *sight_recorder_create(const struct sight_recorder_options *options,
                                             struct sight_error *err)
{
    struct sight_recorder *recorder = calloc(1, sizeof *recorder);
    if (!recorder) {
        sight_fail_memory(err);
        return NULL;
    }
    recorder->options = *options;
    recorder->engine = options->engine->start(&options->sampling, err);
    recorder->own_cpu_ns = sight_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (recorder->engine)
        return recorder;
    free(recorder);
    return NULL;
}

struct sight_recorder_counts sight_recorder_counts(const struct sight_recorder *recorder)
{
    struct sight_recorder_counts counts = { .followed = recorder->members.count,
                                            .ever_attached = recorder->ever_attached,
                                            .samples = recorder->past_samples };
    SIGHT_EACH (member, &recorder->members) {
        counts.attached += member->stream != NULL;
        counts.samples += member->stream ? member->stream->samples : 0;
    }
    return counts;
}

static void notify(const struct sight_recorder *recorder, pid_t pid, const struct sight_error *what)
{
    if (recorder->options.notify)
        recorder->options.notify(recorder->options.context, pid, what);
}

// Our own CPU time is shared evenly among the processes that are recorded.
static void share_overhead(struct sight_recorder *recorder)
{
    uint64_t cpu_ns = sight_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    size_t attached = sight_recorder_counts(recorder).attached;
    SIGHT_EACH (member, &recorder->members) {
        if (member->stream && attached)
            member->stream->usage.overhead_cpu_ns += (cpu_ns - recorder->own_cpu_ns) / attached;
    }
    recorder->own_cpu_ns = cpu_ns;
}

static bool attach(struct sight_recorder *recorder, struct member *member, struct sight_target *target,
                   struct sight_error *err)
{
    const struct sight_recorder_options *options = &recorder->options;
    struct sight_stream *stream =
        sight_stream_create(target, options->engine->name, options->sampling.rate_hz,
                            options->sampling.stacks.native ? "native" : NULL);
    if (!stream)
        return sight_fail_memory(err);
    if (!options->engine->add(recorder->engine, stream, err)) {
        sight_stream_destroy(stream);
        return false;
    }
    member->stream = stream;
    uint64_t lineage = sight_process_lineage(member->program.pid);
    if (lineage && lineage != member->ancestry.lineage)
        member->ancestry = (struct ancestry){ lineage, member->since_ns };
    member->refusal.code = SIGHT_OK;
    recorder->ever_attached++;
    return true;
}

static void detach(struct sight_recorder *recorder, struct member *member)
{
    struct sight_stream *stream = member->stream;
    if (!stream)
        return;
    share_overhead(recorder);
    recorder->options.engine->remove(recorder->engine, stream);
    if (stream->writer) {
        sight_writer_end(stream->writer);
        recorder->out_of_memory |= !sight_stream_flush(stream, sight_now_ns(), &recorder->chunks);
    }
    recorder->past_samples += stream->samples;
    sight_stream_destroy(stream);
    member->stream = NULL;
}

static struct member *find_member(const struct sight_recorder *recorder, pid_t pid)
{
    SIGHT_EACH (member, &recorder->members) {
        if (member->program.pid == pid)
            return member;
    }
    return NULL;
}

static struct member *add_member(struct sight_recorder *recorder, pid_t pid, pid_t parent)
{
    struct member *member = find_member(recorder, pid);
    if (member)
        return member;
    if (!SIGHT_PUSH(&recorder->members, (struct member){ .parent = parent, .since_ns = sight_now_ns() }))
        return NULL;
    member = &recorder->members.items[recorder->members.count - 1];
    sight_program_init(&member->program, pid);
    recorder->check_ns = 0;
    return member;
}

bool sight_recorder_follow(struct sight_recorder *recorder, pid_t pid, struct sight_error *err)
{
    // A command that has just been started has no children from before it.
    if (recorder->options.through_wrappers && !recorder->members.count)
        recorder->births.from = recorder->births.to = pid;
    return add_member(recorder, pid, 0) || sight_fail_memory(err);
}

bool sight_recorder_adopt(struct sight_recorder *recorder, struct sight_target *target,
                          struct sight_error *err)
{
    struct member *member = add_member(recorder, target->pid, 0);
    if (member && !member->stream)
        return attach(recorder, member, target, err);
    sight_target_destroy(target);
    return member || sight_fail_memory(err);
}

static void try_attach(struct sight_recorder *recorder, struct member *member, uint64_t now_ns)
{
    pid_t pid = member->program.pid;
    struct sight_error err = { .code = SIGHT_NOT_FOUND };
    // Between vfork and exec, a child would pass for its parent. So would the keeper of a helper process.
    struct sight_process_facts facts = { .parent = member->parent };
    if (!facts.parent)
        sight_process_facts(pid, &facts);
    if (!facts.parent || !sight_process_shares_memory(pid, facts.parent)) {
        if (member->parent) {
            // Until now, its program may have been the parent's.
            sight_program_deinit(&member->program);
            sight_program_init(&member->program, pid);
            member->parent = 0;
        }
        struct sight_target *target = sight_target_attach(pid, recorder->options.forced_version, &err);
        if (target && attach(recorder, member, target, &err))
            return;
    }
    uint64_t waited_ns = SIGHT_EXCESS(now_ns, member->since_ns);
    if (err.code != SIGHT_NOT_FOUND)
        member->refusal = err;
    member->retry_ns =
        now_ns + SIGHT_MIN(SIGHT_MAX(waited_ns / 4, RETRY_MIN_MS * SIGHT_MS), RETRY_MAX_MS * SIGHT_MS);
    if (err.code != SIGHT_NOT_FOUND && waited_ns > REFUSAL_PATIENCE_MS * SIGHT_MS) {
        member->retry_ns = UINT64_MAX;
        member->refusal.code = SIGHT_OK;
        notify(recorder, pid, &err);
    }
}

// A refusal that was held back, in case the VM was only booting, is final now.
static void let_go(struct sight_recorder *recorder, struct member *member)
{
    if (member->refusal.code == SIGHT_UNSUPPORTED || member->refusal.code == SIGHT_USAGE)
        notify(recorder, member->program.pid, &member->refusal);
    sight_program_deinit(&member->program);
}

// False once the process has ended.
static bool check_member(struct sight_recorder *recorder, struct member *member, uint64_t now_ns)
{
    pid_t pid = member->program.pid;
    enum sight_fate fate = sight_program_fate(&member->program);
    struct sight_error what;
    if (member->stream && !sight_target_check(member->stream->target, &what)) {
        detach(recorder, member);
        notify(recorder, pid, &what);
        *member =
            (struct member){ .program = member->program, .since_ns = now_ns, .ancestry = member->ancestry };
    }
    if (fate != SIGHT_FATE_RUNNING && !member->stream) {
        let_go(recorder, member);
        if (fate == SIGHT_FATE_ENDED)
            return false;
        *member = (struct member){ .since_ns = now_ns, .ancestry = member->ancestry };
        sight_program_init(&member->program, pid);
    }
    if (!member->stream && now_ns >= member->retry_ns)
        try_attach(recorder, member, now_ns);
    return true;
}

static bool follows_children(const struct sight_recorder *recorder, const struct member *member)
{
    return recorder->options.children ||
           (recorder->options.through_wrappers && !member->stream && member->retry_ns != UINT64_MAX);
}

// A daemon's parent is gone within a millisecond. An older one is left out: it may be the members' master.
static const struct member *find_ancestor(const struct sight_recorder *recorder,
                                          const struct sight_process_facts *process)
{
    uint64_t lineage = recorder->options.children ? sight_process_orphan_lineage(process) : 0;
    SIGHT_EACH (member, &recorder->members) {
        if (lineage && member->ancestry.lineage == lineage &&
            sight_process_age_ns(process->pid) <
                sight_now_ns() - member->ancestry.since_ns + BIRTH_ERROR_MS * SIGHT_MS)
            return member;
    }
    return NULL;
}

static void add_descendant(struct sight_recorder *recorder, pid_t pid, pid_t parent, struct ancestry ancestry)
{
    struct member *member = add_member(recorder, pid, parent);
    if (!member)
        recorder->out_of_memory = true;
    else if (!member->ancestry.lineage)
        member->ancestry = ancestry;
}

static void find_children(struct sight_recorder *recorder)
{
    sight_births_update(&recorder->births);
    SIGHT_EACH (child, &recorder->births.found) {
        const struct member *ancestor =
            find_member(recorder, child->parent) ? NULL : find_ancestor(recorder, child);
        if (ancestor)
            add_descendant(recorder, child->pid, 0, ancestor->ancestry);
    }
    // Again until none is new, since a child can be listed before its parent.
    for (size_t before = 0; before != recorder->members.count;) {
        before = recorder->members.count;
        SIGHT_EACH (child, &recorder->births.found) {
            const struct member *parent = find_member(recorder, child->parent);
            if (parent && follows_children(recorder, parent) && child->pid != getpid())
                add_descendant(recorder, child->pid, child->parent, parent->ancestry);
        }
    }
}

// A member may have forked between the last search and its end. A daemon forks twice, so its first child can
// do the same during the next search.
static void remove_ended(struct sight_recorder *recorder)
{
    for (int forks = 0; recorder->options.children && forks < DAEMON_FORKS; forks++) {
        recorder->births.scanned_ns = 0;
        find_children(recorder);
    }
    size_t kept = 0;
    SIGHT_EACH (member, &recorder->members) {
        if (!member->ended)
            recorder->members.items[kept++] = *member;
    }
    recorder->members.count = kept;
}

static void check_members(struct sight_recorder *recorder, uint64_t now_ns)
{
    // Before the exits: a parent that has just ended may have left a child.
    SIGHT_EACH (member, &recorder->members) {
        if (follows_children(recorder, member)) {
            find_children(recorder);
            break;
        }
    }
    uint64_t interval_ms = recorder->options.children ? SEARCH_INTERVAL_MS : CHECK_INTERVAL_MS;
    bool any_ended = false;
    SIGHT_EACH (member, &recorder->members) {
        member->ended = !check_member(recorder, member, now_ns);
        any_ended |= member->ended;
        if (!member->ended && !member->stream && now_ns < member->since_ns + RETRY_MAX_MS * SIGHT_MS)
            interval_ms = SEARCH_INTERVAL_MS;
    }
    recorder->check_ns = now_ns + interval_ms * SIGHT_MS;
    if (any_ended)
        remove_ended(recorder);
}

bool sight_recorder_step(struct sight_recorder *recorder, uint64_t deadline_ns, struct sight_error *err)
{
    uint64_t now_ns = sight_now_ns();
    size_t followed = recorder->members.count;
    bool due = now_ns >= recorder->check_ns;
    SIGHT_EACH (member, &recorder->members) {
        if (!member->stream)
            continue;
        due |= member->stream->unreadable;
        sight_stream_note_peak(member->stream, now_ns);
    }
    if (due)
        check_members(recorder, now_ns);
    if (followed && !recorder->members.count)
        return true;
    // Checks ride on the engine's wake-ups, unless those are far apart.
    uint64_t wait_ms = recorder->ever_attached ? STEP_MAX_MS : SEARCH_INTERVAL_MS;
    return recorder->options.engine->sample(recorder->engine,
                                            SIGHT_MIN(deadline_ns, now_ns + wait_ms * SIGHT_MS), err);
}

static void release_members(struct sight_recorder *recorder)
{
    SIGHT_EACH (member, &recorder->members) {
        detach(recorder, member);
        let_go(recorder, member);
    }
    SIGHT_FREE(&recorder->members);
}

bool sight_recorder_flush(struct sight_recorder *recorder, enum sight_flush flush, struct sight_buffer *out,
                          struct sight_error *err)
{
    if (flush == SIGHT_FLUSH_END)
        release_members(recorder);
    sight_buffer_append(out, recorder->chunks.bytes, recorder->chunks.size);
    recorder->chunks.size = 0;
    share_overhead(recorder);
    SIGHT_EACH (member, &recorder->members) {
        struct sight_stream *stream = member->stream;
        if (!stream)
            continue;
        recorder->options.engine->flush(recorder->engine, stream);
        bool restart = flush == SIGHT_FLUSH_RESTART || sight_stream_is_full(stream);
        uint64_t now_ns = sight_now_ns();
        if (!sight_stream_flush(stream, now_ns, out) || (restart && !sight_stream_restart(stream, now_ns)))
            recorder->out_of_memory = true;
    }
    return !(recorder->out_of_memory || out->failed) || sight_fail_memory(err);
}

void sight_recorder_destroy(struct sight_recorder *recorder)
{
    if (!recorder)
        return;
    release_members(recorder);
    recorder->options.engine->stop(recorder->engine);
    sight_births_deinit(&recorder->births);
    sight_buffer_deinit(&recorder->chunks);
    free(recorder);
}
