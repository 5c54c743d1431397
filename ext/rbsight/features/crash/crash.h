// Crash reports. The handler forks a frozen copy of the process, which starts `rbsight` to read it; it waits
// a short while for them, and then hands the signal to whoever had it before.
#pragma once

#include <ruby.h>
#include <signal.h>

#include "os/frozen.h"

// Never changed or freed once a handler can see it.
struct sight_crash_setup {
    char *directory, *executable;
    char *environment[2];
    sight_addr vm;
    int (*on_ruby_thread)(void);
};

enum sight_handler_kind {
    SIGHT_HANDLER_KERNEL, // the default action, or none
    SIGHT_HANDLER_RUBY,   // the handler that prints [BUG]
    SIGHT_HANDLER_OTHER,  // a trap, or a library's handler, which may well recover
};

// What gets a signal after us.
struct sight_earlier_handler {
    struct sigaction action;
    enum sight_handler_kind kind;
    _Atomic bool recovers; // it has been seen to
};

extern const struct sight_crash_setup *_Atomic sight_crash_setup;
extern struct sight_earlier_handler sight_earlier_handlers[SIGSEGV + 1]; // the highest of our five

// Context: gvl. Defines `report_crashes(directory, executable)`.
void sight_crash_define(VALUE module);

// Context: signal.
void sight_crash_signal(int number, siginfo_t *info, void *context);
// Context: signal, one thread at a time, with all signals blocked. Starts the frozen copy, and gives its pid
// or -1. It sends no SIGCHLD, and only a wait with __WCLONE sees it.
pid_t sight_crash_freeze(const struct sight_crash *crash, const struct sight_crash_setup *setup);
