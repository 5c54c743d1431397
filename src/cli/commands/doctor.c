#include "cli/commands/doctor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "attach/poll/diagnose.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/launch/launch.h"
#include "cli/launch/library.h"
#include "import/load.h"
#include "report/formats.h"

struct trial {
    char library[PATH_MAX];
    int messages; // where its stderr goes
};

static bool prepare_trial(const char *recording, const void *context)
{
    const struct trial *trial = context;
    return dup2(trial->messages, STDERR_FILENO) >= 0 && setenv("RBSIGHT_OUT", recording, 1) == 0 &&
           sight_library_preload(trial->library);
}

static bool describe_trial(char *recording, struct sight_buffer *facts, struct sight_error *err)
{
    struct sight_profile profile = { 0 };
    bool loaded =
        sight_profile_load(&profile, &recording, 1, err) &&
        (profile.processes.last || sight_fail(err, SIGHT_INVALID, "a trial run recorded no process"));
    if (loaded)
        sight_buffer_printf(facts, "profiled Ruby %s, sampling by %s",
                            sight_process_property(&profile, 1, SIGHT_PROPERTY_RUBY),
                            sight_process_property(&profile, 1, SIGHT_PROPERTY_ENGINE));
    for (sight_id id = 1; loaded && id <= profile.notes.last; id++) {
        const char *note =
            sight_string(&profile.catalog, *(const sight_id *)sight_table_row(&profile.notes, id));
        if (strncmp(note, SIGHT_NOTE_SAFEPOINTS, strlen(SIGHT_NOTE_SAFEPOINTS)) == 0)
            sight_buffer_text(facts, note + strlen(SIGHT_NOTE_SAFEPOINTS));
    }
    sight_profile_deinit(&profile);
    return loaded;
}

static bool explain_trial(const struct trial *trial, struct sight_error *err)
{
    char said[400] = "";
    (void)!pread(trial->messages, said, sizeof said - 1, 0);
    said[strcspn(said, "\n")] = '\0';
    const char *reason = strstr(said, "unprofiled: ");
    sight_fail(err, SIGHT_UNSUPPORTED, "a trial run recorded nothing: %s",
               reason ? reason + strlen("unprofiled: ") : said);
    return sight_advise(
        err, "With the Ruby that you profile: gem install rbsight (in a checkout: make extension)");
}

static bool run_trial(const struct trial *trial, char *recording, struct sight_buffer *facts,
                      struct sight_error *err)
{
    struct sight_child child;
    struct sight_child_options options = {
        .program = (char *[]){ "ruby", "-e", "sleep 0.05", NULL },
        .out = recording,
        .prepare = prepare_trial,
        .context = trial,
    };
    if (!sight_child_start(&child, &options, err))
        return false;
    sight_child_wait(&child);
    return sight_output_is_empty(&child.output) ? explain_trial(trial, err)
                                                : describe_trial(recording, facts, err);
}

// Really profiles the Ruby on PATH.
static bool check_inside(struct sight_buffer *facts, struct sight_error *err)
{
    struct trial trial;
    if (!sight_library_find(trial.library, err))
        return false;
    char recording[PATH_MAX];
    const char *directory = getenv("TMPDIR");
    (void)snprintf(recording, sizeof recording, "%s/rbsight-XXXXXX",
                   directory && *directory ? directory : "/tmp");
    int fd = mkostemp(recording, O_CLOEXEC);
    if (fd < 0)
        return sight_fail_errno(err, "cannot write %s", recording);
    close(fd);
    FILE *messages = tmpfile();
    trial.messages = messages ? fileno(messages) : -1;
    bool works = messages ? run_trial(&trial, recording, facts, err)
                          : sight_fail_errno(err, "cannot start a trial run");
    if (messages)
        (void)fclose(messages);
    unlink(recording);
    return works;
}

static const struct check {
    const char *subject;
    const char *library, *needed_by; // an optional library, if any, and a command that needs it
    bool (*run)(struct sight_buffer *facts, struct sight_error *err); // NULL when the library is all it needs
} checks[] = {
    { "run, Ruby API", NULL, NULL, check_inside },
    { "record, snapshot, top", "elfutils", "record", sight_doctor_check_outside },
    { "native frames", "elfutils", "--native", NULL },
    { "agent", "libbpf", "agent", sight_doctor_check_bpf },
    { "push", "libcurl", "push", sight_doctor_check_push },
    { "other tools' JSON", "jansson", "report FILE.json", NULL },
    { "heap dumps", "yajl", "report DUMP", NULL },
};

static bool run_check(const struct check *check, struct sight_buffer *facts, struct sight_error *err)
{
    if (check->library && !sight_optional_require(check->library, check->needed_by, err))
        return false;
    if (check->run)
        return check->run(facts, err);
    sight_buffer_printf(facts, "built with %s", check->library);
    return true;
}

static void print_row(const char *verdict, const char *subject, const char *text)
{
    struct sight_buffer printable = { 0 };
    sight_text_printable(&printable, text);
    printf("%-4s%-24s%s\n", verdict, subject, sight_buffer_string(&printable));
    sight_buffer_deinit(&printable);
}

static void check_machine(void)
{
    struct utsname system = { 0 };
    uname(&system);
    printf("rbsight " SIGHT_VERSION " on %s %s, %s\n\n", system.sysname, system.release, system.machine);
    for (size_t i = 0; i < SIGHT_COUNT(checks); i++) {
        struct sight_buffer facts = { 0 };
        struct sight_error err = { 0 };
        bool works = run_check(&checks[i], &facts, &err);
        print_row(works ? "ok" : "no", checks[i].subject, works ? sight_buffer_string(&facts) : err.message);
        if (!works && err.advice[0])
            print_row("", "", err.advice);
        sight_buffer_deinit(&facts);
    }
}

static bool check_process(pid_t pid, struct sight_error *err)
{
    struct sight_buffer facts = { 0 };
    bool readable =
        sight_optional_require("elfutils", "doctor -p", err) && sight_diagnose_process(pid, &facts, err);
    printf("\n%s", sight_buffer_string(&facts));
    (void)fflush(stdout);
    sight_buffer_deinit(&facts);
    return readable;
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    uint64_t pid = 0;
    if (!sight_option_integer(arguments, "pid", 1, INT_MAX, &pid, err))
        return -1;
    if (arguments->operands.count) {
        sight_fail(err, SIGHT_USAGE, "doctor takes no \"%s\"; name a process with -p",
                   arguments->operands.items[0]);
        return -1;
    }
    check_machine();
    return !pid || check_process((pid_t)pid, err) ? 0 : -1;
}

const struct sight_command sight_command_doctor = {
    .name = "doctor",
    .usage = "[-p PID]",
    .summary = "Say what works on this machine, and how to get the rest",
    .description =
        "Profiles a trial run of the Ruby on PATH, and checks the optional libraries and your rights. "
        "It exits 1 only when the process of -p cannot be read.",
    .options =
        (const struct sight_option[]){
            { .name = "pid",
              .letter = 'p',
              .value = "PID",
              .help = "Also check that this process can be read" },
            { 0 },
        },
    .examples =
        (const struct sight_example[]){
            { "rbsight doctor", "Check this machine" },
            { "sudo rbsight doctor -p 4312", "Find out why a process cannot be recorded" },
            { 0 },
        },
    .run = run,
};
