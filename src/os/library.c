#include "os/library.h"

static const char *path_of_code(const struct sight_mappings *mappings, sight_addr address)
{
    const struct sight_mapping *mapping = sight_mappings_find(mappings, address);
    return mapping && mapping->executable && mapping->path[0] == '/' ? mapping->path : NULL;
}

const char *sight_library_of(void *mappings, sight_addr function)
{
    struct sight_mappings *known = mappings;
    const struct sight_mapping *mapping = sight_mappings_find(known, function);
    if (known->pid && !(mapping && mapping->executable))
        sight_mappings_read(known, known->pid, NULL);
    return path_of_code(known, function);
}
