#include "cli/serve/browser.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    WORDS_MAX = 32
};

// It gets a session of its own, so that Ctrl-C for rbsight leaves the user's browser running.
static bool start(char **words, struct sight_error *err)
{
    posix_spawnattr_t attributes;
    sigset_t defaults;
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGPIPE);
    if (posix_spawnattr_init(&attributes) != 0)
        return sight_fail_memory(err);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);
    pid_t pid;
    int reason = posix_spawnp(&pid, words[0], NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    errno = reason;
    return !reason || sight_fail_errno(err, "cannot start %s", words[0]);
}

// By convention a program and its arguments, where %s may stand for the address. No shell sees either.
static bool start_command(char *command, const char *address, struct sight_error *err)
{
    if (access(command, X_OK) == 0)
        return start((char *[]){ command, (char *)address, NULL }, err);
    char *words[WORDS_MAX + 2] = { 0 };
    size_t count = 0;
    bool placed = false;
    char *rest;
    for (char *word = strtok_r(command, " ", &rest); word && count < WORDS_MAX;
         word = strtok_r(NULL, " ", &rest)) {
        bool is_place = count && strcmp(word, "%s") == 0;
        words[count++] = is_place ? (char *)address : word;
        placed |= is_place;
    }
    words[count] = placed ? NULL : (char *)address;
    return count ? start(words, err) : sight_fail(err, SIGHT_NOT_FOUND, "BROWSER names no program");
}

static bool is_set(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value;
}

bool sight_browser_open(const char *address, struct sight_error *err)
{
    const char *chosen = getenv("BROWSER");
    if (!chosen || !*chosen) {
        struct utsname system;
        if (uname(&system) == 0 && strcmp(system.sysname, "Darwin") == 0)
            return start((char *[]){ "open", (char *)address, NULL }, err);
        if (is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"))
            return start((char *[]){ "xdg-open", (char *)address, NULL }, err);
        return sight_fail(err, SIGHT_NOT_FOUND, "there is no desktop here, and BROWSER is not set");
    }
    char *commands = strdup(chosen);
    if (!commands)
        return sight_fail_memory(err);
    bool started = false;
    char *rest = commands;
    while (rest && !started)
        started = start_command(strsep(&rest, ":"), address, err);
    free(commands);
    return started;
}
