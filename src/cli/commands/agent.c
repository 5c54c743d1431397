#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "attach/bpf/discovery.h"
#include "base/clock.h"
#include "cli/commands/doctor.h"
#include "cli/commands/record_target.h"
#include "cli/interrupts.h"
#include "cli/terminal.h"
#include "push/uploader.h"
#include "record/rotation.h"

#define DEFAULT_DIRECTORY "rbsight-recordings"

enum {
    DEFAULT_PERIOD_SECONDS = 60,
    FLUSH_INTERVAL_SECONDS = 10, // what a kill can lose
};

struct agent {
    struct sight_recorder_options options;
    struct sight_scope scope;
    struct sight_rotation rotation;
    uint64_t duration_ns, period_ns;
    bool quiet;

    struct sight_discovery *discovery;
    struct sight_recorder *recorder;
    struct sight_uploader *uploader; // NULL without --push
    uint64_t period_bytes;
    bool cannot_write, warned_of_size;
    struct sight_error last_refusal;
};

bool sight_doctor_check_bpf(struct sight_buffer *facts, struct sight_error *err)
{
    // With no process added, it samples nothing.
    void *engine = sight_engine_bpf.start(&(struct sight_engine_options){ .rate_hz = 1 }, err);
    if (!engine)
        return false;
    sight_engine_bpf.stop(engine);
    sight_buffer_text(facts, "the kernel accepts the BPF sampler");
    return true;
}

// ---- Options

static bool read_pids(const struct sight_arguments *arguments, sight_pids *pids, struct sight_error *err)
{
    if (!sight_read_pid(arguments, &(pid_t){ 0 }, err))
        return false;
    SIGHT_EACH (given, &arguments->options) {
        struct sight_arguments one = { .command = arguments->command, .options = { given, 1, 1 } };
        struct sight_process_facts facts;
        pid_t pid;
        if (!sight_read_pid(&one, &pid, err))
            return false;
        if (pid && (!sight_process_facts(pid, &facts) || facts.ended))
            return sight_fail(err, SIGHT_NOT_FOUND, "no such process: %d", pid);
        if (pid && !SIGHT_PUSH(pids, facts.pid))
            return sight_fail_memory(err);
    }
    return true;
}

static bool read_options(struct agent *agent, const struct sight_arguments *arguments,
                         struct sight_error *err)
{
    const char *directory = sight_option_text(arguments, "out");
    double period = DEFAULT_PERIOD_SECONDS;
    agent->rotation = (struct sight_rotation){ directory ? directory : DEFAULT_DIRECTORY,
                                               .max_bytes = SIGHT_SPOOL_DEFAULT_BYTES };
    if (!read_pids(arguments, &agent->scope.pids, err) ||
        !sight_read_recorder_options(arguments, &agent->options, &agent->duration_ns, err) ||
        !sight_option_number(arguments, "period", 0.1, 86400, &period, err) ||
        !sight_option_size(arguments, "max-size", &agent->rotation.max_bytes, err))
        return false;
    agent->period_ns = (uint64_t)(period * (double)SIGHT_SECOND);
    agent->scope.cgroup = sight_option_text(arguments, "cgroup");
    agent->quiet = sight_option_given(arguments, "quiet");
    agent->options.engine = &sight_engine_bpf;
    return true;
}

// ---- Output

static bool start_uploader(struct agent *agent, const struct sight_arguments *arguments,
                           struct sight_error *err)
{
    static struct sight_push_tally tally;
    struct sight_uploader_options options = { .destination = sight_option_text(arguments, "push"),
                                              .service = sight_option_text(arguments, "service"),
                                              .directory = agent->rotation.directory,
                                              .scan_interval_ns = agent->period_ns,
                                              .tally = &tally,
                                              .log = sight_warn_line };
    if (!options.destination)
        return true;
    agent->uploader = sight_uploader_create(&options, err);
    return agent->uploader != NULL;
}

// Processes come and go all day, and a server's workers are all refused for one reason.
static void notify(void *context, pid_t pid, const struct sight_error *what)
{
    struct agent *agent = context;
    if (what->code == SIGHT_NOT_FOUND)
        return;
    sight_warn("process %d is not recorded: %s", pid, what->message);
    if (what->advice[0] && strcmp(what->advice, agent->last_refusal.advice) != 0)
        sight_warn("%s", what->advice);
    agent->last_refusal = *what;
}

static void check_size(struct agent *agent)
{
    uint64_t bytes = sight_spool_bytes_taken(agent->rotation.file.path);
    if (bytes <= sight_rotation_kept_bytes(&agent->rotation) || agent->warned_of_size)
        return;
    agent->warned_of_size = true;
    struct sight_error trouble = { 0 };
    sight_fail(&trouble, SIGHT_USAGE,
               "one period took %" PRIu64
               " KB, more than --max-size leaves room for, so its recording and all older ones are removed",
               (bytes + 1023) / 1024);
    sight_advise(&trouble,
                 "Raise --max-size or shorten --period; until then, every period that large is lost.");
    sight_warn_error(&trouble);
}

static void end_period(struct agent *agent)
{
    if (agent->rotation.period == SIGHT_PERIOD_WRITTEN)
        check_size(agent);
    agent->period_bytes = 0;
    size_t unsent = sight_rotation_end_period(&agent->rotation);
    if (agent->uploader) {
        sight_uploader_count_trimmed(agent->uploader, unsent);
        sight_uploader_wake(agent->uploader);
    }
}

static bool save(struct agent *agent, enum sight_flush flush, struct sight_error *err)
{
    struct sight_buffer chunks = { 0 };
    struct sight_error trouble = { 0 };
    bool ok = sight_recorder_flush(agent->recorder, flush, &chunks, err);
    agent->period_bytes += chunks.size;
    if (chunks.size && sight_rotation_write(&agent->rotation, NULL, &chunks, &trouble))
        agent->cannot_write = false;
    sight_buffer_deinit(&chunks);
    if (flush != SIGHT_FLUSH_CONTINUE)
        end_period(agent);
    if (trouble.code && !agent->cannot_write)
        sight_warn("%s; samples are lost until a later period can be written", trouble.message);
    agent->cannot_write |= trouble.code != SIGHT_OK;
    return ok;
}

// ---- Running

static bool step(struct agent *agent, sight_pids *found, uint64_t deadline_ns, struct sight_error *err)
{
    sight_discovery_step(agent->discovery, sight_now_ns(), found);
    SIGHT_EACH (pid, found) {
        if (!sight_recorder_follow(agent->recorder, *pid, err))
            return false;
    }
    return sight_recorder_step(agent->recorder, deadline_ns, err);
}

static bool record(struct agent *agent, struct sight_error *err)
{
    uint64_t now_ns = sight_now_ns();
    uint64_t end_ns = agent->duration_ns ? now_ns + agent->duration_ns : UINT64_MAX;
    uint64_t period_end_ns = now_ns + agent->period_ns;
    uint64_t flush_ns = now_ns + FLUSH_INTERVAL_SECONDS * SIGHT_SECOND;
    sight_pids found = { 0 };
    bool ok = true;
    while (ok && !sight_interrupted() && !sight_discovery_is_over(agent->discovery)) {
        ok = step(agent, &found, SIGHT_MIN(end_ns, period_end_ns), err);
        now_ns = sight_now_ns();
        if (!ok || now_ns >= end_ns)
            break;
        bool period_over = now_ns >= period_end_ns;
        if (!period_over && (now_ns < flush_ns || period_end_ns - now_ns < SIGHT_SECOND))
            continue;
        bool full = sight_period_is_full(agent->period_bytes, agent->rotation.max_bytes);
        ok = save(agent, period_over || full ? SIGHT_FLUSH_RESTART : SIGHT_FLUSH_CONTINUE, err);
        flush_ns = now_ns + FLUSH_INTERVAL_SECONDS * SIGHT_SECOND;
        if (period_over)
            period_end_ns += ((now_ns - period_end_ns) / agent->period_ns + 1) * agent->period_ns;
    }
    SIGHT_FREE(&found);
    return save(agent, SIGHT_FLUSH_END, ok ? err : NULL) && ok;
}

static bool start(struct agent *agent, const struct sight_arguments *arguments, struct sight_error *err)
{
    agent->options.notify = notify;
    agent->options.context = agent;
    sight_raise_file_limit();
    sight_catch_interrupts();
    (void)signal(SIGXFSZ, SIG_IGN);
    return start_uploader(agent, arguments, err) &&
           (agent->discovery = sight_discovery_create(&agent->scope, err)) &&
           (agent->recorder = sight_recorder_create(&agent->options, err)) &&
           sight_rotation_check(&agent->rotation, err);
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    struct agent agent = { 0 };
    bool ok = read_options(&agent, arguments, err) && start(&agent, arguments, err);
    if (ok && !agent.quiet)
        sight_warn("recording into %s, a file every %g s", agent.rotation.directory,
                   (double)agent.period_ns / SIGHT_SECOND);
    ok = ok && record(&agent, err);
    if (ok && agent.cannot_write)
        ok = sight_fail(err, SIGHT_SYSTEM, "the last samples could not be written to %s",
                        agent.rotation.directory);
    if (ok && !agent.quiet) {
        struct sight_recorder_counts counts = sight_recorder_counts(agent.recorder);
        sight_warn("recorded %zu Ruby process%s", counts.ever_attached,
                   counts.ever_attached == 1 ? "" : "es");
    }
    sight_recorder_destroy(agent.recorder);
    sight_discovery_destroy(agent.discovery);
    if (agent.uploader)
        sight_uploader_finish(agent.uploader);
    SIGHT_FREE(&agent.scope.pids);
    return ok ? 0 : -1;
}

static const struct sight_option options[] = {
    { .name = "pid",
      .letter = 'p',
      .value = "PID",
      .help = "Only this process and its descendants; may be repeated" },
    { .name = "cgroup", .value = "PATH", .help = "Only this cgroup and those below it" },
    { .name = "out",
      .letter = 'o',
      .alias = "output",
      .value = "DIR",
      .help = "Write the recordings here (default: " DEFAULT_DIRECTORY ")" },
    { .name = "period", .value = "SECONDS", .help = "Start a new recording this often (default: 60)" },
    { .name = "max-size",
      .value = "SIZE",
      .help = "Roll up old periods to stay within this (default: 100MB)" },
    { .name = "duration", .letter = 'd', .value = "SECONDS", .help = "Stop after this long" },
    { .name = "rate", .letter = 'r', .value = "HZ", .help = "Samples a second, up to 10000 (default: 99)" },
    { .name = "push", .value = "KIND=URL", .help = "Send each recording to pyroscope or otlp" },
    { .name = "service", .value = "NAME", .help = "File what is pushed under this name" },
    { .name = "native",
      .value = "all",
      .value_optional = true,
      .help = "Show C and kernel frames too; with all, the interpreter's own as well" },
    { .name = "on-cpu", .letter = 'c', .help = "Leave out the time of threads that wait" },
    { .name = "quiet", .letter = 'q', .help = "Print only trouble" },
    { 0 },
};

const struct sight_command sight_command_agent = {
    .name = "agent",
    .library = "libbpf",
    .usage = "[--pid PID]... [--cgroup PATH] [-o DIR] [OPTIONS]",
    .summary = "Record every Ruby on this host, from the kernel",
    .description =
        "It finds Ruby processes as they start, containers included, and needs nothing installed in them. "
        "They are never paused. Each period's recording holds all of them, with their commands and "
        "containers.\n\n"
        "It runs until interrupted, and needs root, or the capabilities that examples/rbsight-agent.service "
        "lists.",
    .options = options,
    .examples =
        (const struct sight_example[]){
            { "sudo rbsight agent -o /var/lib/rbsight", "Keep the latest 100 MB of recordings" },
            { "sudo rbsight agent --cgroup /sys/fs/cgroup/system.slice/puma.service -d 30",
              "Record one service for 30 seconds" },
            { "sudo rbsight agent --push pyroscope=http://localhost:4040", "Send each minute to Pyroscope" },
            { 0 },
        },
    .run = run,
};
