#include "cli/launch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "profile/chunk.h"

static bool is_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) {
        errno = EISDIR;
        return false;
    }
    return access(path, X_OK) == 0;
}

static bool search_path(const char *name, char *path, size_t size)
{
    const char *directories = getenv("PATH");
    int reason = ENOENT;
    for (const char *at = directories ? directories : "/usr/local/bin:/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        (void)snprintf(path, size, "%.*s/%s", length ? length : 1, length ? at : ".", name);
        if (is_runnable(path))
            return true;
        if (errno == EACCES && access(path, F_OK) == 0)
            reason = EACCES;
        at += length;
        if (!*at)
            break;
    }
    errno = reason;
    return false;
}

// 0 for a file that cannot be read.
static size_t read_start(const char *path, char *bytes, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return 0;
    ssize_t got = read(fd, bytes, size);
    close(fd);
    return got > 0 ? (size_t)got : 0;
}

bool sight_program_check(const char *name, struct sight_error *err)
{
    char found[PATH_MAX];
    bool is_path = strchr(name, '/') != NULL;
    if (!(is_path ? is_runnable(name) : search_path(name, found, sizeof found))) {
        if (errno == ENOENT && !is_path)
            sight_fail(err, SIGHT_NOT_FOUND, "cannot run \"%s\": command not found", name);
        else
            sight_fail_errno(err, "cannot run \"%s\"", name);
        const char *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, ".rb") == 0 && access(name, R_OK) == 0)
            return sight_advise(err, "To run a script, name its interpreter: ruby %s", name);
        return sight_advise(err, "Check the command's name, its permissions and PATH.");
    }
    char line[256] = { 0 };
    if (read_start(is_path ? name : found, line, sizeof line - 1) < 2 || strncmp(line, "#!", 2) != 0)
        return true;
    char *interpreter = line + 2 + strspn(line + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return !*interpreter || is_runnable(interpreter) ||
           sight_fail_errno(err, "cannot run \"%s\", the interpreter of %s", interpreter, name);
}

bool sight_program_check_output(const char *out, char **program, struct sight_error *err)
{
    struct stat output;
    if (!out || stat(out, &output) != 0 || !S_ISREG(output.st_mode) || !output.st_size)
        return true;
    char start[64];
    if (sight_chunk_recognize(start, read_start(out, start, sizeof start)))
        return true;
    for (struct stat input; *program; program++) {
        if (stat(*program, &input) == 0 && input.st_dev == output.st_dev && input.st_ino == output.st_ino) {
            sight_fail(err, SIGHT_USAGE, "the recording would overwrite %s, which the command uses", out);
            return sight_advise(err, "Give -o another file.");
        }
    }
    return true;
}
