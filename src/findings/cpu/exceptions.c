// Raising, as control flow, takes much of the CPU time.
#include "findings/blame.h"
#include "findings/cpu/causes.h"

enum {
    LEAST_RAISES = 1000,
    // The most that one is believed to cost, so that other work on its line is not laid to it.
    MOST_RAISE_NS = 10000,
    MOST_FRAME_NS = 100,
};

static const double LEAST_SHARE = 0.2, LEAST_RUN_SHARE = 0.15;

struct line {
    sight_id frame;
    sight_id stack, class_name;
    uint64_t count, most_ns, cpu_ns;
};

struct raises {
    struct sight_table lines;
    const struct line *busiest;
};

static struct line *line_of(const struct raises *raises, const struct sight_view *view, sight_id stack)
{
    sight_id id = sight_table_find(&raises->lines, &view->code.stacks[stack].site_frame);
    return id ? sight_table_row(&raises->lines, id) : NULL;
}

static void gather(const struct sight_tallies *tallies, struct raises *raises)
{
    const struct sight_view *view = tallies->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_RAISE, &slice);) {
        struct line *line = sight_table_upsert(&raises->lines, &view->code.stacks[slice.stack].site_frame);
        if (!line)
            return;
        uint64_t each_ns = MOST_RAISE_NS;
        for (sight_id at = slice.stack; at; at = sight_stack_at(&view->profile->catalog, at).parent)
            each_ns += MOST_FRAME_NS;
        line->stack = slice.stack;
        line->class_name = slice.event->name;
        line->count += slice.count;
        line->most_ns += slice.count * each_ns;
    }
    SIGHT_EACH_ROW (const struct line, line, &raises->lines) {
        if (!raises->busiest || line->count > raises->busiest->count)
            raises->busiest = line;
    }
    SIGHT_EACH_ROW (const struct sight_cpu_tally, tally, &tallies->cpu) {
        struct line *line = line_of(raises, view, tally->stack);
        if (line)
            line->cpu_ns += tally->ns;
    }
}

// Whoever rescues pays for the message and the backtrace's lines.
static struct sight_claim claim(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context)
{
    const struct raises *raises = context;
    const struct line *line = line_of(raises, tallies->view, tally->stack);
    if (tallies->stacks[tally->stack].called & SIGHT_DOES_BACKTRACE)
        return (struct sight_claim){ tally->ns, line ? line->stack : raises->busiest->stack };
    if (!line)
        return (struct sight_claim){ 0 };
    double share = SIGHT_MIN((double)line->most_ns / (double)line->cpu_ns, 1);
    return (struct sight_claim){ (uint64_t)(share * (double)tally->ns), line->stack };
}

static bool confirm(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context)
{
    const struct sight_view *view = tallies->view;
    const struct raises *raises = context;
    SIGHT_EACH_ROW (const struct line, line, &raises->lines) {
        if (sight_site_method(view, line->stack) == sight_site_method(view, finding->stack))
            finding->count += line->count;
    }
    cause->class_name = line_of(raises, view, finding->stack)->class_name;
    cause->operation = sight_site_callee(view, finding->stack);
    return finding->count >= LEAST_RAISES;
}

bool sight_find_exceptions(const struct sight_view *view, struct sight_findings *findings)
{
    if (!view->kind_counts[SIGHT_EVENT_RAISE])
        return true;
    struct raises raises = { .lines = SIGHT_TABLE(struct line, sizeof(sight_id)) };
    gather(&findings->tallies, &raises);
    struct sight_cpu_rule rule = {
        SIGHT_FINDING_EXCEPTIONS, LEAST_SHARE, LEAST_RUN_SHARE, claim, confirm, &raises
    };
    bool whole = !raises.lines.failed && (!raises.busiest || sight_find_cpu_causes(&rule, findings));
    sight_table_deinit(&raises.lines);
    return whole;
}
