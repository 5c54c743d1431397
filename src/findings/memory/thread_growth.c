#include "findings/memory/thread_growth.h"

#include <string.h>

#include "base/clock.h"
#include "findings/blame.h"

enum {
    LEAST_THREADS = 25,
    PERIODS = 4,
};

static const uint64_t LEAST_SPAN_NS = SIGHT_SECOND;

// The threads of one process that began in one block, within the window.
struct thread_group {
    sight_id process, root;
    uint64_t first_ns, last_ns; // of their starts
    sight_id thread, stack;     // an example
    uint64_t longest_ns;
    size_t left, left_by_period[PERIODS]; // at the end, by when they began
};

// Where a thread has spent its longest time.
struct longest_stay {
    sight_id stack;
    uint64_t duration_ns;
};

static void find_stays(const struct sight_view *view, struct longest_stay *stays)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        if (view->code.stacks[slice.stack].root && slice.duration_ns > stays[slice.thread].duration_ns)
            stays[slice.thread] = (struct longest_stay){ slice.stack, slice.duration_ns };
    }
}

// NULL for a thread that has none, or was there before the window.
static struct thread_group *group_of(const struct sight_view *view, struct sight_table *groups, sight_id id,
                                     struct longest_stay stay)
{
    const struct sight_thread *thread = sight_thread_at(view->profile, id);
    uint64_t from_ns = SIGHT_MAX(sight_process_at(view->profile, thread->process)->started_ns, view->from_ns);
    if (!stay.stack || thread->main || thread->started_ns <= from_ns)
        return NULL;
    return sight_table_upsert(groups, (sight_id[]){ thread->process, view->code.stacks[stay.stack].root });
}

static uint64_t end_of(const struct sight_view *view, sight_id process)
{
    return SIGHT_MIN(sight_process_at(view->profile, process)->ended_ns, view->to_ns);
}

static void gather(const struct sight_view *view, const struct longest_stay *stays,
                   struct sight_table *groups)
{
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        uint64_t started_ns = sight_thread_at(view->profile, id)->started_ns;
        struct thread_group *group = group_of(view, groups, id, stays[id]);
        if (!group)
            continue;
        group->first_ns = group->first_ns ? SIGHT_MIN(group->first_ns, started_ns) : started_ns;
        group->last_ns = SIGHT_MAX(group->last_ns, started_ns);
    }
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        const struct sight_thread *thread = sight_thread_at(view->profile, id);
        struct thread_group *group = group_of(view, groups, id, stays[id]);
        // At exit, Ruby takes a while to end them one after another.
        uint64_t exit_ns = sight_view_process_ns(view, thread->process) / 5;
        if (!group || thread->ended_ns < group->last_ns ||
            thread->ended_ns + exit_ns < end_of(view, thread->process))
            continue;
        group->left++;
        group->left_by_period[(thread->started_ns - group->first_ns) /
                              ((group->last_ns - group->first_ns) / PERIODS + 1)]++;
        if (stays[id].duration_ns > group->longest_ns) {
            group->longest_ns = stays[id].duration_ns;
            group->thread = id;
            group->stack = stays[id].stack;
        }
    }
}

// A pool stops growing, and threads that end leave none from the early periods.
static bool keeps_growing(const struct sight_view *view, const struct thread_group *group)
{
    uint64_t life_ns = sight_view_process_ns(view, group->process);
    bool grows = group->left >= LEAST_THREADS &&
                 group->last_ns - group->first_ns >= SIGHT_MAX(LEAST_SPAN_NS, life_ns / 3) &&
                 group->last_ns + life_ns / 4 >= end_of(view, group->process);
    for (size_t period = 0; period < PERIODS; period++)
        grows &= group->left_by_period[period] >= group->left / PERIODS / 3;
    return grows;
}

// The stack, cut after its outermost frame of `function`.
static sight_id cut_after(const struct sight_catalog *catalog, sight_id stack, sight_id function)
{
    sight_id cut = 0;
    for (; stack; stack = sight_stack_at(catalog, stack).parent)
        cut = sight_leaf_function(catalog, stack) == function ? stack : cut;
    return cut;
}

static bool starts_thread(const struct sight_view *view, sight_id stack)
{
    const char *name = sight_site_at(&view->code, stack).function;
    return strcmp(name, "Thread#initialize") == 0 || strcmp(name, "Thread.new") == 0 ||
           strcmp(name, "Thread.start") == 0 || strcmp(name, "Thread.fork") == 0;
}

// For threads that a library starts: the application's call that was most often seen to start one in that
// file.
static sight_id find_starter(const struct sight_view *view, const struct thread_group *group, bool *whole)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id file = sight_function_at(catalog, group->root).file;
    struct sight_blame blame = sight_blame_start(view);
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        if (slice.event->process != group->process || !view->code.stacks[slice.stack].in_application ||
            !starts_thread(view, slice.stack))
            continue;
        sight_id caller = slice.stack;
        while (caller && !sight_function_at(catalog, sight_leaf_function(catalog, caller)).file)
            caller = sight_stack_at(catalog, caller).parent;
        if (sight_function_at(catalog, sight_leaf_function(catalog, caller)).file == file)
            sight_blame_add(&blame, (struct sight_charge){ .stack = slice.stack, .value = 1 });
    }
    *whole = sight_blame_rank(&blame);
    sight_id stack = *whole && blame.methods.count ? blame.methods.items[0].stack : 0;
    sight_blame_deinit(&blame);
    return stack;
}

static bool report(const struct sight_view *view, const struct thread_group *group,
                   struct sight_findings *findings)
{
    struct sight_thread_growth growth = {
        .per_second = (double)group->left * (double)SIGHT_SECOND / (double)(group->last_ns - group->first_ns),
        .waiting = group->stack,
        .processes = 1,
    };
    SIGHT_EACH (other, &findings->list) {
        struct sight_thread_growth *known = other->facts;
        if (other->kind != SIGHT_FINDING_THREAD_GROWTH ||
            view->code.stacks[known->waiting].root != group->root)
            continue;
        other->count += group->left;
        known->per_second += growth.per_second;
        known->processes++;
        return true;
    }
    struct sight_finding finding = { .kind = SIGHT_FINDING_THREAD_GROWTH,
                                     .count = group->left,
                                     .metric = SIGHT_METRIC_WALL,
                                     .thread = group->thread };
    bool whole = true;
    if (view->code.functions[group->root].owner != SIGHT_OWNER_APPLICATION)
        finding.stack = find_starter(view, group, &whole);
    if (!finding.stack) {
        // A thread's block begins at the call that starts it.
        finding.stack = cut_after(&view->profile->catalog, group->stack, group->root);
        finding.culprit = sight_site_of(&view->code, finding.stack);
        finding.culprit.line = sight_function_at(&view->profile->catalog, group->root).first_line;
    }
    return whole && sight_findings_add(findings, view, finding, &growth, sizeof growth);
}

bool sight_find_thread_growth(const struct sight_view *view, struct sight_findings *findings)
{
    if (view->profile->threads.last < LEAST_THREADS)
        return true;
    struct sight_table groups = SIGHT_TABLE(struct thread_group, offsetof(struct thread_group, first_ns));
    struct longest_stay *stays = calloc((size_t)view->profile->threads.last + 1, sizeof *stays);
    if (stays) {
        find_stays(view, stays);
        gather(view, stays, &groups);
    }
    bool whole = stays && !groups.failed;
    for (sight_id id = 1; whole && id <= groups.last; id++) {
        const struct thread_group *group = sight_table_row(&groups, id);
        whole = !keeps_growing(view, group) || report(view, group, findings);
    }
    free(stays);
    sight_table_deinit(&groups);
    return whole;
}
