// What the page's time axis needs: the zone, which times were recorded, and what requests cost when.
#include <string.h>
#include <time.h>

#include "analysis/changes/pulses.h"
#include "analysis/changes/steps.h"
#include "base/sort.h"
#include "profile/step.h"
#include "report/html/packer.h"

enum {
    ZONE_STEP_SECONDS = 900, // zones change on a quarter of an hour
    MOST_ZONE_STEPS = 100000,
    MOST_PULSES = 100000,
};

// Anything shorter between two events is the sampler's own rhythm.
static const uint64_t LEAST_GAP_NS = 2 * SIGHT_SECOND;

// The zone is this machine's, as in the findings and for --from, wherever the page is read.
void sight_pack_zones(struct sight_packer *packer)
{
    const struct sight_view *view = packer->view;
    uint64_t origin_ns = view->profile->start_epoch_ns;
    time_t first =
        (time_t)((origin_ns + view->from_ns) / SIGHT_SECOND / ZONE_STEP_SECONDS * ZONE_STEP_SECONDS);
    time_t last = (time_t)((origin_ns + view->to_ns) / SIGHT_SECOND);
    time_t step = ((last - first) / ZONE_STEP_SECONDS / MOST_ZONE_STEPS + 1) * ZONE_STEP_SECONDS;
    long offset = 0;
    tzset();
    sight_json_array(&packer->json, "zones");
    for (time_t second = first; origin_ns && second <= last; second += step) {
        struct tm local;
        if (!localtime_r(&second, &local) || (second != first && local.tm_gmtoff == offset))
            continue;
        offset = local.tm_gmtoff;
        sight_json_object(&packer->json, NULL);
        sight_json_int(&packer->json, "since", second);
        sight_json_int(&packer->json, "offset", offset);
        sight_json_string(&packer->json, "name", local.tm_zone);
        sight_json_end_object(&packer->json);
    }
    sight_json_end_array(&packer->json);
}

struct stretch {
    uint64_t process, from_ns, to_ns;
};

typedef SIGHT_ARRAY(struct stretch) stretches;

static bool join(struct stretch *stretch, struct stretch more)
{
    if (stretch->process != more.process || more.from_ns > stretch->to_ns + LEAST_GAP_NS ||
        more.to_ns + LEAST_GAP_NS < stretch->from_ns)
        return false;
    stretch->from_ns = SIGHT_MIN(stretch->from_ns, more.from_ns);
    stretch->to_ns = SIGHT_MAX(stretch->to_ns, more.to_ns);
    return true;
}

static struct stretch stretch_of(const struct sight_view *view, const struct sight_event *event)
{
    uint64_t origin_ns = view->profile->start_epoch_ns;
    uint64_t from_ns = sight_step_start_ns(event->step, origin_ns + event->time_ns);
    uint64_t length_ns = event->step ? sight_step_ns(event->step) : event->duration_ns;
    return (struct stretch){ event->process, SIGHT_MAX(SIGHT_EXCESS(from_ns, origin_ns), view->from_ns),
                             SIGHT_MIN(SIGHT_EXCESS(from_ns + length_ns, origin_ns), view->to_ns) };
}

static uint64_t start_of(const void *stretch)
{
    return ((const struct stretch *)stretch)->from_ns;
}

static uint64_t process_of(const void *stretch)
{
    return ((const struct stretch *)stretch)->process;
}

// It ignores the filters: time that they leave out was still recorded.
static bool find_stretches(const struct sight_view *view, stretches *found)
{
    SIGHT_EACH (event, &view->profile->events) {
        if ((event->kind != SIGHT_EVENT_TIME && event->kind != SIGHT_EVENT_COUNTER) ||
            !sight_view_has_process(view, event->process))
            continue;
        struct stretch stretch = stretch_of(view, event);
        if (stretch.from_ns <= stretch.to_ns &&
            !(found->count && join(&found->items[found->count - 1], stretch)) && !SIGHT_PUSH(found, stretch))
            return false;
    }
    return SIGHT_SORT(found, start_of) && SIGHT_SORT(found, process_of);
}

void sight_pack_coverage(struct sight_packer *packer)
{
    static const struct sight_column shape[] = {
        { "process", SIGHT_COLUMN_ID },
        { "start", SIGHT_COLUMN_TIME },
        { "duration", SIGHT_COLUMN_AMOUNT },
        { 0 },
    };
    struct sight_columns table = { .shape = shape };
    stretches found = { 0 };
    packer->failed |= !find_stretches(packer->view, &found);
    for (size_t i = 0; i < found.count;) {
        struct stretch stretch = found.items[i++];
        while (i < found.count && join(&stretch, found.items[i]))
            i++;
        sight_columns_add(
            &table, (const uint64_t[]){ stretch.process, stretch.from_ns, stretch.to_ns - stretch.from_ns });
    }
    SIGHT_FREE(&found);
    sight_pack_table(packer, "coverage", &table);
}

// Pulses know only their endpoint, so a page that is filtered by more than time has none.
void sight_pack_pulses(struct sight_packer *packer)
{
    static const struct sight_column shape[] = {
        { "start", SIGHT_COLUMN_TIME },  { "duration", SIGHT_COLUMN_AMOUNT },
        { "endpoint", SIGHT_COLUMN_ID }, { "requests", SIGHT_COLUMN_AMOUNT },
        { "cost", SIGHT_COLUMN_AMOUNT }, { 0 },
    };
    const struct sight_view *view = packer->view;
    struct sight_view timeless = *view;
    timeless.options.from_ns = timeless.options.to_ns = 0;
    struct sight_table pulses = SIGHT_PULSES;
    unsigned step = SIGHT_STEP_SECOND;
    if (!sight_view_is_filtered(&timeless) && view->kind_counts[SIGHT_EVENT_SPAN])
        packer->failed |= !sight_view_pulses(view, &pulses) ||
                          !sight_pulses_coarsen(&pulses, &step, SIGHT_STEP_LAST, MOST_PULSES);
    struct sight_columns table = { .shape = shape };
    uint64_t origin_ns = view->profile->start_epoch_ns;
    for (sight_id id = 1; id <= pulses.last; id++) {
        const struct sight_pulse *pulse = sight_table_row(&pulses, id);
        uint64_t from_ns = SIGHT_EXCESS(pulse->epoch_ns, origin_ns);
        uint64_t to_ns = SIGHT_EXCESS(pulse->epoch_ns + sight_step_ns(pulse->step), origin_ns);
        sight_columns_add(&table, (const uint64_t[]){ from_ns, to_ns - from_ns,
                                                      sight_mark_used(packer->used.strings, pulse->endpoint),
                                                      pulse->requests, pulse->cost_ns });
    }
    sight_table_deinit(&pulses);
    sight_pack_table(packer, "pulses", &table);
}
