// Prints the layout that an ELF file's debug information describes, a member a line.
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "native/ruby_layout.h"

int main(int argc, char **argv)
{
    struct sight_layout layout;
    memset(&layout, SIGHT_ABSENT, sizeof layout);
    Dwarf *dwarf = argc == 2 ? dwarf_begin(open(argv[1], O_RDONLY | O_CLOEXEC), DWARF_C_READ) : NULL;
    if (!sight_ruby_layout_from_dwarf(dwarf, &layout)) {
        fputs("usage: print_layout FILE, an ELF file with the debug information of Ruby's VM\n", stderr);
        return 1;
    }
    for (size_t i = 0; i < sight_layout_source_count; i++) {
        int32_t value;
        memcpy(&value, (const char *)&layout + sight_layout_sources[i].offset, sizeof value);
        printf("%s %d\n", sight_layout_sources[i].member, value);
    }
    dwarf_end(dwarf);
    return 0;
}
