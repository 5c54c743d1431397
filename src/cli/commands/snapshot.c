#include <string.h>
#include <unistd.h>

#include "attach/poll/snapshot.h"
#include "cli/commands/record_target.h"
#include "cli/terminal.h"
#include "os/replace.h"
#include "report/formats.h"
#include "report/snapshot.h"

static const char *format_choice(size_t index)
{
    static const char *const names[] = { "text", "json" };
    return index < SIGHT_COUNT(names) ? names[index] : NULL;
}

static struct sight_target *open_target(const struct sight_arguments *arguments, struct sight_error *err)
{
    const char *core = sight_option_text(arguments, "core");
    const char *forced_version = sight_option_text(arguments, "force-version");
    pid_t pid;
    if (!sight_read_pid(arguments, &pid, err))
        return NULL;
    if (!pid == !core) {
        sight_fail(err, SIGHT_USAGE, "give either -p PID or --core FILE");
        return NULL;
    }
    return core ? sight_target_open_core(core, forced_version, err)
                : sight_target_await(pid, forced_version, err);
}

static bool print(const struct sight_arguments *arguments, struct sight_profile *profile, bool json,
                  struct sight_error *err)
{
    struct sight_view_options options = { .color = sight_wants_color(STDOUT_FILENO) };
    if (sight_option_given(arguments, "on-cpu"))
        options.states = 1U << SIGHT_STATE_RUBY | 1U << SIGHT_STATE_NATIVE | 1U << SIGHT_STATE_GC |
                         1U << SIGHT_STATE_STARVED;
    struct sight_view view;
    struct sight_buffer text = { 0 };
    bool ok = sight_view_init(&view, profile, &options, err) &&
              (json ? sight_snapshot_write_json : sight_snapshot_write_text)(&view, &text, err) &&
              sight_file_replace("/dev/stdout", &text, err);
    sight_buffer_deinit(&text);
    sight_view_deinit(&view);
    return ok;
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    const char *format = sight_option_text(arguments, "format");
    bool json = format && strcmp(format, "json") == 0;
    if (format && !json && strcmp(format, "text") != 0) {
        sight_fail(err, SIGHT_USAGE, "--format takes text or json, not \"%s\"", format);
        return -1;
    }
    struct sight_stack_options options;
    struct sight_target *target =
        sight_read_stack_options(arguments, &options, err) ? open_target(arguments, err) : NULL;
    if (!target)
        return -1;
    struct sight_profile profile;
    bool ok = (sight_profile_init(&profile) || sight_fail_memory(err)) &&
              sight_snapshot_take(target, options, &profile, err) && print(arguments, &profile, json, err);
    sight_profile_deinit(&profile);
    sight_target_destroy(target);
    return ok ? 0 : -1;
}

const struct sight_command sight_command_snapshot = {
    .name = "snapshot",
    .library = "elfutils",
    .usage = "(-p PID | --core FILE) [OPTIONS]",
    .summary = "Print every thread's stack, of a running Ruby or of a core",
    .description =
        "The process needs no gem and is not paused. Threads with the same stack are shown once. A "
        "thread that waits for a Mutex or the GVL is shown with its holder, and a circle of such "
        "waits is reported as a deadlock.",
    .options =
        (const struct sight_option[]){
            SIGHT_OPTION_PID,
            { .name = "core", .value = "FILE", .help = "Read a core from gcore or the kernel" },
            { .name = "format",
              .letter = 'f',
              .value = "FORMAT",
              .help = "What to print (default: text)",
              .choice = format_choice },
            { .name = "on-cpu", .letter = 'c', .help = "Leave out the threads that wait" },
            SIGHT_STACK_OPTIONS,
            SIGHT_OPTION_FORCE_VERSION,
            { 0 },
        },
    .examples =
        (const struct sight_example[]){
            { "sudo rbsight snapshot -p 4312", "See why a process hangs" },
            { "rbsight snapshot --core core.4312 --native", "See where a dead one stood, C frames included" },
            { 0 },
        },
    .run = run,
};
