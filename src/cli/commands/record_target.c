#include "cli/commands/record_target.h"

#include <string.h>
#include <sys/resource.h>

#include "base/clock.h"

enum {
    DEFAULT_RATE_HZ = 99,
    EXEC_PATIENCE_MS = 2000, // after an exec, for the new program to turn out to be a Ruby
};

bool sight_read_pid(const struct sight_arguments *arguments, pid_t *pid, struct sight_error *err)
{
    uint64_t number = 0;
    if (arguments->operands.count) {
        const char *word = arguments->operands.items[0];
        sight_fail(err, SIGHT_USAGE, "unexpected argument \"%s\"", word);
        return word[strspn(word, "0123456789")] ? false : sight_advise(err, "Give a process as -p %s.", word);
    }
    bool ok = sight_option_integer(arguments, "pid", 1, INT32_MAX, &number, err);
    *pid = (pid_t)number;
    return ok;
}

bool sight_read_stack_options(const struct sight_arguments *arguments, struct sight_stack_options *options,
                              struct sight_error *err)
{
    *options = (struct sight_stack_options){ .pause = sight_option_given(arguments, "pause"),
                                             .native = sight_option_given(arguments, "native"),
                                             .all_frames = sight_option_text(arguments, "native") != NULL };
    if (!sight_option_word(arguments, "native", "all", err))
        return false;
    // The kernel copies a stack without stopping its thread.
    const char *engine = sight_option_text(arguments, "engine");
    bool pauses = (options->pause || options->native) && !(engine && strcmp(engine, "bpf") == 0);
    if (pauses && sight_option_given(arguments, "nonblocking"))
        return sight_fail(err, SIGHT_USAGE, "--%s pauses the process, which --nonblocking forbids",
                          options->pause ? "pause" : "native");
    return true;
}

static bool pick_engine(const char *name, const struct sight_engine **engine, struct sight_error *err)
{
    *engine = &sight_engine_poll;
    if (!name || strcmp(name, "poll") == 0)
        return true;
    if (strcmp(name, "bpf") != 0)
        return sight_fail(err, SIGHT_USAGE, "--engine takes poll or bpf, not \"%s\"", name);
    *engine = &sight_engine_bpf;
    return sight_optional_require("libbpf", "--engine bpf", err);
}

bool sight_read_recorder_options(const struct sight_arguments *arguments,
                                 struct sight_recorder_options *options, uint64_t *duration_ns,
                                 struct sight_error *err)
{
    uint64_t rate_hz = DEFAULT_RATE_HZ;
    double seconds = 0;
    *options =
        (struct sight_recorder_options){ .sampling.on_cpu = sight_option_given(arguments, "on-cpu"),
                                         .forced_version = sight_option_text(arguments, "force-version"),
                                         .children = sight_option_given(arguments, "subprocesses") };
    if (!sight_option_integer(arguments, "rate", 1, SIGHT_RATE_MAX_HZ, &rate_hz, err) ||
        !sight_option_number(arguments, "duration", 0.001, 1e9, &seconds, err) ||
        !sight_read_stack_options(arguments, &options->sampling.stacks, err))
        return false;
    struct sight_layout layout;
    if (options->forced_version && !sight_layout_find(options->forced_version, SIGHT_VM_X86_64, &layout))
        return sight_fail(err, SIGHT_USAGE,
                          "--force-version takes a Ruby that rbsight knows, such as 3.4.1, not \"%s\"",
                          options->forced_version);
    options->sampling.rate_hz = (uint32_t)rate_hz;
    *duration_ns = (uint64_t)(seconds * (double)SIGHT_SECOND);
    return pick_engine(sight_option_text(arguments, "engine"), &options->engine, err);
}

void sight_raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

struct sight_recorder *sight_record_process(const struct sight_recorder_options *options, pid_t pid,
                                            struct sight_error *err)
{
    sight_raise_file_limit();
    struct sight_target *target =
        (options->children ? sight_target_attach : sight_target_await)(pid, options->forced_version, err);
    struct sight_process_facts facts;
    if (!target && !(options->children && err->code == SIGHT_NOT_FOUND && sight_process_facts(pid, &facts) &&
                     !facts.ended))
        return NULL;
    struct sight_recorder *recorder = sight_recorder_create(options, err);
    if (!recorder)
        sight_target_destroy(target);
    else if (target ? sight_recorder_adopt(recorder, target, err) : sight_recorder_follow(recorder, pid, err))
        return recorder;
    sight_recorder_destroy(recorder);
    return NULL;
}

bool sight_record_is_over(struct sight_recorder *recorder, bool children, uint64_t now_ns,
                          uint64_t *attached_ns)
{
    struct sight_recorder_counts counts = sight_recorder_counts(recorder);
    if (counts.attached || children)
        *attached_ns = now_ns;
    return !counts.followed || now_ns - *attached_ns > EXEC_PATIENCE_MS * SIGHT_MS;
}
