#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/commands/record_export.h"
#include "cli/commands/record_target.h"
#include "cli/interrupts.h"
#include "cli/launch/launch.h"
#include "cli/reporting.h"
#include "cli/terminal.h"
#include "os/task.h"
#include "record/appender.h"

enum {
    FLUSH_INTERVAL_MS = 1000,
    PROGRESS_INTERVAL_MS = 250,
    DAEMON_PATIENCE_MS = 200, // for a process that is left behind to turn out to be a Ruby
};

struct session {
    struct sight_recorder_options options;
    struct sight_export export;
    struct sight_recorder *recorder;
    struct sight_child child; // its pid is 0 for a process that was running already; its output serves both
    pid_t pid;
    uint64_t duration_ns, command_ended_ns;
    uint64_t stepped_ns; // when the last step began; time that we overslept since was no search
    bool quiet, shows_progress, told_of_daemon;
    bool refused; // a Ruby was found and could not be read
};

static void clear_progress(const struct session *session)
{
    if (session->shows_progress)
        (void)fputs("\r\033[K", stderr);
}

static void show_progress(const struct session *session, uint64_t elapsed_ns)
{
    if (!session->shows_progress || tcgetpgrp(STDERR_FILENO) != getpgrp())
        return;
    struct sight_recorder_counts counts = sight_recorder_counts(session->recorder);
    char limit[40] = "";
    if (session->duration_ns)
        (void)snprintf(limit, sizeof limit, " of %g", (double)session->duration_ns / SIGHT_SECOND);
    (void)fprintf(stderr, "\rRecording %zu process%s: %u%s s, %s samples. Ctrl-C saves.\033[K",
                  counts.attached, counts.attached == 1 ? "" : "es", (unsigned)(elapsed_ns / SIGHT_SECOND),
                  limit, sight_amount_count((double)counts.samples).text);
}

static void notify(void *context, pid_t pid, const struct sight_error *what)
{
    struct session *session = context;
    bool came_or_went = what->code == SIGHT_NOT_FOUND;
    session->refused |= !came_or_went;
    if (came_or_went && (session->child.pid || pid != session->pid))
        return;
    clear_progress(session);
    sight_warn_error(what);
}

// With --subprocesses, the Rubies that a command leaves behind are recorded until they end, unless the user
// has asked to end.
static bool is_command_over(struct session *session, uint64_t now_ns, uint64_t *attached_ns)
{
    if (!session->child.ended) {
        *attached_ns = now_ns;
        if (!sight_child_poll(&session->child))
            return false;
        if (!session->options.children || session->child.asked_to_end)
            return true;
        sight_catch_interrupts();
        session->command_ended_ns = now_ns;
    }
    struct sight_recorder_counts counts = sight_recorder_counts(session->recorder);
    if (counts.attached)
        *attached_ns = now_ns;
    if (counts.attached && !session->told_of_daemon &&
        now_ns - session->command_ended_ns > DAEMON_PATIENCE_MS * SIGHT_MS) {
        session->told_of_daemon = true;
        clear_progress(session);
        if (!session->quiet)
            sight_warn("the command has ended, and a Ruby that it started runs on; Ctrl-C saves");
    }
    return sight_interrupted() || !counts.followed ||
           SIGHT_EXCESS(session->stepped_ns, *attached_ns) > DAEMON_PATIENCE_MS * SIGHT_MS;
}

static bool is_over(struct session *session, uint64_t now_ns, uint64_t *attached_ns)
{
    if (session->child.pid)
        return is_command_over(session, now_ns, attached_ns);
    return sight_interrupted() ||
           sight_record_is_over(session->recorder, session->options.children, now_ns, attached_ns);
}

static bool save(const struct session *session, enum sight_flush flush, struct sight_appender *appender,
                 struct sight_error *err)
{
    struct sight_buffer chunks = { 0 };
    bool ok = sight_recorder_flush(session->recorder, flush, &chunks, err) &&
              sight_appender_write(appender, &chunks, err);
    sight_buffer_deinit(&chunks);
    return ok;
}

static bool record(struct session *session, struct sight_error *err)
{
    struct sight_appender appender;
    if (!sight_appender_adopt(&appender, session->child.output.fd, session->child.output.path, err))
        return false;
    (void)signal(SIGXFSZ, SIG_IGN);
    uint64_t start_ns = sight_now_ns();
    uint64_t end_ns = session->duration_ns ? start_ns + session->duration_ns : UINT64_MAX;
    uint64_t flushed_ns = start_ns;
    uint64_t attached_ns = start_ns;
    uint64_t progress_ns = 0;
    bool ok = true;
    for (uint64_t now_ns = start_ns; ok && now_ns < end_ns && !is_over(session, now_ns, &attached_ns);) {
        if (now_ns - progress_ns >= PROGRESS_INTERVAL_MS * SIGHT_MS) {
            show_progress(session, now_ns - start_ns);
            progress_ns = now_ns;
        }
        session->stepped_ns = now_ns;
        ok = sight_recorder_step(session->recorder, end_ns, err);
        now_ns = sight_now_ns();
        if (ok && now_ns - flushed_ns >= FLUSH_INTERVAL_MS * SIGHT_MS) {
            ok = save(session, SIGHT_FLUSH_CONTINUE, &appender, err);
            flushed_ns = now_ns;
        }
    }
    clear_progress(session);
    ok = save(session, SIGHT_FLUSH_END, &appender, ok ? err : NULL) && ok;
    sight_appender_close(&appender);
    return ok;
}

// Whatever went wrong, what was recorded is kept and shown.
static bool record_and_report(struct session *session, struct sight_error *err)
{
    bool ok = record(session, err);
    if (ok && !sight_recorder_counts(session->recorder).ever_attached) {
        ok = sight_fail(err, SIGHT_NOT_FOUND, "nothing was recorded: %s",
                        session->refused ? "its Ruby could not be read" : "no Ruby was seen running");
        if (!session->refused)
            sight_advise(err, "It may not be a Ruby, or have ended within milliseconds. For a program that "
                              "short, use `rbsight run`.");
    }
    if (sight_output_is_empty(&session->child.output)) {
        sight_output_discard(&session->child.output);
        return ok;
    }
    if (!ok && !err->advice[0])
        sight_advise(err, "What was recorded until then is in %s.", session->child.output.name);
    if (ok)
        sight_output_announce(&session->child.output, session->quiet);
    return ok && sight_export_write(&session->export, &session->child.output, session->quiet, err);
}

static int record_process(struct session *session, struct sight_error *err)
{
    struct sight_output *output = &session->child.output;
    char title[PATH_MAX];
    session->shows_progress = !session->quiet && sight_takes_escapes(STDERR_FILENO);
    session->recorder = sight_record_process(&session->options, session->pid, err);
    if (!session->recorder)
        return -1;
    sight_catch_interrupts();
    sight_process_title(session->pid, title, sizeof title);
    title[strcspn(title, " :")] = '\0';
    if (!sight_output_create(output, session->export.recording, title, session->pid, err))
        return -1;
    return record_and_report(session, err) ? 0 : -1;
}

static int record_command(struct session *session, const struct sight_arguments *arguments,
                          struct sight_error *err)
{
    struct sight_child *child = &session->child;
    struct sight_child_options launch = { .program = arguments->program,
                                          .out = session->export.recording,
                                          .as_sudo_caller = !sight_option_given(arguments, "no-drop-root") };
    session->options.through_wrappers = true;
    session->recorder = sight_recorder_create(&session->options, err);
    if (!session->recorder || !sight_child_start(child, &launch, err))
        return -1;
    sight_raise_file_limit();
    // A line that is drawn again and again would run into the command's own output.
    session->shows_progress = !session->quiet && sight_takes_escapes(STDERR_FILENO) && !isatty(STDOUT_FILENO);
    if (!session->quiet && isatty(STDERR_FILENO) && !session->shows_progress)
        sight_warn("recording process %d until it ends", child->pid);
    bool ok = sight_recorder_follow(session->recorder, child->pid, err) && record_and_report(session, err);
    if (!ok)
        sight_warn_error(err);
    sight_child_wait(child);
    int status = sight_child_pass_status(child);
    return status || ok ? status : SIGHT_EXIT_FAILURE;
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    struct session session = { .quiet = sight_option_given(arguments, "quiet") };
    if (!sight_read_pid(arguments, &session.pid, err) ||
        !sight_read_recorder_options(arguments, &session.options, &session.duration_ns, err) ||
        !sight_export_plan(&session.export, arguments, err))
        return -1;
    if (!session.pid == !arguments->program) {
        sight_fail(err, SIGHT_USAGE, "give either -p PID or a command after --");
        return -1;
    }
    session.options.notify = notify;
    session.options.context = &session;
    int status = session.pid ? record_process(&session, err) : record_command(&session, arguments, err);
    sight_recorder_destroy(session.recorder);
    return status;
}

static const char *engine_choice(size_t index)
{
    static const char *const names[] = { "poll", "bpf" };
    return index < SIGHT_COUNT(names) ? names[index] : NULL;
}

static const struct sight_option options[] = {
    SIGHT_OPTION_PID,
    { .name = "out",
      .letter = 'o',
      .alias = "output",
      .value = "FILE",
      .help =
          "Save the recording here (default: COMMAND-PID.rbsight); with a format or its suffix, the report" },
    { .name = "format",
      .letter = 'f',
      .value = "FORMAT",
      .help = "Also write a report",
      .choice = sight_format_choice },
    { .name = "metric",
      .letter = 'm',
      .value = "METRIC",
      .help = "What that report shows",
      .choice = sight_metric_name },
    SIGHT_RECORDER_OPTIONS,
    { .name = "quiet", .letter = 'q', .alias = "silent", .help = "Print no progress and no summary" },
    SIGHT_STACK_OPTIONS,
    { .name = "engine", .value = "ENGINE", .help = "How to sample (default: poll)", .choice = engine_choice },
    { .name = "on-cpu", .letter = 'c', .help = "Leave out the time of threads that wait" },
    { .name = "raw-file", .value = "FILE", .help = "Save the recording here, when -o names a report" },
    { .name = "no-drop-root", .letter = 'n', .help = "Under sudo, run the command as root" },
    SIGHT_OPTION_FORCE_VERSION,
    { .name = "flame-min-width", .value = "PERCENT", .help = "Leave narrower boxes out of a flame graph" },
    { .name = "file", .value = "FILE" },
    { 0 },
};

const struct sight_command sight_command_record = {
    .name = "record",
    .library = "elfutils",
    .usage = "[OPTIONS] (-p PID | -- COMMAND...)",
    .summary = "Profile a running Ruby from outside",
    .description =
        "The process needs no gem and is not paused. The recording has CPU and wall time for every "
        "thread. It ends after --duration, at Ctrl-C, or with the process.\n\n"
        "rbspy's command lines work too, including `-f FILE -o FORMAT`.",
    .options = options,
    .examples =
        (const struct sight_example[]){
            { "sudo rbsight record -p 4312 -d 30", "Record a running process for 30 seconds" },
            { "sudo rbsight record -p 4312 -s -o puma.svg",
              "Draw a flame graph of a server and its workers" },
            { "rbsight record -- ruby app.rb", "Record a command from its start" },
            { 0 },
        },
    .launch = SIGHT_LAUNCHES_FIRST_OPERAND,
    .run = run,
};
