// Any file that a command takes: chunks, other profilers' files, and cores.
#include <elf.h>
#include <string.h>

#include "fuzz.h"
#include "os/core.h"
#include "render.h"

enum {
    MAPPINGS_READ = 32
};

static void read_core(const char *path)
{
    struct sight_core core;
    struct sight_error err;
    bool opened = sight_core_open(&core, path, &err);
    for (size_t i = 0; opened && i < SIGHT_MIN(core.mappings.list.count, (size_t)MAPPINGS_READ); i++) {
        const struct sight_mapping *mapping = &core.mappings.list.items[i];
        uint8_t bytes[64];
        sight_memory_read(&core.memory, mapping->start, bytes, sizeof bytes);
        sight_memory_read(&core.memory, mapping->end - sizeof bytes / 2, bytes, sizeof bytes);
        int fd = sight_mapping_open(&core.mappings, mapping, &core.memory);
        if (fd >= 0)
            close(fd);
    }
    sight_core_close(&core);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0)
        read_core(as_file(bytes, size));
    else
        load_and_render(bytes, size);
    return 0;
}
