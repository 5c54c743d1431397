#include "cli/interrupts.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t interrupted;

// Context: signal.
static void note_interrupt(int number)
{
    interrupted = number;
}

void sight_catch_interrupts(void)
{
    struct sigaction action = { .sa_handler = note_interrupt, .sa_flags = SA_RESTART };
    struct sigaction on_hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    // Under nohup, the recording is meant to outlive the terminal.
    if (sigaction(SIGHUP, NULL, &on_hangup) == 0 && on_hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    (void)signal(SIGPIPE, SIG_IGN);
}

bool sight_interrupted(void)
{
    return interrupted;
}
