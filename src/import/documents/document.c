#include "import/documents/document.h"

#include <math.h>
#include <string.h>

static const struct sight_node null;

bool sight_document_branch(struct sight_document *document, size_t index, enum sight_node_type type,
                           size_t count)
{
    size_t first = document->nodes.count;
    if (!SIGHT_RESERVE(&document->nodes, first + count))
        return false;
    memset(document->nodes.items + first, 0, count * sizeof null);
    document->nodes.count += count;
    document->nodes.items[index] =
        (struct sight_node){ .first_child = first, .size = (uint32_t)count, .type = (uint8_t)type };
    return true;
}

size_t sight_node_pairs(const struct sight_node *map)
{
    return map->type == SIGHT_NODE_MAP ? map->size / 2 : 0;
}

const struct sight_node *sight_node_get(const struct sight_node *map, const char *key)
{
    for (size_t i = 0; i < sight_node_pairs(map); i++) {
        if (sight_node_is(&map->children[2 * i], key))
            return &map->children[2 * i + 1];
    }
    return &null;
}

size_t sight_node_length(const struct sight_node *list)
{
    return list->type == SIGHT_NODE_LIST ? list->size : 0;
}

const struct sight_node *sight_node_at(const struct sight_node *list, size_t index)
{
    return index < sight_node_length(list) ? &list->children[index] : &null;
}

double sight_node_number(const struct sight_node *node)
{
    if (node->type != SIGHT_NODE_TEXT)
        return node->type == SIGHT_NODE_NUMBER ? node->number : 0;
    char digits[32] = "";
    memcpy(digits, node->text, node->size < sizeof digits ? node->size : 0);
    char *end;
    double number = strtod(digits, &end);
    return *digits && !*end ? number : NAN;
}

uint64_t sight_node_index(const struct sight_node *node)
{
    double number = sight_node_number(node);
    return node->type && number >= 0 && number < 0x1p63 ? (uint64_t)number : UINT64_MAX;
}

bool sight_node_is(const struct sight_node *node, const char *text)
{
    return node->type == SIGHT_NODE_TEXT && node->size == strlen(text) &&
           memcmp(node->text, text, node->size) == 0;
}

sight_id sight_node_intern(const struct sight_node *node, struct sight_catalog *catalog)
{
    return node->type == SIGHT_NODE_TEXT ? sight_intern_bytes(catalog, node->text, node->size) : 0;
}

bool sight_document_weigh(double *total, double amount, uint64_t *weight, struct sight_error *err)
{
    if (!(amount >= 0))
        return sight_fail(err, SIGHT_INVALID,
                          "a sample has a negative weight or none, or time runs backwards");
    if (*total + amount > (double)SIGHT_INPUT_TOTAL_MAX)
        return sight_fail(err, SIGHT_INVALID, "its weights add up to more than the limit of 4.6e18");
    uint64_t before = (uint64_t)(*total + 0.5);
    *total += amount;
    *weight = (uint64_t)(*total + 0.5) - before;
    return true;
}

bool sight_document_push(const struct sight_import *import, sight_id *stack, size_t depth, sight_id frame,
                         struct sight_error *err)
{
    if (!frame)
        return sight_fail(err, SIGHT_INVALID, "a stack has a frame that the file does not define");
    if (depth >= SIGHT_INPUT_DEPTH_MAX)
        return sight_fail(err, SIGHT_INVALID, "a stack has more frames than the limit of %d",
                          SIGHT_INPUT_DEPTH_MAX);
    *stack = sight_intern_stack(&import->profile->catalog, *stack, frame);
    return *stack || sight_fail_memory(err);
}

struct sight_function sight_document_function(struct sight_catalog *catalog, const struct sight_node *name,
                                              const struct sight_node *file,
                                              const struct sight_node *first_line)
{
    const char *text = sight_string(catalog, sight_node_intern(name, catalog));
    struct sight_cursor bare = sight_cursor_over(text, strlen(text));
    bool c_method = sight_import_strip_c_suffix(&bare) || sight_node_is(file, "<cfunc>") ||
                    sight_node_is(file, "<C method>");
    struct sight_function function = { .name = sight_intern_bytes(catalog, bare.at, bare.left),
                                       .file = c_method ? 0 : sight_node_intern(file, catalog) };
    uint64_t line = sight_node_index(first_line);
    function.kind = function.file ? SIGHT_FRAME_RUBY : SIGHT_FRAME_C_METHOD;
    function.first_line = function.file && line <= INT32_MAX ? (uint32_t)line : 0;
    return function;
}
