#include "native/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/zlib.h"

#define DEBUG_ROOT "/usr/lib/debug"

// What tells the right file from a stale one: the build id where there is one, else the checksum.
struct wanted {
    const void *build_id;
    ssize_t build_id_size;
    GElf_Word crc;
    pid_t pid;
};

struct sight_elf_file sight_elf_file_begin(int fd)
{
    if (fd < 0)
        return (struct sight_elf_file){ 0 };
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf && elf_kind(elf) == ELF_K_ELF)
        return (struct sight_elf_file){ elf, fd };
    elf_end(elf);
    close(fd);
    return (struct sight_elf_file){ 0 };
}

void sight_elf_file_settle(struct sight_elf_file *file)
{
    if (!file->elf || file->fd < 0)
        return;
    elf_cntl(file->elf, ELF_C_FDDONE);
    close(file->fd);
    file->fd = -1;
}

void sight_elf_file_end(struct sight_elf_file *file)
{
    sight_elf_file_settle(file);
    elf_end(file->elf);
    *file = (struct sight_elf_file){ 0 };
}

static bool is_wanted(const struct sight_elf_file *file, const struct wanted *wanted)
{
    if (wanted->build_id_size > 0) {
        const void *id;
        return dwelf_elf_gnu_build_id(file->elf, &id) == wanted->build_id_size &&
               memcmp(id, wanted->build_id, (size_t)wanted->build_id_size) == 0;
    }
    uint8_t block[8192];
    unsigned long crc = 0;
    ssize_t size;
    for (off_t at = 0; (size = pread(file->fd, block, sizeof block, at)) > 0; at += size)
        crc = crc32(crc, block, (unsigned)size);
    return crc == wanted->crc;
}

// Empties `path`.
static struct sight_elf_file try_path(struct sight_buffer *path, const struct wanted *wanted)
{
    struct sight_elf_file file = { 0 };
    for (int in_target = wanted->pid != 0; in_target >= 0 && !file.elf; in_target--) {
        struct sight_buffer whole = { 0 };
        if (in_target)
            sight_buffer_printf(&whole, "/proc/%d/root", wanted->pid);
        sight_buffer_text(&whole, sight_buffer_string(path));
        const char *name = sight_buffer_string(&whole);
        struct stat status;
        if (stat(name, &status) == 0 && S_ISREG(status.st_mode))
            file = sight_elf_file_begin(open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
        if (file.elf && !is_wanted(&file, wanted))
            sight_elf_file_end(&file);
        sight_buffer_deinit(&whole);
    }
    sight_buffer_deinit(path);
    *path = (struct sight_buffer){ 0 };
    return file;
}

static struct sight_elf_file try_build_id(const struct wanted *wanted)
{
    if (wanted->build_id_size < 2 || wanted->build_id_size > 64)
        return (struct sight_elf_file){ 0 };
    struct sight_buffer path = { 0 };
    sight_buffer_text(&path, DEBUG_ROOT "/.build-id/");
    for (ssize_t i = 0; i < wanted->build_id_size; i++)
        sight_buffer_printf(&path, "%02x%s", ((const uint8_t *)wanted->build_id)[i], i ? "" : "/");
    sight_buffer_text(&path, ".debug");
    return try_path(&path, wanted);
}

struct sight_elf_file sight_debug_file_find(Elf *binary, const char *path, pid_t pid)
{
    static const struct {
        const char *before, *after; // the binary's directory
    } places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_ROOT, "" } };

    struct wanted wanted = { .pid = pid };
    wanted.build_id_size = dwelf_elf_gnu_build_id(binary, &wanted.build_id);
    struct sight_elf_file file = try_build_id(&wanted);
    const char *link = dwelf_elf_gnu_debuglink(binary, &wanted.crc);
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; link && slash && !file.elf && i < SIGHT_COUNT(places); i++) {
        struct sight_buffer place = { 0 };
        sight_buffer_printf(&place, "%s%.*s%s/%s", places[i].before, (int)(slash - path), path,
                            places[i].after, link);
        // A debug file may bear its binary's name.
        if (strcmp(sight_buffer_string(&place), path) != 0)
            file = try_path(&place, &wanted);
        sight_buffer_deinit(&place);
    }
    return file;
}

// Appends the directory that an open file really lies in, with its slash.
static void append_directory(struct sight_buffer *out, int fd)
{
    char link[32];
    char path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, sizeof path);
    while (size > 0 && path[size - 1] != '/')
        size--;
    sight_buffer_append(out, path, (size_t)SIGHT_MAX(size, 0));
}

bool sight_debug_file_find_shared(Dwarf *dwarf, int fd, pid_t pid, struct sight_elf_file *shared)
{
    struct wanted wanted = { .pid = pid };
    const char *name;
    wanted.build_id_size = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &wanted.build_id);
    if (wanted.build_id_size <= 0)
        return false;
    *shared = try_build_id(&wanted);
    if (shared->elf)
        return true;
    struct sight_buffer path = { 0 };
    if (name[0] != '/')
        append_directory(&path, fd);
    sight_buffer_text(&path, name);
    *shared = try_path(&path, &wanted);
    return true;
}
