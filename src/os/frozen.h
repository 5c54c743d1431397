// A frozen copy of a process that has crashed, as a target. The copy serves its own memory over a
// SOCK_SEQPACKET socket, so that reading it takes no right to trace.
//
// It sends a struct sight_crash, then the text of its mappings in pieces. After that it answers each address
// of a page with that page. A message of one zero byte ends the text, and stands for a page that is not
// there.
#pragma once

#include <limits.h>

#include "base/table.h"
#include "os/mapping.h"
#include "os/registers.h"

// What `rbsight` is started with to write the report. The socket is its standard input.
#define SIGHT_CRASH_ARGUMENT "--write-crash-report"

enum {
    SIGHT_FROZEN_PAGE_BYTES = 4096
};

struct sight_crash {
    char version[32]; // of rbsight, which both ends must share
    char path[PATH_MAX];
    struct sight_task_registers registers;
    uint64_t time_ns;
    sight_addr fault_address;
    sight_addr vm; // of a struct sight_vm; 0 on a Ruby whose layout is unknown
    pid_t pid, tid, sender;
    int signal, code;
};

struct sight_frozen {
    struct sight_memory memory;
    struct sight_mappings mappings;
    struct sight_crash crash;
    struct sight_table pages;
    int socket;
};

// Close is due either way.
bool sight_frozen_open(struct sight_frozen *frozen, int socket, struct sight_error *err);
void sight_frozen_close(struct sight_frozen *frozen);
