#include "import/documents/document.h"

#include <jansson.h>
#include <string.h>

#include "base/optional.h"

static struct sight_node text_node(const char *text, size_t size)
{
    return (struct sight_node){ .text = text, .size = (uint32_t)size, .type = SIGHT_NODE_TEXT };
}

// NOLINTNEXTLINE(misc-no-recursion): jansson bounds the depth
static bool copy(struct sight_document *document, size_t index, json_t *value)
{
    size_t child = document->nodes.count;
    bool done = true;
    if (json_is_array(value)) {
        done = sight_document_branch(document, index, SIGHT_NODE_LIST, json_array_size(value));
        for (size_t i = 0; done && i < json_array_size(value); i++)
            done = copy(document, child + i, json_array_get(value, i));
    } else if (json_is_object(value)) {
        done = sight_document_branch(document, index, SIGHT_NODE_MAP, 2 * json_object_size(value));
        for (void *pair = json_object_iter(value); done && pair; pair = json_object_iter_next(value, pair)) {
            const char *key = json_object_iter_key(pair);
            document->nodes.items[child++] = text_node(key, strlen(key));
            done = copy(document, child++, json_object_iter_value(pair));
        }
    } else if (json_is_string(value)) {
        document->nodes.items[index] = text_node(json_string_value(value), json_string_length(value));
    } else if (!json_is_null(value)) {
        document->nodes.items[index] =
            (struct sight_node){ .number = json_is_true(value) ? 1 : json_number_value(value),
                                 .type = SIGHT_NODE_NUMBER };
    }
    return done;
}

bool sight_json_document_read(const struct sight_import *import, struct sight_cursor text,
                              struct sight_error *err)
{
    if (!sight_optional_require("jansson", "report FILE.json", err))
        return false;
    json_error_t problem;
    json_t *root =
        json_loadb((const char *)text.at, text.left, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (!root)
        return sight_fail(err, SIGHT_INVALID, "its JSON is %s at line %d, column %d: %s",
                          json_error_code(&problem) == json_error_premature_end_of_input ? "cut short"
                                                                                         : "damaged",
                          problem.line, problem.column, problem.text);
    struct sight_document document = { 0 };
    bool done = SIGHT_PUSH(&document.nodes, (struct sight_node){ 0 }) && copy(&document, 0, root)
                    ? sight_document_read(import, &document, err)
                    : sight_fail_memory(err);
    SIGHT_FREE(&document.nodes);
    json_decref(root);
    return done;
}
