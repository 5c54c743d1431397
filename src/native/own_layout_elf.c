#include "native/ruby_layout.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/optional.h"
#include "native/dwarf_guard.h"

struct reading {
    Dwarf *dwarf;
    struct sight_layout *layout;
    bool described;
};

static void read_layout(void *context)
{
    struct reading *reading = context;
    reading->described = sight_ruby_layout_from_dwarf(reading->dwarf, reading->layout);
}

bool sight_ruby_layout_from_file(const char *path, struct sight_layout *layout)
{
    int fd = sight_optional_require("elfutils", "", NULL) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    struct reading reading = { sight_dwarf_guard(dwarf_begin_elf(elf, DWARF_C_READ, NULL)), layout, false };
    if (sight_dwarf_try(read_layout, &reading) != SIGHT_DWARF_RUINED) {
        dwarf_end(reading.dwarf);
        elf_end(elf);
    }
    close(fd);
    return reading.described;
}
