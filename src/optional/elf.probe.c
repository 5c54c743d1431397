// Links where elfutils has the newest of what src/native uses. It is never run.
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>

int main(void)
{
    return dwarf_get_units(NULL, NULL, NULL, NULL, NULL, NULL, NULL) + dwarf_peel_type(NULL, NULL) +
           !dwelf_elf_gnu_debuglink(NULL, NULL) + !gelf_getchdr(NULL, NULL) + !dwfl_begin(NULL);
}
