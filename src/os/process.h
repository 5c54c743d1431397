// Another live process: who it is, whether it is still the same program, and why it cannot be read.
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/array.h"
#include "base/error.h"

struct sight_process_facts {
    pid_t pid;       // of the process, when the id of one of its threads was asked about
    pid_t inner_pid; // the id asked about, in its own pid namespace
    pid_t parent;
    uid_t user;
    bool ended; // a zombie, or about to be one
};

// False when there is no such process.
bool sight_process_facts(pid_t pid, struct sight_process_facts *facts);
uint64_t sight_process_age_ns(pid_t pid);
// CPU time of all its threads, past and present. 0 when it is gone.
uint64_t sight_process_cpu_ns(pid_t pid);
// `link` is "cwd" or "exe". Empty when it cannot be read.
void sight_process_link(pid_t pid, const char *link, char *path, size_t size);
// The 64 hex digits that container runtimes put in a cgroup's name; empty outside a container.
void sight_process_container(pid_t pid, char id[65]);
// True between vfork and exec.
bool sight_process_shares_memory(pid_t pid, pid_t other);
// Yama's setting; 0 without Yama.
uint64_t sight_ptrace_scope(void);
// Whether this process has it, by its CAP_* number.
bool sight_has_capability(int number);
// Says which permission is missing to read its memory, and how to get it. Returns false.
bool sight_process_fail_denied(pid_t pid, int cause, struct sight_error *err);

// Holds on to one program of a process, so that neither an exec nor a reused pid passes for it.
struct sight_program {
    pid_t pid;
    uint64_t birth;
    int memory_fd;
};

enum sight_fate {
    SIGHT_FATE_RUNNING,
    SIGHT_FATE_REPLACED, // by exec
    SIGHT_FATE_ENDED,
};

void sight_program_init(struct sight_program *program, pid_t pid);
void sight_program_deinit(struct sight_program *program);
enum sight_fate sight_program_fate(const struct sight_program *program);

// The same number for a program and all its forks, until they exec; 0 when it cannot be read.
uint64_t sight_process_lineage(pid_t pid);
// The lineage of a fork that has outlived its parent, and otherwise 0.
uint64_t sight_process_orphan_lineage(const struct sight_process_facts *process);

// Finds the processes that were born since it last looked. All zeros finds every process at first.
struct sight_births {
    SIGHT_ARRAY(struct sight_process_facts) found; // may repeat some of the last call's
    pid_t from, to;
    uint64_t scanned_ns;
};

void sight_births_update(struct sight_births *births);
void sight_births_deinit(struct sight_births *births);

typedef SIGHT_ARRAY(pid_t) sight_pids;
void sight_processes_list(sight_pids *pids);
// Replaces `tids` with the process's threads. False when it is gone.
bool sight_process_threads(pid_t pid, sight_pids *tids);
