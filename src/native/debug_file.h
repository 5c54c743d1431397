// ELF files, and the separate files that hold their debug information. Only local files are looked for.
// Files are read, not mapped: one that is cut short under us then raises no SIGBUS in the profiled program.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <sys/types.h>

// All zeros is no file.
struct sight_elf_file {
    Elf *elf;
    int fd; // open while `elf` is being read, and -1 from sight_elf_file_settle on
};

// Takes `fd`, which may be -1.
struct sight_elf_file sight_elf_file_begin(int fd);
// Gives the descriptor back, since the program may close or reuse it. What has been read stays.
void sight_elf_file_settle(struct sight_elf_file *file);
void sight_elf_file_end(struct sight_elf_file *file);

// By build id, then by .gnu_debuglink, as process `pid` sees the paths (0: as we do) and then as we do.
struct sight_elf_file sight_debug_file_find(Elf *binary, const char *path, pid_t pid);
// Whether dwz has moved a part of `dwarf`, which was read from `fd`, to another file. If so, looks for that.
bool sight_debug_file_find_shared(Dwarf *dwarf, int fd, pid_t pid, struct sight_elf_file *shared);
