#include "analysis/naming/blocks.h"

#include <stdlib.h>
#include <string.h>

#include "base/words.h"

enum {
    MOST_SEARCHES = 8,
    MOST_CALLERS = 512,
};

struct sight_block_name sight_block_name_of(const char *name)
{
    const char *levels = sight_after(name, "block (");
    const char *in = levels || sight_after(name, "block in ") ? strstr(name, " in ") : NULL;
    if (!in || !in[strlen(" in ")])
        return (struct sight_block_name){ 0, name };
    uint32_t level = levels ? (uint32_t)strtoul(levels, NULL, 10) : 1;
    return (struct sight_block_name){ level ? level : 1, in + strlen(" in ") };
}

// A method can be called "<", "<<" or "<=>".
bool sight_is_body(const char *name)
{
    return (name[0] == '<' && name[1] >= 'a') || strcmp(name, "singleton class") == 0;
}

bool sight_is_loose_block(const struct sight_catalog *catalog, struct sight_function function)
{
    struct sight_block_name name = sight_block_name_of(sight_string(catalog, sight_own_name(function)));
    return name.level && sight_is_body(name.body) && function.file && function.first_line &&
           !sight_after(sight_string(catalog, function.file), "(eval");
}

static sight_id find_around(const struct sight_catalog *catalog, struct sight_function block, sight_id stack)
{
    struct sight_block_name name = sight_block_name_of(sight_string(catalog, block.name));
    for (size_t depth = 0; stack && depth < MOST_CALLERS;
         depth++, stack = sight_stack_at(catalog, stack).parent) {
        struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
        struct sight_function caller = sight_function_at(catalog, frame.function);
        if (caller.file != block.file || (frame.line && frame.line != block.first_line))
            continue;
        struct sight_block_name outer = sight_block_name_of(sight_string(catalog, caller.name));
        if (outer.level + 1 == name.level && strcmp(outer.body, name.body) == 0)
            return frame.function;
    }
    return 0;
}

// The callee's name counts without its digits, which differ between processes for a template.
static uint64_t callee_bits(const struct sight_catalog *catalog, struct sight_frame caller, sight_id callee)
{
    const char *name = sight_string(catalog, sight_function_at(catalog, callee).name);
    uint32_t offset = caller.line - sight_function_at(catalog, caller.function).first_line;
    uint64_t hash =
        sight_hash((uint64_t[]){ sight_hash(name, strcspn(name, "0123456789")), offset }, 2 * sizeof hash);
    return UINT64_C(1) << hash % 64 | UINT64_C(1) << hash / 64 % 64 | UINT64_C(1) << hash / 64 / 64 % 64;
}

struct sight_loose_block *sight_find_loose_blocks(const struct sight_catalog *catalog)
{
    struct sight_loose_block *blocks = calloc((size_t)catalog->functions.last + 1, sizeof *blocks);
    bool any = false;
    for (sight_id id = 1; blocks && id <= catalog->functions.last; id++) {
        blocks[id].loose = sight_is_loose_block(catalog, sight_function_at(catalog, id));
        any |= blocks[id].loose;
    }
    for (sight_id id = 1; any && id <= catalog->stacks.last; id++) {
        __builtin_prefetch(sight_table_row(&catalog->stacks, sight_parent_ahead(catalog, id)));
        sight_id parent = sight_stack_at(catalog, id).parent;
        sight_id function = sight_leaf_function(catalog, id);
        struct sight_loose_block *block = &blocks[function];
        if (block->loose && !block->around && block->searches < MOST_SEARCHES) {
            block->searches++;
            block->around = find_around(catalog, sight_function_at(catalog, function), parent);
        }
        struct sight_frame caller = sight_frame_at(catalog, sight_stack_at(catalog, parent).frame);
        if (blocks[caller.function].loose &&
            sight_function_at(catalog, function).kind <= SIGHT_FRAME_C_METHOD)
            blocks[caller.function].callees |= callee_bits(catalog, caller, function);
    }
    return blocks;
}
