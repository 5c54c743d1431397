#include "cli/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/launch/program.h"
#include "cli/launch/sudo.h"
#include "os/identity.h"

struct recording {
    char path[PATH_MAX];
    struct sight_identity identity;
};

// Servers give even the signals of job control meanings of their own, such as adding a worker.
static const int passed_signals[] = { SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGALRM, SIGUSR1,
                                      SIGUSR2, SIGCONT, SIGWINCH, SIGTTIN, SIGTTOU, SIGTSTP };
static struct sigaction previous_actions[SIGHT_COUNT(passed_signals)];
static volatile sig_atomic_t child_pid, asked_to_end;

// A terminal signals its whole foreground group, except that a hangup goes to the session's leader alone.
static bool child_got_it_too(int number, const siginfo_t *info)
{
    if (info->si_code != SI_KERNEL)
        return info->si_pid == child_pid;
    if (number == SIGALRM || (number == SIGHUP && getsid(0) == getpid()))
        return false;
    return getpgid(child_pid) == getpgrp();
}

// Context: signal.
static void pass_signal_on(int number, siginfo_t *info, void *context)
{
    (void)context;
    int saved_errno = errno;
    if (number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM)
        asked_to_end = number;
    if (child_pid > 0 && !child_got_it_too(number, info))
        kill(child_pid, number);
    // The shell takes the terminal back only when it sees this process stop.
    if (info->si_code == SI_KERNEL && (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU))
        (void)raise(SIGSTOP);
    errno = saved_errno;
}

static void take_signals(pid_t pid)
{
    child_pid = pid;
    struct sigaction action = { .sa_sigaction = pass_signal_on, .sa_flags = SA_SIGINFO | SA_RESTART };
    for (size_t i = 0; i < SIGHT_COUNT(passed_signals); i++)
        sigaction(passed_signals[i], &action, &previous_actions[i]);
    (void)signal(SIGPIPE, SIG_IGN);
}

static void give_signals_back(void)
{
    child_pid = 0;
    for (size_t i = 0; i < SIGHT_COUNT(passed_signals); i++)
        sigaction(passed_signals[i], &previous_actions[i], NULL);
}

// The default name of the recording holds the child's pid, so the child waits to be told the path. If it
// cannot become the command, it answers with errno.
_Noreturn static void become_command(const struct sight_child_options *options, int channel)
{
    struct recording recording;
    if (recv(channel, &recording, sizeof recording, MSG_WAITALL) != sizeof recording)
        _exit(SIGHT_EXIT_FAILURE);
    if ((!options->as_sudo_caller || sight_sudo_become_caller()) &&
        (!options->prepare || (setenv("RBSIGHT_RUN", recording.identity.text, 1) == 0 &&
                               options->prepare(recording.path, options->context))))
        execvp(options->program[0], options->program);
    int reason = errno;
    send(channel, &reason, sizeof reason, MSG_NOSIGNAL);
    _exit(SIGHT_EXIT_FAILURE);
}

// No signal may fall between the fork and the handlers, and the child keeps the dispositions that we got.
static pid_t fork_command(const struct sight_child_options *options, const int channel[2])
{
    sigset_t all;
    sigset_t previous_mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &previous_mask);
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid > 0)
        take_signals(pid);
    else
        (void)signal(SIGCHLD, on_child);
    sigprocmask(SIG_SETMASK, &previous_mask, NULL);
    if (pid == 0) {
        close(channel[0]);
        become_command(options, channel[1]);
    }
    return pid;
}

static bool release_command(struct sight_child *child, const struct sight_child_options *options, int channel,
                            struct sight_error *err)
{
    struct sight_output *output = &child->output;
    if (!options->without_output &&
        !sight_output_create(output, options->out, options->program[0], child->pid, err))
        return false;
    struct recording recording = { .identity = sight_identity_of(output->fd) };
    memcpy(recording.path, output->path, sizeof recording.path);
    // Should a signal have killed the child by now, waiting for it will tell.
    send(channel, &recording, sizeof recording, MSG_NOSIGNAL);
    int reason;
    if (recv(channel, &reason, sizeof reason, MSG_WAITALL) != sizeof reason)
        return true;
    sight_output_discard(output);
    errno = reason;
    return sight_fail_errno(err, "cannot run \"%s\"", options->program[0]);
}

bool sight_child_start(struct sight_child *child, const struct sight_child_options *options,
                       struct sight_error *err)
{
    *child = (struct sight_child){ .output.fd = -1 };
    if (!options->program || !options->program[0])
        return sight_fail(err, SIGHT_USAGE, "no command to run; put one after --");
    if (!sight_program_check(options->program[0], err) ||
        !sight_program_check_output(options->out, options->program, err))
        return false;
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, channel) != 0)
        return sight_fail_errno(err, "cannot start a process");
    fcntl(channel[0], F_SETFD, FD_CLOEXEC);
    fcntl(channel[1], F_SETFD, FD_CLOEXEC);
    child->pid = fork_command(options, channel);
    bool started = child->pid > 0 || sight_fail_errno(err, "cannot start a process");
    close(channel[1]);
    started = started && release_command(child, options, channel[0], err);
    close(channel[0]);
    if (!started && child->pid > 0)
        sight_child_wait(child);
    return started;
}

static void note_end(struct sight_child *child, int wait_status)
{
    give_signals_back();
    child->ended = true;
    child->wait_status = wait_status;
    child->asked_to_end = asked_to_end;
}

static bool reap(struct sight_child *child, int flags)
{
    if (child->ended)
        return true;
    int status;
    pid_t pid = waitpid(child->pid, &status, flags);
    if (pid < 0 && errno != EINTR)
        note_end(child, SIGHT_EXIT_FAILURE << 8);
    else if (pid > 0 && (WIFEXITED(status) || WIFSIGNALED(status)))
        note_end(child, status);
    return child->ended;
}

bool sight_child_poll(struct sight_child *child)
{
    return reap(child, WNOHANG);
}

void sight_child_wait(struct sight_child *child)
{
    while (!reap(child, 0)) {
    }
}

int sight_child_pass_status(const struct sight_child *child)
{
    if (!WIFSIGNALED(child->wait_status))
        return WEXITSTATUS(child->wait_status);
    int number = WTERMSIG(child->wait_status);
    (void)fflush(NULL);
    // A core of ours could replace the program's.
    setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
    (void)signal(number, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    (void)raise(number);
    // The first process of a container cannot be killed this way.
    return 128 + number;
}
