#include "attach/bpf/kernel_symbols.h"

#include <stdio.h>
#include <string.h>

void sight_kernel_symbols_read(struct sight_kernel_symbols *symbols)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return;
    // "ffffffff81000000 T _stext", and a module's name after a tab.
    for (char line[1024]; fgets(line, sizeof line, file);) {
        char *rest;
        struct sight_range symbol = { strtoull(line, &rest, 16), UINT64_MAX, symbols->names.size };
        if (!symbol.start || strlen(rest) < 4 || !strchr("tTwW", rest[1]) ||
            strncmp(rest + 3, "__pfx_", 6) == 0)
            continue;
        // What follows a dot is the compiler's: .isra.0, .cold.
        sight_buffer_append(&symbols->names, rest + 3, strcspn(rest + 3, ".\t\n"));
        sight_buffer_byte(&symbols->names, 0);
        if (symbols->names.failed || !SIGHT_PUSH(&symbols->ranges.list, symbol))
            break;
    }
    (void)fclose(file);
    sight_ranges_sort(&symbols->ranges);
}

void sight_kernel_symbols_deinit(struct sight_kernel_symbols *symbols)
{
    SIGHT_FREE(&symbols->ranges.list);
    sight_buffer_deinit(&symbols->names);
}

const char *sight_kernel_symbol_at(const struct sight_kernel_symbols *symbols, uint64_t address)
{
    const struct sight_range *symbol = sight_ranges_find(&symbols->ranges, address);
    return symbol ? (const char *)symbols->names.bytes + symbol->value : NULL;
}
