// Follows another process's peak RSS closely, since that figure goes with the process.
//
// The kernel gives the peak only among a page of others, at five times the cost of the RSS. So it is asked
// for at once when the RSS has changed, and otherwise now and then, for a peak that has left no trace.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

struct sight_peak_watch {
    pid_t pid;
    int statm_fd, status_fd;
    uint64_t rss_pages;
    uint64_t rss_read_cpu_ns, peak_read_cpu_ns; // the process's CPU time at the last readings
    struct sight_buffer text;
};

void sight_peak_watch_init(struct sight_peak_watch *watch, pid_t pid);
void sight_peak_watch_deinit(struct sight_peak_watch *watch);
// The peak in bytes, if a reading is due after `cpu_ns` of the process's CPU time. Else 0, as when it is
// gone.
uint64_t sight_peak_watch_read(struct sight_peak_watch *watch, uint64_t cpu_ns);
