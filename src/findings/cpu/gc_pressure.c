#include "findings/cpu/gc_pressure.h"

#include <string.h>

#include "analysis/gc.h"
#include "base/clock.h"
#include "findings/blame.h"
#include "findings/loops.h"

// The first is on an idle machine, and the second however crowded it is.
static const uint64_t LEAST_GC_NS = 100 * SIGHT_MS, LEAST_STARVED_GC_NS = 30 * SIGHT_MS;
static const double LEAST_SHARE_OF_RUNNING = 0.2, LEAST_SHARE_OF_WINDOW = 0.15;
// One method that starts most collections has an easy fix, so a smaller share is worth a finding.
static const double CONCENTRATED_SHARE = 0.6, STRICTNESS_WHEN_CONCENTRATED = 0.6;
// If it is a hot spot as well, even a little GC shows that allocating is what makes it hot.
static const double HOT_SHARE = 0.5, STRICTNESS_WHEN_HOT = 0.28;
static const double LEAST_CULPRIT_SHARE = 0.25;
// A setting aims at this share of GC, within so much more memory.
static const double WANTED_SHARE = 0.05;
static const uint64_t MOST_EXTRA_BYTES = 256 << 20, MALLOC_LIMIT_BYTES = 32 << 20;

static void name_allocator(const struct sight_blame *classes, const struct sight_blame *methods,
                           struct sight_finding *finding, struct sight_gc_pressure *facts)
{
    const struct sight_view *view = methods->view;
    const struct sight_charge *top = sight_blame_culprit(methods, 0);
    finding->thread = top->thread;
    finding->metric = SIGHT_METRIC_ALLOC_BYTES;
    finding->bytes = top->value;
    facts->top_stack = top->stack;
    facts->top_share = (double)top->value / (double)methods->value;
    facts->allocated_bytes = methods->value;
    uint64_t most = 0;
    SIGHT_EACH (charge, &classes->methods) {
        if (sight_site_method(view, charge->stack) == sight_site_method(view, top->stack) &&
            charge->value > most) {
            most = charge->value;
            facts->class_name = charge->group;
        }
    }
    SIGHT_EACH (charge, &methods->methods) {
        if (charge != top && charge->count > methods->count / 2) {
            facts->objects_stack = charge->stack;
            facts->objects_share = (double)charge->count / (double)methods->count;
        }
    }
}

// Without allocations to go by: collections start where the memory is asked for.
static bool name_trigger(const struct sight_tallies *tallies, struct sight_finding *finding,
                         struct sight_gc_pressure *facts)
{
    struct sight_blame triggers = sight_blame_start(tallies->view);
    SIGHT_EACH_ROW (const struct sight_cpu_tally, row, &tallies->cpu) {
        if (row->gc_ns && row->stack != tallies->view->unsampled)
            sight_blame_add(&triggers, (struct sight_charge){
                                           .stack = row->stack, .thread = row->thread, .value = row->gc_ns });
    }
    bool whole = sight_blame_finish(&triggers);
    const struct sight_charge *top = sight_blame_culprit(&triggers, 0);
    if (top) {
        finding->thread = top->thread;
        facts->top_stack = top->stack;
        facts->top_share = (double)top->value / (double)triggers.value;
    }
    sight_blame_deinit(&triggers);
    return whole;
}

static bool name_culprit(const struct sight_tallies *tallies, struct sight_finding *finding,
                         struct sight_gc_pressure *facts)
{
    struct sight_blame classes = sight_blame_start(tallies->view);
    struct sight_blame methods = sight_blame_start(tallies->view);
    if (!facts->asked_for)
        sight_blame_memory(&classes, SIGHT_EVENT_ALLOCATION);
    bool whole = sight_blame_finish(&classes);
    SIGHT_EACH (charge, &classes.methods)
        sight_blame_add(
            &methods,
            (struct sight_charge){
                0, charge->stack, charge->thread, charge->value, charge->count, charge->samples, { 0, 0 } });
    whole = whole && sight_blame_finish(&methods);
    if (whole && methods.value)
        name_allocator(&classes, &methods, finding, facts);
    else if (whole)
        whole = name_trigger(tallies, finding, facts);
    sight_blame_deinit(&classes);
    sight_blame_deinit(&methods);
    return whole;
}

// What the least shares are multiplied by. Where malloc drives the GC, copying those bytes takes time as
// well.
static double strictness(const struct sight_view *view, const struct sight_gc *gc)
{
    for (sight_id id = 1; id <= gc->causes.last; id++) {
        const struct sight_gc_cause *cause = sight_table_row(&gc->causes, id);
        if (strcmp(sight_string(&view->profile->catalog, cause->name), "malloc") == 0 &&
            cause->ns >= gc->ns / 3)
            return 0.5;
    }
    return 1;
}

// Adds up the processes that are under pressure, so that calm ones do not hide them. Shares go by CPU time:
// on a crowded machine, a pause in which the OS ran something else would count many times over.
static struct sight_gc_load pressed_load(const struct sight_view *view, const struct sight_gc *gc,
                                         double strict)
{
    struct sight_gc_load sum = { 0 };
    double least_share = LEAST_SHARE_OF_RUNNING * strict;
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        const struct sight_gc_load *load = &gc->loads[id];
        if (load->gc_cpu_ns && (double)load->gc_cpu_ns >= least_share * (double)load->cpu_ns) {
            sum.gc_cpu_ns += load->gc_cpu_ns;
            sum.cpu_ns += load->cpu_ns;
            sum.wall_ns += load->wall_ns;
            sum.runs += load->runs;
        }
    }
    return sum;
}

static bool stands_out(const struct sight_tallies *tallies, const struct sight_gc_load *load, double strict)
{
    double stretch =
        (double)(tallies->view->to_ns - tallies->view->from_ns) / (double)SIGHT_MAX(tallies->lasting_ns, 1);
    return load->gc_cpu_ns >= LEAST_STARVED_GC_NS &&
           (double)load->gc_cpu_ns * stretch >= (double)LEAST_GC_NS &&
           (double)load->gc_cpu_ns / (double)load->cpu_ns * (double)load->wall_ns >=
               LEAST_SHARE_OF_WINDOW * strict * (double)tallies->lasting_ns;
}

static double cpu_share_of(const struct sight_tallies *tallies, sight_id stack)
{
    uint64_t ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, row, &tallies->cpu)
        ns += sight_site_method(tallies->view, row->stack) == sight_site_method(tallies->view, stack)
                  ? row->ns
                  : 0;
    return sight_is_script(tallies->view, tallies->view->code.stacks[stack].site)
               ? 0
               : (double)ns / (double)SIGHT_MAX(tallies->cpu_ns, 1);
}

static uint64_t largest_heap_bytes(const struct sight_view *view)
{
    uint64_t bytes = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_COUNTER, &slice);) {
        if (strcmp(sight_string(&view->profile->catalog, slice.event->name), SIGHT_COUNTER_HEAP) == 0)
            bytes = SIGHT_MAX(bytes, slice.weight);
    }
    return bytes;
}

// Marking costs the same for each collection, so fewer of them save it. Sweeping goes by the garbage, which
// no setting changes.
static void work_out_setting(const struct sight_view *view, const struct sight_gc *gc, double share,
                             struct sight_gc_pressure *facts)
{
    enum {
        SLOT_BYTES = 40,
        MOST_RARER = 8,
    };
    const char *cause = sight_string(&view->profile->catalog, facts->cause);
    bool by_slots = strcmp(cause, "newobj") == 0;
    uint64_t bytes = by_slots                       ? largest_heap_bytes(view)
                     : strcmp(cause, "malloc") == 0 ? MALLOC_LIMIT_BYTES
                                                    : 0;
    double marking_share = share * (double)gc->mark_ns / (double)SIGHT_MAX(gc->ns, 1);
    if (!bytes || marking_share < WANTED_SHARE)
        return;
    facts->rarer = 2;
    while (facts->rarer < MOST_RARER && marking_share / facts->rarer > WANTED_SHARE / 2 &&
           (2 * facts->rarer - 1) * bytes <= MOST_EXTRA_BYTES)
        facts->rarer *= 2;
    facts->setting = by_slots ? SIGHT_GC_MORE_SLOTS : SIGHT_GC_MORE_MALLOC;
    SIGHT_EACH_ROW (const struct sight_gc_cause, other, &gc->causes)
        facts->malloc_next |= by_slots && other->ns >= gc->ns / 8 &&
                              strcmp(sight_string(&view->profile->catalog, other->name), "malloc") == 0;
    facts->extra_bytes = (facts->rarer - 1) * bytes;
    facts->value = facts->rarer * bytes / (by_slots ? SLOT_BYTES : 1);
    facts->sized_heaps = strcmp(sight_process_property(view->profile, 1, SIGHT_PROPERTY_RUBY), "3.3") >= 0;
}

static bool report(const struct sight_view *view, const struct sight_gc *gc, struct sight_findings *findings)
{
    struct sight_finding finding = { .kind = SIGHT_FINDING_GC_PRESSURE, .metric = SIGHT_METRIC_GC };
    struct sight_gc_pressure facts = { .cause = gc->misses_pauses ? 0 : gc->main_cause };
    facts.asked_for = strcmp(sight_string(&view->profile->catalog, facts.cause), "method") == 0;
    if (!name_culprit(&findings->tallies, &finding, &facts))
        return false;
    if (sight_is_handed_over(view, facts.top_stack))
        facts = (struct sight_gc_pressure){ .cause = facts.cause, .asked_for = facts.asked_for };
    bool concentrated = facts.top_share >= CONCENTRATED_SHARE &&
                        view->code.stacks[facts.top_stack].in_application &&
                        !findings->tallies.stacks[facts.top_stack].loading;
    facts.hot_share = concentrated ? cpu_share_of(&findings->tallies, facts.top_stack) : 0;
    double strict = SIGHT_MIN(strictness(view, gc), concentrated ? STRICTNESS_WHEN_CONCENTRATED : 1);
    // A program that is mostly idle has no hot spot.
    if (facts.hot_share >= HOT_SHARE && findings->tallies.cpu_ns >= findings->tallies.lasting_ns / 2)
        strict = STRICTNESS_WHEN_HOT;
    else
        facts.hot_share = 0;
    struct sight_gc_load load = pressed_load(view, gc, strict);
    if (!stands_out(&findings->tallies, &load, strict))
        return true;
    finding.saving_ns = load.gc_cpu_ns;
    finding.count = gc->misses_pauses ? 0 : load.runs;
    finding.stack = facts.top_share >= LEAST_CULPRIT_SHARE ? facts.top_stack : 0;
    finding.thread = finding.stack ? finding.thread : 0;
    facts.cpu_ns = load.cpu_ns;
    facts.overall_share = (double)gc->cpu_ns / (double)(view->times.ruby_cpu_ns + view->times.gc_cpu_ns);
    work_out_setting(view, gc, (double)load.gc_cpu_ns / (double)load.cpu_ns, &facts);
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

bool sight_find_gc_pressure(const struct sight_view *view, struct sight_findings *findings)
{
    if (view->times.gc_cpu_ns < LEAST_STARVED_GC_NS)
        return true;
    struct sight_gc gc;
    bool whole = sight_gc_init(&gc, view) && report(view, &gc, findings);
    sight_gc_deinit(&gc);
    return whole;
}
