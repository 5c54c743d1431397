#include "attach/crash.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "attach/activity.h"
#include "os/directory.h"
#include "os/library.h"
#include "os/replace.h"
#include "os/task.h"
#include "profile/crash.h"
#include "profile/writer.h"
#include "vm/vm.h"

enum {
    LIFETIME_SECONDS = 30,
    NAME_BYTES = 256,
};

struct report {
    struct sight_frozen frozen;
    struct sight_catalog catalog;
    struct sight_writer *writer;
    struct sight_vm *vm;
    uint32_t threads;
    bool has_crashing_thread;
};

static const struct {
    const char *name;
    int signal;
    const char *causes[8]; // by si_code
} SIGNALS[] = {
    { "SIGSEGV", SIGSEGV, { [SEGV_MAPERR] = "address not mapped", [SEGV_ACCERR] = "access not permitted" } },
    { "SIGBUS",
      SIGBUS,
      { [BUS_ADRALN] = "misaligned address",
        [BUS_ADRERR] = "nothing behind the address",
        [BUS_OBJERR] = "hardware error" } },
    { "SIGILL", SIGILL, { [ILL_ILLOPC] = "illegal instruction", [ILL_ILLOPN] = "illegal instruction" } },
    { "SIGFPE", SIGFPE, { [FPE_INTDIV] = "integer division by zero", [FPE_INTOVF] = "integer overflow" } },
    { "SIGABRT", SIGABRT, { NULL } },
};

static void describe_signal(struct report *report, struct sight_event *event)
{
    const struct sight_crash *crash = &report->frozen.crash;
    size_t row = 0;
    while (row + 1 < SIGHT_COUNT(SIGNALS) && SIGNALS[row].signal != crash->signal)
        row++;
    event->name = sight_intern_string(&report->catalog, SIGNALS[row].name);

    char text[64];
    const char *cause = text;
    if (crash->code == SI_KERNEL) {
        cause = "general protection fault, as from a wild pointer"; // which comes without its address
    } else if (crash->code > 0) {
        snprintf(text, sizeof text, "0x%" PRIx64, crash->fault_address);
        event->attributes = sight_intern_label_text(&report->catalog, 0, SIGHT_CRASH_ADDRESS, text);
        cause =
            (size_t)crash->code < SIGHT_COUNT(SIGNALS[row].causes) ? SIGNALS[row].causes[crash->code] : NULL;
    } else if (crash->sender == crash->pid) {
        cause = "raised by the process itself";
    } else {
        snprintf(text, sizeof text, "sent by process %d", crash->sender);
    }
    if (cause)
        event->attributes =
            sight_intern_label_text(&report->catalog, event->attributes, SIGHT_CRASH_CAUSE, cause);
}

static void write_thread(struct report *report, struct sight_thread_info info, struct sight_event event)
{
    info.serial = event.thread = ++report->threads;
    event.kind = SIGHT_EVENT_CRASH;
    event.time_ns = report->frozen.crash.time_ns;
    event.tid = info.tid;
    sight_writer_thread(report->writer, &info);
    sight_writer_event(report->writer, &event);
}

static void add_crash(struct report *report, struct sight_event *event, const struct sight_landmarks *ruby)
{
    report->has_crashing_thread = true;
    describe_signal(report, event);
    if (!sight_crash_add_native_frames(&report->frozen, &report->catalog, ruby, &event->stack))
        sight_writer_note(report->writer,
                          "Native frames are missing: they need elfutils; see `rbsight doctor`.");
}

static enum sight_activity activity_of(struct report *report, const struct sight_vm_thread *thread,
                                       bool crashed)
{
    struct sight_vm_gvl gvl = { 0 };
    struct sight_vm_gc gc;
    struct sight_task_status status;
    bool known = sight_vm_read_gvl(report->vm, thread->ractor, &gvl);
    struct sight_thread_facts facts = { .holds_gvl = gvl.holder == thread->address,
                                        .during_gc =
                                            sight_vm_read_gc(report->vm, &gc) &&
                                            sight_vm_is_collecting(report->vm, &gc, thread->ractor) };
    facts.on_cpu =
        crashed || facts.holds_gvl ||
        (sight_task_status(report->frozen.crash.pid, (pid_t)thread->tid, &status) && status.runnable);
    SIGHT_EACH (waiter, &gvl.waiters)
        facts.awaits_gvl |= *waiter == thread->address;
    SIGHT_FREE(&gvl.waiters);
    return known ? sight_activity_of(facts) : SIGHT_ACTIVITY_UNKNOWN;
}

static bool has_crashed(const struct report *report, const struct sight_vm_thread *thread)
{
    // After a fork, some Rubies keep the id that the thread had in the parent.
    const struct sight_crash *crash = &report->frozen.crash;
    return !report->has_crashing_thread &&
           (crash->tid == crash->pid ? thread->main : thread->tid == (uint32_t)crash->tid);
}

static void write_ruby_thread(struct report *report, const struct sight_vm_thread *thread)
{
    bool crashed = has_crashed(report, thread);
    struct sight_event event = { .activity = (uint8_t)activity_of(report, thread, crashed) };
    struct sight_raw_stack raw = { 0 };
    bool readable = sight_vm_read_stack(report->vm, thread->ec, &raw);
    if (readable) {
        struct sight_named_stack named = sight_vm_name_stack(report->vm, &report->catalog, &raw, 0);
        event.stack = named.stack;
        event.labels = named.labels;
    } else {
        event.stack =
            sight_intern_stack(&report->catalog, 0, sight_intern_marker(&report->catalog, SIGHT_MARKER_GAP));
        sight_writer_note(report->writer, "A thread's Ruby stack was too damaged to be read.");
    }
    sight_raw_stack_deinit(&raw);
    if (crashed)
        add_crash(report, &event, readable ? sight_vm_landmarks(report->vm) : NULL);

    char name[NAME_BYTES];
    char ractor_name[NAME_BYTES];
    sight_vm_thread_name(report->vm, thread, name, sizeof name);
    sight_vm_ractor_name(report->vm, thread->ractor, ractor_name, sizeof ractor_name);
    struct sight_thread_info info = { .tid = crashed ? (uint32_t)report->frozen.crash.tid : thread->tid,
                                      .ractor = thread->ractor_id,
                                      .main = thread->main,
                                      .name = name,
                                      .ractor_name = ractor_name };
    write_thread(report, info, event);
}

static void write_threads(struct report *report)
{
    struct sight_frozen *frozen = &report->frozen;
    report->vm = frozen->crash.vm ? sight_vm_open_copy(&frozen->memory, frozen->crash.vm, NULL) : NULL;
    struct sight_vm_threads list = { 0 };
    if (!report->vm) {
        sight_writer_note(report->writer, "Ruby frames are missing: this Ruby's VM could not be read.");
    } else {
        sight_vm_on_library(report->vm, sight_library_of, &frozen->mappings);
        sight_writer_property(report->writer, SIGHT_PROPERTY_RUBY, sight_vm_version(report->vm));
        if (!sight_vm_list_threads(report->vm, &list))
            sight_writer_note(report->writer, "Threads may be missing: Ruby's list of them was not whole.");
    }
    SIGHT_EACH (thread, &list.threads)
        write_ruby_thread(report, thread);
    SIGHT_FREE(&list.threads);
    if (report->has_crashing_thread)
        return;
    struct sight_event event = { .activity = SIGHT_ACTIVITY_NATIVE };
    add_crash(report, &event, NULL);
    struct sight_thread_info info = { .tid = (uint32_t)frozen->crash.tid,
                                      .main = frozen->crash.tid == frozen->crash.pid };
    info.name = info.main ? NULL : "(native thread)";
    write_thread(report, info, event);
}

static void write_properties(struct report *report)
{
    const struct sight_mappings *mappings = &report->frozen.mappings;
    struct sight_buffer libraries = { 0 };
    const struct sight_mapping *last = NULL;
    SIGHT_EACH (mapping, &mappings->list) {
        const struct sight_mapping *base =
            mapping->executable ? sight_mappings_base(mappings, mapping) : NULL;
        if (!base || base == last || (base->path[0] != '/' && strcmp(base->path, "[vdso]") != 0))
            continue;
        sight_buffer_printf(&libraries, "0x%012" PRIx64 " %s%s\n", base->start, base->path,
                            base->deleted ? " (deleted)" : "");
        last = base;
    }
    sight_writer_property(report->writer, SIGHT_PROPERTY_LIBRARIES, sight_buffer_string(&libraries));
    sight_buffer_deinit(&libraries);

    char text[PATH_MAX];
    sight_process_title(report->frozen.crash.pid, text, sizeof text);
    sight_writer_this_host(report->writer);
    sight_writer_property(report->writer, SIGHT_PROPERTY_TITLE, text);
    if (getcwd(text, sizeof text))
        sight_writer_property(report->writer, SIGHT_PROPERTY_DIRECTORY, text);
}

static bool write_report(struct report *report, struct sight_error *err)
{
    const struct sight_crash *crash = &report->frozen.crash;
    struct sight_process_info process = { .pid = (uint64_t)crash->pid,
                                          .birth = sight_process_birth(crash->pid),
                                          .image = crash->time_ns,
                                          .started_ns = crash->time_ns };
    if (!sight_catalog_init(&report->catalog) ||
        !(report->writer = sight_writer_create(&report->catalog, &process)))
        return sight_fail_memory(err);
    write_properties(report);
    write_threads(report);
    sight_writer_end(report->writer);
    struct sight_buffer chunks = { 0 };
    bool written = (sight_writer_flush(report->writer, crash->time_ns, &chunks) || sight_fail_memory(err)) &&
                   sight_file_create(crash->path, sight_directory_mode_for(crash->path), &chunks, err);
    sight_buffer_deinit(&chunks);
    return written;
}

bool sight_crash_report(struct sight_error *err)
{
    // All else stays blocked, as it was in the handler.
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    alarm(LIFETIME_SECONDS);

    struct report report = { 0 };
    bool written = sight_frozen_open(&report.frozen, STDIN_FILENO, err) && write_report(&report, err);
    sight_vm_destroy(report.vm);
    sight_writer_destroy(report.writer);
    sight_catalog_deinit(&report.catalog);
    sight_frozen_close(&report.frozen);
    return written;
}
