#include "os/core.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cursor.h"
#include "os/title.h"

// Offsets in struct elf_prstatus and struct elf_prpsinfo, which all 64-bit machines share.
enum {
    STATUS_SIGNAL = 12,
    STATUS_PID = 32,
    STATUS_REGISTERS = 112,
    STATUS_TAIL_BYTES = 8,
    INFO_PID = 24,
    INFO_ARGUMENTS = 56,
};

enum {
    NOT_OPENED = -2
};

struct segment {
    sight_addr start;
    uint64_t size, stored_size, offset;
    uint32_t flags;
};

struct sight_core_file {
    struct sight_memory stored; // only what the core itself holds
    int fd;
    SIGHT_ARRAY(struct segment) segments; // by address
    SIGHT_ARRAY(int) mapped_fds;          // one for each mapping
    sight_addr vdso;
};

static const struct segment *find_segment(const struct sight_core_file *file, sight_addr address)
{
    for (size_t low = 0, high = file->segments.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct segment *segment = &file->segments.items[middle];
        if (address < segment->start)
            high = middle;
        else if (address - segment->start >= segment->size)
            low = middle + 1;
        else
            return segment;
    }
    return NULL;
}

static size_t read_at(int fd, void *into, uint64_t size, uint64_t offset)
{
    ssize_t got = pread(fd, into, size, (off_t)offset);
    return got > 0 ? (size_t)got : 0;
}

// How much of the rest of the segment at `address` the core should hold.
static uint64_t stored_from(const struct segment *segment, sight_addr address)
{
    return segment ? SIGHT_EXCESS(segment->stored_size, address - segment->start) : 0;
}

static size_t read_stored(const struct sight_core_file *file, sight_addr address, void *into, size_t size)
{
    const struct segment *segment = find_segment(file, address);
    uint64_t stored = stored_from(segment, address);
    return stored ? read_at(file->fd, into, SIGHT_MIN(size, stored),
                            segment->offset + (address - segment->start))
                  : 0;
}

static size_t read_many_stored(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    size_t done = 0;
    while (done < count && read_stored((struct sight_core_file *)memory, reads[done].address,
                                       reads[done].into, reads[done].size) == reads[done].size)
        done++;
    return done;
}

static size_t read_some(struct sight_core *core, sight_addr address, void *into, size_t size)
{
    // What was cut off must not be made up from a file's initial data.
    if (stored_from(find_segment(core->file, address), address))
        return read_stored(core->file, address, into, size);
    const struct sight_mapping *mapping = sight_mappings_find(&core->mappings, address);
    if (!mapping)
        return 0;
    int *fd = &core->file->mapped_fds.items[mapping - core->mappings.list.items];
    if (*fd == NOT_OPENED)
        *fd = sight_mapping_open_file(&core->mappings, mapping, &core->file->stored);
    return read_at(*fd, into, SIGHT_MIN(size, mapping->end - address),
                   mapping->offset + (address - mapping->start));
}

static size_t read_many(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t done = 0, got; done < reads[i].size; done += got) {
            got = read_some((struct sight_core *)memory, reads[i].address + done,
                            (uint8_t *)reads[i].into + done, reads[i].size - done);
            if (!got)
                return i;
        }
    }
    return count;
}

static struct sight_cursor cursor_from(struct sight_cursor note, size_t offset)
{
    sight_cursor_take(&note, offset);
    return note;
}

static uint64_t field_at(struct sight_cursor note, size_t offset, size_t size)
{
    note = cursor_from(note, offset);
    return sight_cursor_fixed(&note, size);
}

static bool add_thread(struct sight_core *core, struct sight_cursor note)
{
    struct sight_core_thread thread = { .tid = (pid_t)field_at(note, STATUS_PID, 4) };
    struct sight_cursor set = cursor_from(note, STATUS_REGISTERS);
    sight_task_registers_decode(&thread.registers, set.at, SIGHT_EXCESS(set.left, STATUS_TAIL_BYTES));
    if (!core->threads.count)
        core->signal = (int)field_at(note, STATUS_SIGNAL, 2);
    return SIGHT_PUSH(&core->threads, thread);
}

static void set_process(struct sight_core *core, struct sight_cursor note)
{
    core->pid = (pid_t)field_at(note, INFO_PID, 4);
    note = cursor_from(note, INFO_ARGUMENTS);
    size_t size = strnlen((const char *)note.at, SIGHT_MIN(note.left, sizeof core->title - 1));
    sight_title_without_arguments((const char *)note.at, size, core->title, sizeof core->title);
}

// A count and a page size, then (start, end, page offset) for each file, then their paths.
static bool add_files(struct sight_core *core, struct sight_cursor note)
{
    uint64_t count = sight_cursor_fixed(&note, 8);
    uint64_t page_size = sight_cursor_fixed(&note, 8);
    struct sight_cursor ranges = sight_cursor_take(&note, SIGHT_MIN(count, note.left) * 24);
    while (ranges.left && note.left) {
        struct sight_mapping mapping = { .readable = true };
        mapping.start = sight_cursor_fixed(&ranges, 8);
        mapping.end = sight_cursor_fixed(&ranges, 8);
        mapping.offset = sight_cursor_fixed(&ranges, 8) * page_size;
        size_t size = strnlen((const char *)note.at, note.left);
        if (mapping.start < mapping.end &&
            !sight_mappings_add(&core->mappings, mapping, (const char *)note.at, size))
            return false;
        sight_cursor_take(&note, size + 1);
    }
    return true;
}

static bool add_note(struct sight_core *core, uint32_t type, struct sight_cursor note)
{
    if (type == NT_PRPSINFO)
        set_process(core, note);
    while (type == NT_AUXV && note.left) {
        uint64_t key = sight_cursor_fixed(&note, 8);
        uint64_t value = sight_cursor_fixed(&note, 8);
        if (key == AT_SYSINFO_EHDR)
            core->file->vdso = value;
    }
    return type == NT_PRSTATUS ? add_thread(core, note) : type != NT_FILE || add_files(core, note);
}

static bool add_notes(struct sight_core *core, Elf *elf, const GElf_Phdr *header)
{
    Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)header->p_offset, header->p_filesz, ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name;
    size_t body;
    for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name, &body));) {
        const uint8_t *bytes = data->d_buf;
        if (note.n_namesz == sizeof "CORE" && memcmp(bytes + name, "CORE", sizeof "CORE") == 0 &&
            !add_note(core, note.n_type, sight_cursor_over(bytes + body, note.n_descsz)))
            return false;
    }
    return true;
}

// Segments and mappings both begin with their address.
static int by_address(const void *a, const void *b)
{
    return (*(const sight_addr *)a > *(const sight_addr *)b) -
           (*(const sight_addr *)a < *(const sight_addr *)b);
}

static void sort_mappings(struct sight_mappings *mappings)
{
    if (mappings->list.count)
        qsort(mappings->list.items, mappings->list.count, sizeof *mappings->list.items, by_address);
}

// NT_FILE has no permissions, and no anonymous memory.
static bool complete_mappings(struct sight_core *core)
{
    struct sight_core_file *file = core->file;
    if (file->segments.count)
        qsort(file->segments.items, file->segments.count, sizeof *file->segments.items, by_address);
    sort_mappings(&core->mappings);
    SIGHT_EACH (mapping, &core->mappings.list) {
        const struct segment *segment = find_segment(file, mapping->start);
        // gcore has no segment for what it leaves out, which is text and constants.
        mapping->writable = segment && (segment->flags & PF_W);
        mapping->executable = !segment || (segment->flags & PF_X);
    }
    size_t file_count = core->mappings.list.count;
    SIGHT_EACH (segment, &file->segments) {
        struct sight_mappings files = { .list = { .items = core->mappings.list.items, .count = file_count } };
        struct sight_mapping mapping = { .start = segment->start,
                                         .end = segment->start + segment->size,
                                         .readable = segment->flags & PF_R,
                                         .writable = segment->flags & PF_W,
                                         .executable = segment->flags & PF_X };
        const char *path = segment->start == file->vdso ? "[vdso]" : "";
        if (!sight_mappings_find(&files, segment->start) &&
            !sight_mappings_add(&core->mappings, mapping, path, strlen(path)))
            return false;
    }
    sort_mappings(&core->mappings);
    while (file->mapped_fds.count < core->mappings.list.count) {
        if (!SIGHT_PUSH(&file->mapped_fds, NOT_OPENED))
            return false;
    }
    return true;
}

static bool add_segments(struct sight_core *core, Elf *elf, uint64_t file_size)
{
    size_t count = 0;
    elf_getphdrnum(elf, &count);
    GElf_Phdr header;
    for (size_t i = 0; i < count && gelf_getphdr(elf, (int)i, &header); i++) {
        core->missing_bytes =
            SIGHT_MAX(core->missing_bytes, SIGHT_EXCESS(header.p_offset + header.p_filesz, file_size));
        struct segment segment = { header.p_vaddr, header.p_memsz, header.p_filesz, header.p_offset,
                                   header.p_flags };
        if (header.p_type == PT_NOTE
                ? !add_notes(core, elf, &header)
                : header.p_type == PT_LOAD && !SIGHT_PUSH(&core->file->segments, segment))
            return false;
    }
    return complete_mappings(core);
}

static bool read_core(struct sight_core *core, Elf *elf, const char *path, uint64_t file_size,
                      struct sight_error *err)
{
    GElf_Ehdr header;
    if (!elf || !gelf_getehdr(elf, &header) || header.e_type != ET_CORE) {
        sight_fail(err, SIGHT_INVALID, "%s is not a core file", path);
        return sight_advise(err,
                            "Make one with `gcore PID`. Unpack one of systemd's with `coredumpctl dump`.");
    }
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return sight_fail(err, SIGHT_UNSUPPORTED, "%s is not a core of x86-64 or aarch64", path);
    if (!add_segments(core, elf, file_size))
        return sight_fail_memory(err);
    if (core->threads.count)
        return true;
    sight_fail(err, SIGHT_INVALID, "%s was cut short: its lists of threads and files are missing", path);
    return sight_advise(err, "Check `ulimit -c` and the free disk space, and copy or make the core again.");
}

bool sight_core_open(struct sight_core *core, const char *path, struct sight_error *err)
{
    *core = (struct sight_core){ .memory.read_many = read_many, .file = calloc(1, sizeof *core->file) };
    if (!core->file)
        return sight_fail_memory(err);
    core->file->stored.read_many = read_many_stored;
    core->file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (core->file->fd < 0 || fstat(core->file->fd, &status) != 0)
        return sight_fail_errno(err, "cannot read %s", path);
    elf_version(EV_CURRENT);
    Elf *elf = S_ISREG(status.st_mode) ? elf_begin(core->file->fd, ELF_C_READ, NULL) : NULL;
    bool ok = read_core(core, elf, path, (uint64_t)status.st_size, err);
    elf_end(elf);
    return ok;
}

void sight_core_close(struct sight_core *core)
{
    if (core->file) {
        SIGHT_EACH (fd, &core->file->mapped_fds) {
            if (*fd >= 0)
                close(*fd);
        }
        if (core->file->fd >= 0)
            close(core->file->fd);
        SIGHT_FREE(&core->file->mapped_fds);
        SIGHT_FREE(&core->file->segments);
        free(core->file);
    }
    sight_mappings_deinit(&core->mappings);
    SIGHT_FREE(&core->threads);
    *core = (struct sight_core){ 0 };
}
