// Ruby's Marshal format 4.8, as doc/marshal.rdoc has it. Plain data is kept. Other objects, which a dump's
// metadata may hold, are passed over and read as null.
#include "import/documents/document.h"

#include <string.h>

enum {
    NESTING_MAX = 100
};

// Later bytes may refer to any symbol or object by its number.
typedef SIGHT_ARRAY(struct sight_node) numbered;

struct parser {
    struct sight_cursor bytes;
    struct sight_document document;
    numbered symbols, objects;
    size_t nodes_max; // each takes a byte at least
    bool out_of_memory;
};

static int64_t read_integer(struct parser *parser)
{
    int first = (int)(int8_t)sight_cursor_fixed(&parser->bytes, 1);
    if (abs(first) > 4)
        return first > 0 ? first - 5 : first + 5;
    int64_t value = (int64_t)sight_cursor_fixed(&parser->bytes, (size_t)abs(first));
    return first < 0 ? value - (INT64_C(1) << (-8 * first)) : value;
}

static size_t read_count(struct parser *parser, size_t limit)
{
    int64_t count = read_integer(parser);
    parser->bytes.failed |= count < 0 || (size_t)count > limit;
    return parser->bytes.failed ? 0 : (size_t)count;
}

static struct sight_node read_text(struct parser *parser)
{
    size_t size = read_count(parser, SIZE_MAX);
    struct sight_cursor text = sight_cursor_take(&parser->bytes, size);
    return (struct sight_node){ .text = (const char *)text.at,
                                .size = (uint32_t)text.left,
                                .type = SIGHT_NODE_TEXT };
}

static struct sight_node number_node(double number)
{
    return (struct sight_node){ .number = number, .type = SIGHT_NODE_NUMBER };
}

static struct sight_node read_float(struct parser *parser)
{
    struct sight_node text = read_text(parser);
    char digits[32] = "";
    memcpy(digits, text.text, SIGHT_MIN(text.size, sizeof digits - 1));
    return number_node(strtod(digits, NULL));
}

static struct sight_node read_big_integer(struct parser *parser)
{
    bool negative = sight_cursor_fixed(&parser->bytes, 1) == '-';
    size_t halves = read_count(parser, SIZE_MAX);
    struct sight_cursor digits = sight_cursor_take(&parser->bytes, 2 * halves);
    double number = 0;
    while (digits.left)
        number = number * 256 + digits.at[--digits.left];
    return number_node(negative ? -number : number);
}

static struct sight_node number_as(struct parser *parser, numbered *list, struct sight_node node)
{
    parser->out_of_memory |= !SIGHT_PUSH(list, node);
    return node;
}

static struct sight_node follow_link(struct parser *parser, const numbered *list)
{
    size_t index = read_count(parser, SIZE_MAX);
    parser->bytes.failed |= index >= list->count;
    return parser->bytes.failed ? (struct sight_node){ 0 } : list->items[index];
}

// NOLINTBEGIN(misc-no-recursion): as deep as NESTING_MAX
static struct sight_node read_value(struct parser *parser, int depth);

static void skip_values(struct parser *parser, size_t count, int depth)
{
    while (count-- && !parser->bytes.failed)
        read_value(parser, depth + 1);
}

static void skip_variables(struct parser *parser, int depth)
{
    skip_values(parser, 2 * read_count(parser, parser->bytes.left), depth);
}

// A link to a container reads as null, so that a small file cannot stand for a huge tree.
static struct sight_node read_container(struct parser *parser, enum sight_node_type type, int depth)
{
    number_as(parser, &parser->objects, (struct sight_node){ 0 });
    size_t first = parser->document.nodes.count;
    size_t width = type == SIGHT_NODE_MAP ? 2 : 1;
    size_t count = width * read_count(parser, (parser->nodes_max - first) / width);
    // The root's place is free until the end.
    if (!sight_document_branch(&parser->document, 0, type, count)) {
        parser->out_of_memory = parser->bytes.failed = true;
        return (struct sight_node){ 0 };
    }
    struct sight_node container = parser->document.nodes.items[0];
    for (size_t i = 0; i < count && !parser->bytes.failed; i++) {
        struct sight_node child = read_value(parser, depth + 1);
        parser->document.nodes.items[first + i] = child;
    }
    return container;
}

static void skip_object(struct parser *parser, uint64_t tag, bool has_variables, int depth)
{
    if (tag != 'u')
        number_as(parser, &parser->objects, (struct sight_node){ 0 });
    switch (tag) {
    case 'o': // an object, or a struct
    case 'S':
        skip_values(parser, 1, depth);
        skip_variables(parser, depth);
        break;
    case 'U': // made by marshal_dump, or by _dump_data
    case 'd':
        skip_values(parser, 2, depth);
        break;
    case 'u': // made by _dump
        skip_values(parser, 1, depth);
        read_text(parser);
        break;
    case '/': // a regexp and its options
        read_text(parser);
        sight_cursor_take(&parser->bytes, 1);
        break;
    case 'c': // a class or a module
    case 'm':
    case 'M':
        read_text(parser);
        break;
    default:
        parser->bytes.failed = true;
    }
    if (has_variables)
        skip_variables(parser, depth);
    if (tag == 'u')
        number_as(parser, &parser->objects, (struct sight_node){ 0 });
}

static struct sight_node read_value(struct parser *parser, int depth)
{
    struct sight_node node = { 0 };
    parser->bytes.failed |= depth > NESTING_MAX;
    uint64_t tag = parser->bytes.failed ? '0' : sight_cursor_fixed(&parser->bytes, 1);
    bool has_variables = tag == 'I';
    tag = has_variables ? sight_cursor_fixed(&parser->bytes, 1) : tag;
    switch (tag) {
    case '0':
        break;
    case 'T':
    case 'F':
        node = number_node(tag == 'T');
        break;
    case 'i':
        node = number_node((double)read_integer(parser));
        break;
    case 'l':
        node = number_as(parser, &parser->objects, read_big_integer(parser));
        break;
    case 'f':
        node = number_as(parser, &parser->objects, read_float(parser));
        break;
    case '"':
    case ':':
        node = number_as(parser, tag == ':' ? &parser->symbols : &parser->objects, read_text(parser));
        break;
    case '@':
    case ';':
        node = follow_link(parser, tag == ';' ? &parser->symbols : &parser->objects);
        break;
    case '[':
        node = read_container(parser, SIGHT_NODE_LIST, depth);
        break;
    case '{':
    case '}': // with a default
        node = read_container(parser, SIGHT_NODE_MAP, depth);
        skip_values(parser, tag == '}', depth);
        break;
    case 'e': // a module or a subclass, and then the value
    case 'C':
        skip_values(parser, 1, depth);
        node = read_value(parser, depth + 1);
        break;
    default:
        skip_object(parser, tag, has_variables, depth);
        return node;
    }
    if (has_variables)
        skip_variables(parser, depth);
    return node;
}
// NOLINTEND(misc-no-recursion)

bool sight_marshal_document_read(const struct sight_import *import, struct sight_cursor bytes,
                                 struct sight_error *err)
{
    struct parser parser = { bytes, { .from_marshal = true }, .nodes_max = bytes.left };
    sight_cursor_take(&parser.bytes, strlen(SIGHT_MARSHAL_MAGIC));
    bool done = SIGHT_PUSH(&parser.document.nodes, (struct sight_node){ 0 });
    if (done) {
        struct sight_node root = read_value(&parser, 0);
        parser.document.nodes.items[0] = root;
    }
    if (!done || parser.out_of_memory)
        done = sight_fail_memory(err);
    else if (parser.bytes.failed)
        done = sight_fail(err, SIGHT_INVALID, "its Marshal data is cut short or damaged");
    else if (parser.bytes.left)
        done = sight_fail(err, SIGHT_INVALID, "more follows its Marshal data") ||
               sight_advise(err, "Give each dump as a file of its own.");
    else
        done = sight_document_read(import, &parser.document, err);
    SIGHT_FREE(&parser.document.nodes);
    SIGHT_FREE(&parser.symbols);
    SIGHT_FREE(&parser.objects);
    return done;
}
