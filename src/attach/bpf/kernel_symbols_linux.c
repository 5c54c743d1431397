#include "attach/bpf/kernel_symbols.h"

#include <stdio.h>
#include <string.h>

struct sight_kernel_symbol {
    uint64_t address;
    size_t name;
};

static int by_address(const void *a, const void *b)
{
    uint64_t first = ((const struct sight_kernel_symbol *)a)->address;
    uint64_t second = ((const struct sight_kernel_symbol *)b)->address;
    return (first > second) - (first < second);
}

void sight_kernel_symbols_read(struct sight_kernel_symbols *symbols)
{
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return;
    // "ffffffff81000000 T _stext", and a module's name after a tab.
    for (char line[1024]; fgets(line, sizeof line, file);) {
        char *rest;
        struct sight_kernel_symbol symbol = { strtoull(line, &rest, 16), symbols->names.size };
        if (!symbol.address || strlen(rest) < 4 || !strchr("tTwW", rest[1]) ||
            strncmp(rest + 3, "__pfx_", 6) == 0)
            continue;
        // What follows a dot is the compiler's: .isra.0, .cold.
        sight_buffer_append(&symbols->names, rest + 3, strcspn(rest + 3, ".\t\n"));
        sight_buffer_byte(&symbols->names, 0);
        if (symbols->names.failed || !SIGHT_PUSH(&symbols->list, symbol))
            break;
    }
    (void)fclose(file);
    if (symbols->list.count)
        qsort(symbols->list.items, symbols->list.count, sizeof *symbols->list.items, by_address);
}

void sight_kernel_symbols_deinit(struct sight_kernel_symbols *symbols)
{
    SIGHT_FREE(&symbols->list);
    sight_buffer_deinit(&symbols->names);
}

const char *sight_kernel_symbol_at(const struct sight_kernel_symbols *symbols, uint64_t address)
{
    size_t low = 0;
    for (size_t high = symbols->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (symbols->list.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (const char *)symbols->names.bytes + symbols->list.items[low - 1].name : NULL;
}
