// Stands in for own_layout_elf.c.
#include "native/ruby_layout.h"

bool sight_ruby_layout_from_file(const char *path, struct sight_layout *layout)
{
    (void)path, (void)layout;
    return false;
}
