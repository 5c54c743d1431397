#include "history/spread.h"

#include "profile/step.h"

struct lane {
    uint64_t step_ns; // the start of the step
    sight_id thread, name;
    uint32_t kind, step;
    uint64_t taken_ns;
};

bool sight_sums_spread(struct sight_profile *profile, struct sight_span window)
{
    struct sight_table lanes = SIGHT_TABLE(struct lane, offsetof(struct lane, taken_ns));
    uint64_t start_ns = profile->start_epoch_ns;
    SIGHT_EACH (event, &profile->events) {
        struct lane key = { sight_step_start_ns(event->step, start_ns + event->time_ns),
                            event->thread,
                            event->kind == SIGHT_EVENT_SPAN ? event->name : 0,
                            event->kind,
                            event->step,
                            0 };
        struct lane *lane = event->step && event->thread ? sight_table_upsert(&lanes, &key) : NULL;
        struct sight_span room = { SIGHT_MAX(key.step_ns, window.from_ns),
                                   SIGHT_MIN(key.step_ns + sight_step_ns(event->step), window.to_ns) };
        if (!lane || room.from_ns >= room.to_ns)
            continue;
        const struct sight_thread *thread = sight_thread_at(profile, event->thread);
        uint64_t epoch_ns = SIGHT_MAX(room.from_ns, start_ns + thread->started_ns) + lane->taken_ns;
        epoch_ns = SIGHT_MAX(SIGHT_MIN(epoch_ns, start_ns + thread->ended_ns), room.from_ns);
        event->time_ns = SIGHT_EXCESS(SIGHT_MIN(epoch_ns, room.to_ns - 1), start_ns);
        lane->taken_ns += event->duration_ns;
    }
    bool whole = !lanes.failed;
    sight_table_deinit(&lanes);
    return whole;
}
