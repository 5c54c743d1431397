#include "analysis/margins.h"

uint64_t sight_effective_samples(uint64_t value, uint64_t samples, double squares)
{
    double even = squares > 0 ? (double)value * (double)value / squares + 0.5 : (double)samples;
    return even < (double)samples ? SIGHT_MAX((uint64_t)even, UINT64_C(1)) : samples;
}

// A row of the table, as the leaf or as the site.
struct squares {
    sight_id method, file;
    uint32_t line, as_site;
    double sum;
};

static struct squares *squares_of(struct sight_table *table, const struct sight_view *view,
                                  struct sight_frame frame, bool as_site)
{
    struct squares key = { .method = view->code.functions[frame.function].method, .as_site = as_site };
    if (view->options.lines) {
        key.file = sight_function_at(&view->profile->catalog, frame.function).file;
        key.line = frame.line;
    }
    return sight_table_upsert(table, &key);
}

bool sight_methods_weigh_samples(struct sight_methods *methods, const struct sight_view *view,
                                 struct sight_error *err)
{
    enum sight_event_kind kind = sight_metrics[view->options.metric].kind;
    if (kind != SIGHT_EVENT_ALLOCATION && kind != SIGHT_EVENT_HEAP)
        return true;
    struct sight_table table = SIGHT_TABLE(struct squares, offsetof(struct squares, sum));
    for (struct sight_slice slice = { 0 }; sight_view_next_value(view, view->options.metric, &slice);) {
        double square = (double)slice.value * (double)slice.value /
                        (slice.event->drawn ? 1 : SIGHT_MAX(slice.samples, 1));
        const sight_id frames[] = { sight_stack_at(&view->profile->catalog, slice.stack).frame,
                                    view->code.stacks[slice.stack].site_frame };
        for (size_t as_site = 0; slice.samples && as_site < SIGHT_COUNT(frames); as_site++) {
            struct squares *squares =
                squares_of(&table, view, sight_latest_frame(&view->code, frames[as_site]), as_site);
            if (squares)
                squares->sum += square;
        }
    }
    SIGHT_EACH (method, methods) {
        uint64_t samples;
        uint64_t value = sight_method_value(view, method, &samples);
        const struct squares *squares =
            squares_of(&table, view, (struct sight_frame){ method->function, method->line },
                       sight_method_is_application(view, method));
        method->even_samples = sight_effective_samples(value, samples, squares ? squares->sum : 0);
    }
    bool failed = table.failed;
    sight_table_deinit(&table);
    return !failed || sight_fail_memory(err);
}
