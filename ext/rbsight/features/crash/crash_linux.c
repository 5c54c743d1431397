#include "features/crash/crash.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "capture/probe.h"
#include "os/directory.h"

enum {
    FILE_NAME_BYTES_MAX = 64
};

static bool is_in_ruby(void (*handler)(int))
{
    Dl_info ruby;
    Dl_info other;
    return dladdr((void *)rb_bug, &ruby) && dladdr((void *)handler, &other) &&
           ruby.dli_fbase == other.dli_fbase;
}

// One function serves all of Ruby's traps, and the signals that it turns into exceptions.
static bool is_trap(void (*handler)(int))
{
    static const int trapped[] = { SIGINT, SIGHUP, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGCHLD };
    struct sigaction action;
    for (size_t i = 0; i < SIGHT_COUNT(trapped); i++) {
        if (sigaction(trapped[i], NULL, &action) == 0 && action.sa_handler == handler)
            return true;
    }
    return false;
}

static void take_signal(int number)
{
    struct sight_earlier_handler *earlier = &sight_earlier_handlers[number];
    sigaction(number, NULL, &earlier->action);
    void (*handler)(int) = earlier->action.sa_handler;
    if (handler == SIG_DFL || handler == SIG_IGN)
        earlier->kind = SIGHT_HANDLER_KERNEL;
    else
        earlier->kind = is_in_ruby(handler) && !is_trap(handler) ? SIGHT_HANDLER_RUBY : SIGHT_HANDLER_OTHER;
    // With the earlier handler's mask: Ruby's handler jumps out of a stack overflow, and unblocks only its
    // own signal.
    struct sigaction ours = {
        .sa_sigaction = sight_crash_signal,
        .sa_mask = earlier->action.sa_mask,
        .sa_flags = SA_SIGINFO | SA_ONSTACK | (earlier->action.sa_flags & (SA_NODEFER | SA_RESTART)),
    };
    sigaction(number, &ours, NULL);
}

static char *copy_with_prefix(const char *prefix, const char *text)
{
    char *copy;
    if (asprintf(&copy, "%s%s", prefix, text) < 0)
        rb_memerror();
    return copy;
}

static VALUE report_crashes(VALUE self, VALUE directory, VALUE executable)
{
    (void)self;
    if (strlen(StringValueCStr(directory)) >= PATH_MAX - FILE_NAME_BYTES_MAX)
        rb_syserr_fail_str(ENAMETOOLONG, directory);
    if (!sight_directory_create(StringValueCStr(directory), NULL) ||
        faccessat(AT_FDCWD, StringValueCStr(directory), W_OK | X_OK, AT_EACCESS) != 0)
        rb_sys_fail_str(directory);
    if (access(StringValueCStr(executable), X_OK) != 0)
        rb_raise(rb_path2class("Rbsight::Error"), "crash reports need %" PRIsVALUE ", which cannot be run",
                 executable);

    sight_addr vm = (uintptr_t)sight_probe_vm(NULL);
    struct sight_crash_setup *setup = ruby_xcalloc(1, sizeof *setup);
    *setup = (struct sight_crash_setup){ .directory = copy_with_prefix("", StringValueCStr(directory)),
                                         .executable = copy_with_prefix("", StringValueCStr(executable)),
                                         .vm = vm,
                                         .on_ruby_thread = ruby_native_thread_p };
    // The reporter gets nothing else, so that it preloads nothing of the program's.
    const char *library_path = getenv("LD_LIBRARY_PATH");
    if (library_path)
        setup->environment[0] = copy_with_prefix("LD_LIBRARY_PATH=", library_path);

    // Only once: a handler that was installed since may pass signals on to ours.
    static const int fatal[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };
    bool first = !atomic_exchange(&sight_crash_setup, setup);
    for (size_t i = 0; first && i < SIGHT_COUNT(fatal); i++)
        take_signal(fatal[i]);
    return Qnil;
}

void sight_crash_define(VALUE module)
{
    rb_define_singleton_method(module, "report_crashes", report_crashes, 2);
}
