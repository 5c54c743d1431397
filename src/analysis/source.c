#include "analysis/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"

enum {
    LARGEST_SOURCE_BYTES = 16 << 20,
};

// The recording may name anything: a pipe or a device must not hang the report.
static FILE *open_source(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    FILE *file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
                         status.st_size <= LARGEST_SOURCE_BYTES
                     ? fdopen(fd, "r")
                     : NULL;
    if (!file && fd >= 0)
        close(fd);
    return file;
}

FILE *sight_source_open(const struct sight_view *view, const char *name)
{
    FILE *file = NULL;
    if (*name != '/' && view->profile->processes.last) {
        struct sight_buffer path = { 0 };
        const char *directory = sight_process_property(view->profile, 1, SIGHT_PROPERTY_DIRECTORY);
        sight_buffer_printf(&path, "%s/%s", *directory ? directory : ".", name);
        file = open_source(sight_buffer_string(&path));
        sight_buffer_deinit(&path);
    }
    return file ? file : open_source(name);
}
