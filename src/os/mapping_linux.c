#include "os/mapping.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "os/procfs.h"

enum {
    PAGE_BYTES = 4096,
    REBUILT_BYTES_MAX = 512 << 20,
};

static const char DELETED[] = " (deleted)";

bool sight_mappings_add(struct sight_mappings *mappings, struct sight_mapping mapping, const char *path,
                        size_t size)
{
    size_t suffix = sizeof DELETED - 1;
    mapping.deleted = size > suffix && memcmp(path + size - suffix, DELETED, suffix) == 0;
    mapping.path = strndup(path, mapping.deleted ? size - suffix : size);
    if (mapping.path && SIGHT_PUSH(&mappings->list, mapping))
        return true;
    free(mapping.path);
    return false;
}

// "start-end rwxp offset major:minor inode   path"
static bool add_line(struct sight_mappings *mappings, const char *line, const char *end)
{
    struct sight_mapping mapping = { 0 };
    char *at;
    mapping.start = strtoull(line, &at, 16);
    mapping.end = strtoull(at + 1, &at, 16);
    if (end - at < (ptrdiff_t)sizeof " rwxp 0 0:0")
        return true;
    mapping.readable = at[1] == 'r';
    mapping.writable = at[2] == 'w';
    mapping.executable = at[3] == 'x';
    mapping.offset = strtoull(at + 5, &at, 16);
    unsigned major_number = (unsigned)strtoul(at, &at, 16);
    mapping.device = makedev(major_number, (unsigned)strtoul(at + (*at == ':'), &at, 16));
    mapping.inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    return sight_mappings_add(mappings, mapping, at, strcspn(at, "\n"));
}

bool sight_mappings_parse(struct sight_mappings *mappings, const char *text)
{
    for (const char *end; (end = strchr(text, '\n')); text = end + 1) {
        if (!add_line(mappings, text, end))
            return false;
    }
    return true;
}

bool sight_mappings_read(struct sight_mappings *mappings, pid_t pid, struct sight_error *err)
{
    sight_mappings_deinit(mappings);
    mappings->pid = pid;
    struct sight_buffer text = { 0 };
    int fd = pid == getpid() ? sight_procfs_open("self/maps") : sight_procfs_open("%d/maps", pid);
    bool ok = sight_procfs_take(fd, &text) || sight_fail_errno(err, "cannot read /proc/%d/maps", pid);
    ok = ok && (sight_mappings_parse(mappings, sight_buffer_string(&text)) || sight_fail_memory(err));
    sight_buffer_deinit(&text);
    return ok;
}

void sight_mappings_deinit(struct sight_mappings *mappings)
{
    SIGHT_EACH (mapping, &mappings->list)
        free(mapping->path);
    SIGHT_FREE(&mappings->list);
}

const struct sight_mapping *sight_mappings_find(const struct sight_mappings *mappings, sight_addr address)
{
    for (size_t low = 0, high = mappings->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct sight_mapping *mapping = &mappings->list.items[middle];
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

static bool same_file(const struct sight_mapping *a, const struct sight_mapping *b)
{
    return a->inode == b->inode && strcmp(a->path, b->path) == 0;
}

const struct sight_mapping *sight_mappings_base(const struct sight_mappings *mappings,
                                                const struct sight_mapping *mapping)
{
    for (size_t i = (size_t)(mapping - mappings->list.items) + 1; mapping->path[0] && i--;) {
        const struct sight_mapping *base = &mappings->list.items[i];
        if (base->offset || !same_file(base, mapping))
            continue;
        // Several segments of a small image can begin in its first page.
        while (base > mappings->list.items && !base[-1].offset && base[-1].end == base->start &&
               same_file(base - 1, base))
            base--;
        return base;
    }
    return NULL;
}

// The first page holds the program headers and, as a rule, the build id.
static bool begins_as_mapped(int fd, const struct sight_mapping *base, struct sight_memory *memory,
                             bool when_unknown)
{
    uint8_t mapped[PAGE_BYTES];
    uint8_t stored[PAGE_BYTES];
    if (!base || base->writable || !sight_memory_read(memory, base->start, mapped, sizeof mapped))
        return when_unknown;
    ssize_t size = pread(fd, stored, sizeof stored, 0);
    return size > 0 && memcmp(mapped, stored, (size_t)size) == 0;
}

// The target chose the path, so it may lead to a device or a pipe.
static int open_regular(const char *path, struct stat *status)
{
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static int open_by_path(const char *root, const struct sight_mappings *mappings,
                        const struct sight_mapping *mapping, struct sight_memory *memory)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s%s", root, mapping->path);
    struct stat status;
    int fd = open_regular(path, &status);
    if (fd < 0)
        return -1;
    // Overlay file systems and btrfs give stat other numbers than they give the list of mappings.
    if ((status.st_dev == mapping->device && status.st_ino == mapping->inode) ||
        begins_as_mapped(fd, sight_mappings_base(mappings, mapping), memory,
                         !mappings->pid && !mapping->deleted))
        return fd;
    close(fd);
    return -1;
}

int sight_mapping_open_file(const struct sight_mappings *mappings, const struct sight_mapping *mapping,
                            struct sight_memory *memory)
{
    if (mapping->path[0] != '/')
        return -1;
    if (!mappings->pid)
        return open_by_path("", mappings, mapping, memory);

    char path[96];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mappings->pid, mapping->start,
             mapping->end);
    int fd = open_regular(path, &status); // takes CAP_SYS_ADMIN
    snprintf(path, sizeof path, "/proc/%d/exe", mappings->pid);
    if (fd < 0 && stat(path, &status) == 0 && status.st_ino == mapping->inode &&
        status.st_dev == mapping->device)
        fd = open_regular(path, &status);
    if (fd >= 0 || mapping->deleted)
        return fd;
    snprintf(path, sizeof path, "/proc/%d/root", mappings->pid);
    fd = open_by_path(path, mappings, mapping, memory);
    // The paths of a chroot are listed from our root, not from its own.
    return fd >= 0 ? fd : open_by_path("", mappings, mapping, memory);
}

static void copy_mapping(int fd, const struct sight_mapping *mapping, struct sight_memory *memory)
{
    uint8_t page[PAGE_BYTES];
    for (uint64_t done = 0; done < mapping->end - mapping->start; done += sizeof page) {
        if (mapping->offset > REBUILT_BYTES_MAX || mapping->offset + done > REBUILT_BYTES_MAX ||
            !sight_memory_read(memory, mapping->start + done, page, sizeof page) ||
            pwrite(fd, page, sizeof page, (off_t)(mapping->offset + done)) < 0)
            return;
    }
}

static int rebuild(const struct sight_mappings *mappings, const struct sight_mapping *base,
                   struct sight_memory *memory)
{
    Elf64_Ehdr header;
    if (!base || !sight_memory_read(memory, base->start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return -1;
    int fd = memfd_create("image", MFD_CLOEXEC);
    if (fd < 0)
        return -1;
    for (const struct sight_mapping *part = base; part < mappings->list.items + mappings->list.count;
         part++) {
        if (part->readable && same_file(part, base) && sight_mappings_base(mappings, part) == base)
            copy_mapping(fd, part, memory);
    }
    // Only the vDSO is mapped whole, with its section headers.
    if (base->path[0] == '/')
        header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
    if (pwrite(fd, &header, sizeof header, 0) == sizeof header)
        return fd;
    close(fd);
    return -1;
}

int sight_mapping_open(const struct sight_mappings *mappings, const struct sight_mapping *mapping,
                       struct sight_memory *memory)
{
    int fd = sight_mapping_open_file(mappings, mapping, memory);
    return fd >= 0 ? fd : rebuild(mappings, sight_mappings_base(mappings, mapping), memory);
}
