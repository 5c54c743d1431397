// Continuous mode: a session that begins a new file each period, and lowers its rate to stay within a budget.
// Under the collector's lock.
#pragma once

#include "collector/sessions.h"
#include "push/uploader.h"

struct sight_period_plan {
    char *directory, *service, *resource;
    uint64_t period_ns, max_bytes;
    double budget; // a share of the process's CPU time; 0 for no limit
};

// Takes the plan's strings, and the uploader, which may be NULL. Gives back the uploader that it had, which
// is then due its finish, without the lock.
struct sight_uploader *sight_periods_plan(struct sight_period_plan plan, struct sight_uploader *uploader);

// As the session starts, in this process or a forked one: gives it a file.
bool sight_periods_begin(struct sight_session *session, uint64_t now_ns, struct sight_error *err);
void sight_periods_write_properties(const struct sight_session *session);
// Finishes its file.
void sight_periods_end(struct sight_session *session);
