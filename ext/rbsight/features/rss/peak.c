#include "features/rss/peak.h"

#include <unistd.h>

#include "base/clock.h"
#include "collector/sessions.h"
#include "features/rss/pages.h"

enum {
    LEAST_RISE_BYTES = 256 << 10,
    LEAST_FAULTS_WHILE_HIDDEN = 16,
};

void sight_peak_init(struct sight_peak *peak)
{
    static uint64_t bytes_per_fault;
    bytes_per_fault = bytes_per_fault ? bytes_per_fault : sight_bytes_per_fault();
    struct sight_rss_status status;
    sight_rss_status_read(&status);
    uint64_t reported_bytes = sight_own_paging().peak_bytes;
    *peak = (struct sight_peak){
        .claimed_bytes = status.peak_bytes,
        .bytes_per_fault = bytes_per_fault,
        .hidden_below_bytes = reported_bytes > status.peak_bytes + (1 << 20) ? reported_bytes : 0,
    };
}

static uint64_t rise_at(struct sight_peak *peak, const struct sight_capture *capture,
                        struct sight_paging paging)
{
    if (paging.peak_bytes > peak->hidden_below_bytes)
        return SIGHT_MIN(SIGHT_EXCESS(paging.peak_bytes, peak->claimed_bytes),
                         paging.faults * peak->bytes_per_fault);
    struct sight_rss_status status;
    if (paging.faults >= LEAST_FAULTS_WHILE_HIDDEN && peak->unhidden_ns < capture->time_ns &&
        sight_rss_status_read(&status)) {
        peak->unhidden_ns = sight_now_ns();
        peak->unhidden_bytes = status.peak_bytes;
    }
    // That reading has the rises of later samples too, so this one takes no more than its own pages.
    return SIGHT_MIN(SIGHT_EXCESS(peak->unhidden_bytes, peak->claimed_bytes),
                     paging.faults * (uint64_t)sysconf(_SC_PAGESIZE));
}

void sight_peak_collect(struct sight_peak *peak, struct sight_collector *collector,
                        const struct sight_capture *capture, struct sight_place place)
{
    const struct sight_cpu_body *body = sight_capture_body(capture);
    if (!body->paging.faults || !peak->bytes_per_fault)
        return;
    uint64_t rise_bytes = rise_at(peak, capture, body->paging);
    if (rise_bytes < LEAST_RISE_BYTES && !body->in_page_fault)
        return;
    peak->claimed_bytes += rise_bytes;
    struct sight_named_stack ids = sight_place_ids(collector->names, &place);
    struct sight_event event = {
        .kind = SIGHT_EVENT_PAGING,
        .activity = body->activity,
        .time_ns = capture->time_ns,
        .weight = rise_bytes,
        .samples = body->in_page_fault,
        .stack = ids.stack,
        .labels = ids.labels,
    };
    sight_sessions_write(collector, capture->thread, &event, 0, 0);
}
