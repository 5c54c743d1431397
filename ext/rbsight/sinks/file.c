#include "sinks/sinks.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "os/replace.h"
#include "record/appender.h"

const struct sight_sink sight_file_sink = { 0 };

struct file_outlet {
    struct sight_outlet outlet;
    enum sight_file_use use;
    struct sight_identity identity;
    struct sight_appender file;
    _Atomic bool opened;
    struct sight_error failure; // after one, chunks would lack their definitions
    char path[];
};

static int create_nameless(const char *first_choice)
{
    const char *const directories[] = { first_choice, "/tmp", "/dev/shm", "." };
    int fd = -1;
    for (size_t i = 0; fd < 0 && i < SIGHT_COUNT(directories); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/rbsight-XXXXXX", directories[i]);
        if ((fd = mkostemp(path, O_CLOEXEC)) >= 0)
            unlink(path);
    }
    return fd;
}

static bool open_file(struct file_outlet *outlet, bool forked, struct sight_error *err)
{
    bool nameless = outlet->use == SIGHT_FILE_NAMELESS;
    if (outlet->identity.text[0])
        return sight_appender_join(&outlet->file, outlet->path, outlet->identity, err);
    if (!nameless && (forked || outlet->use == SIGHT_FILE_APPEND))
        return sight_appender_open(&outlet->file, outlet->path, err);
    int fd = nameless
                 ? create_nameless(outlet->path)
                 : sight_file_renew(outlet->path, &(struct sight_file_options){ 0 }, &(bool){ false }, err);
    if (fd < 0)
        return nameless && sight_fail_errno(err, "cannot write a temporary file");
    bool adopted = sight_appender_adopt(&outlet->file, fd, nameless ? NULL : outlet->path, err);
    close(fd);
    return adopted;
}

// A forked child goes on with its parent's descriptor, and tries for itself where the parent has failed.
static bool open_outlet(struct sight_outlet *base, bool forked, struct sight_error *err)
{
    struct file_outlet *outlet = (struct file_outlet *)base;
    outlet->failure.code = SIGHT_OK;
    outlet->opened = outlet->opened || open_file(outlet, forked, &outlet->failure);
    *err = outlet->failure;
    return outlet->opened;
}

static bool write_parcel(struct sight_outlet *base, struct sight_parcel *parcel, struct sight_error *err)
{
    struct file_outlet *outlet = (struct file_outlet *)base;
    if (!outlet->failure.code && sight_appender_write(&outlet->file, &parcel->chunks, &outlet->failure))
        return true;
    *err = outlet->failure;
    return false;
}

static void close_outlet(struct sight_outlet *base, struct sight_buffer *contents)
{
    struct file_outlet *outlet = (struct file_outlet *)base;
    if (outlet->opened && outlet->use == SIGHT_FILE_NAMELESS)
        sight_appender_read_back(&outlet->file, contents);
    if (outlet->opened)
        sight_appender_close(&outlet->file);
    free(outlet);
}

struct sight_outlet *sight_file_outlet_create(const char *path, enum sight_file_use use, const char *identity)
{
    struct file_outlet *outlet = calloc(1, sizeof *outlet + strlen(path) + 1);
    if (!outlet)
        return NULL;
    outlet->outlet =
        (struct sight_outlet){ "the recording stops here", open_outlet, write_parcel, close_outlet, NULL };
    outlet->use = use;
    snprintf(outlet->identity.text, sizeof outlet->identity.text, "%s", identity);
    memcpy(outlet->path, path, strlen(path) + 1);
    return &outlet->outlet;
}
