// The collector takes a large share of a busy program's time.
#include <string.h>

#include "analysis/gc.h"
#include "analysis/phrases.h"
#include "base/clock.h"
#include "findings/blame.h"
#include "findings/findings.h"

static const uint64_t LEAST_GC_NS = 100 * SIGHT_MS;
static const double LEAST_SHARE_OF_RUNNING = 0.2, LEAST_SHARE_OF_WINDOW = 0.15;

static void name_allocator(const struct sight_blame *classes, const struct sight_blame *methods,
                           struct sight_finding *finding)
{
    const struct sight_view *view = methods->view;
    const struct sight_charge *top = sight_blame_culprit(methods, 0);
    sight_finding_blame(finding, view, top->thread, top->stack);
    finding->metric = SIGHT_METRIC_ALLOC_BYTES;
    finding->bytes = top->value;
    const struct sight_charge *class = NULL;
    SIGHT_EACH (charge, &classes->methods) {
        if (sight_site_method(view, charge->stack) == sight_site_method(view, top->stack) &&
            (!class || charge->value > class->value))
            class = charge;
    }
    bool named = class && class->group;
    sight_finding_add_evidence(finding, "%s of the %s allocated%s%s%s come from %s",
                               sight_amount_percent((double)top->value, (double)methods->value, false).text,
                               sight_amount_bytes((double)methods->value).text, named ? ", mostly " : "",
                               named ? sight_string(&view->profile->catalog, class->group) : "",
                               named ? "," : "", sight_phrase_site(view, finding->culprit).text);
    SIGHT_EACH (charge, &methods->methods) {
        if (charge != top && charge->count > methods->count / 2)
            sight_finding_add_evidence(
                finding, "%s of the objects come from %s",
                sight_amount_percent((double)charge->count, (double)methods->count, false).text,
                sight_phrase_site(view, sight_site_of(&view->code, charge->stack)).text);
    }
}

// Without allocations to go by: collections start where the memory is asked for.
static bool name_trigger(const struct sight_view *view, struct sight_finding *finding)
{
    struct sight_blame triggers = sight_blame_start(view);
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, SIGHT_METRIC_GC, &slice);) {
        if (slice.event->stack)
            sight_blame_add(&triggers, (struct sight_charge){
                                           0, slice.stack, slice.thread, slice.value, 0, 0, { 0, 0 } });
    }
    bool whole = sight_blame_finish(&triggers);
    const struct sight_charge *top = sight_blame_culprit(&triggers, 0);
    if (top) {
        sight_finding_blame(finding, view, top->thread, top->stack);
        sight_finding_add_evidence(
            finding, "%s of it ran in %s",
            sight_amount_percent((double)top->value, (double)triggers.value, false).text,
            sight_phrase_site(view, finding->culprit).text);
    }
    sight_blame_deinit(&triggers);
    return whole;
}

static bool name_culprit(const struct sight_view *view, struct sight_finding *finding)
{
    struct sight_blame classes = sight_blame_start(view);
    struct sight_blame methods = sight_blame_start(view);
    sight_blame_memory(&classes, SIGHT_EVENT_ALLOCATION);
    bool whole = sight_blame_finish(&classes);
    SIGHT_EACH (charge, &classes.methods)
        sight_blame_add(
            &methods,
            (struct sight_charge){
                0, charge->stack, charge->thread, charge->value, charge->count, charge->samples, { 0, 0 } });
    whole = whole && sight_blame_finish(&methods);
    if (whole && methods.value) {
        name_allocator(&classes, &methods, finding);
    } else if (whole) {
        finding->suggestion = "allocate less here; `rbsight run --alloc` shows what is allocated where";
        whole = name_trigger(view, finding);
    }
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
static struct sight_gc_load pressed_load(const struct sight_view *view, const struct sight_gc *gc)
{
    struct sight_gc_load sum = { 0 };
    double least_share = LEAST_SHARE_OF_RUNNING * strictness(view, gc);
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

static bool stands_out(const struct sight_view *view, const struct sight_gc *gc,
                       const struct sight_gc_load *load)
{
    return load->gc_cpu_ns >= LEAST_GC_NS &&
           (double)load->gc_cpu_ns / (double)load->cpu_ns * (double)load->wall_ns >=
               LEAST_SHARE_OF_WINDOW * strictness(view, gc) * (double)(view->to_ns - view->from_ns);
}

static bool is_mostly_asked_for(const struct sight_view *view, const struct sight_gc *gc)
{
    return !gc->misses_pauses && strcmp(sight_string(&view->profile->catalog, gc->main_cause), "method") == 0;
}

static bool report(const struct sight_view *view, const struct sight_gc *gc, struct sight_findings *findings)
{
    struct sight_gc_load load = pressed_load(view, gc);
    if (!stands_out(view, gc, &load))
        return true;
    struct sight_finding *finding = sight_findings_begin(
        findings, SIGHT_FINDING_GC_PRESSURE, "allocate less here: change objects in place, or reuse them");
    if (!finding)
        return false;
    finding->saving_ns = load.gc_cpu_ns;
    finding->count = gc->misses_pauses ? 0 : load.runs;
    finding->metric = SIGHT_METRIC_GC;
    struct sight_amount share = sight_amount_percent((double)load.gc_cpu_ns, (double)load.cpu_ns, false);
    struct sight_amount overall = sight_amount_percent(
        (double)gc->cpu_ns, (double)(view->times.ruby_cpu_ns + view->times.gc_cpu_ns), false);
    sight_buffer_printf(&finding->message, "GC took %s of Ruby's CPU time%s: %s", share.text,
                        strcmp(share.text, overall.text) ? " in the worst processes" : "",
                        sight_amount_ns((double)load.gc_cpu_ns).text);
    if (finding->count)
        sight_buffer_printf(&finding->message, " in %s", sight_phrase_count(load.runs, "run", "runs").text);
    if (is_mostly_asked_for(view, gc)) {
        sight_buffer_text(&finding->message, ", mostly triggered by GC.start");
        finding->suggestion = "call GC.start less often, or not at all";
        return name_trigger(view, finding);
    }
    if (gc->main_cause && !gc->misses_pauses)
        sight_buffer_printf(&finding->message, ", mostly triggered by %s",
                            sight_string(&view->profile->catalog, gc->main_cause));
    return name_culprit(view, finding);
}

bool sight_find_gc_pressure(const struct sight_view *view, struct sight_findings *findings)
{
    if (view->times.gc_cpu_ns < LEAST_GC_NS)
        return true;
    struct sight_gc gc;
    bool whole = sight_gc_init(&gc, view) && report(view, &gc, findings);
    sight_gc_deinit(&gc);
    return whole;
}
