// yajl calls back for each value. A library that builds a tree, as jansson does, is several times as slow.
#include "import/dump/record.h"

#include <yajl/yajl_parse.h>

#include "base/optional.h"

enum {
    DEPTH_MAX = 8
};

enum use {
    UNUSED,
    TEXT,
    NUMBER,
    REFERENCES,
};

// clang-format off
#define KEY(name, use, index) { name, sizeof(name) - 1, use, index }
// clang-format on
static const struct key {
    const char *name;
    size_t size;
    enum use use;
    unsigned index;
} keys[] = {
    KEY("address", NUMBER, SIGHT_DUMP_ADDRESS),
    KEY("type", TEXT, SIGHT_DUMP_TYPE),
    KEY("shape_id", NUMBER, SIGHT_DUMP_SHAPE),
    KEY("class", NUMBER, SIGHT_DUMP_CLASS),
    KEY("memsize", NUMBER, SIGHT_DUMP_MEMSIZE),
    KEY("references", REFERENCES, 0),
    KEY("file", TEXT, SIGHT_DUMP_FILE),
    KEY("line", NUMBER, SIGHT_DUMP_LINE),
    KEY("method", TEXT, SIGHT_DUMP_METHOD),
    KEY("imemo_type", TEXT, SIGHT_DUMP_DETAIL),
    KEY("struct", TEXT, SIGHT_DUMP_DETAIL),
    KEY("name", TEXT, SIGHT_DUMP_NAME),
    KEY("root", TEXT, SIGHT_DUMP_NAME),
    KEY("edge_name", TEXT, SIGHT_DUMP_NAME),
    KEY("superclass", NUMBER, SIGHT_DUMP_SUPERCLASS),
    KEY("singleton", NUMBER, SIGHT_DUMP_SINGLETON),
    KEY("id", NUMBER, SIGHT_DUMP_SHAPE),
    KEY("parent_id", NUMBER, SIGHT_DUMP_PARENT_SHAPE),
    KEY("", UNUSED, 0),
};

struct sight_dump_parser {
    yajl_handle handle; // NULL after a line that was not whole
    struct sight_dump_record record;
    const struct key *key; // the last at the top of the line's object
    unsigned depth, objects;
};

// "0x" begins an address. It stops at what is no digit.
static uint64_t number_of(const char *text, size_t size)
{
    bool is_hex = size > 2 && text[0] == '0' && text[1] == 'x';
    uint64_t number = 0;
    for (size_t at = is_hex ? 2 : 0; at < size; at++) {
        unsigned digit = (unsigned)text[at] - '0';
        if (is_hex && text[at] >= 'a' && text[at] <= 'f')
            digit = (unsigned)text[at] - 'a' + 10;
        else if (digit > 9)
            break;
        number = number * (is_hex ? 16 : 10) + digit;
    }
    return number;
}

static int on_number(void *data, const char *text, size_t size)
{
    struct sight_dump_parser *parser = data;
    if (parser->depth == 1 && parser->key->use == NUMBER)
        parser->record.numbers[parser->key->index] = number_of(text, size);
    return parser->depth != 0;
}

static int on_boolean(void *parser, int value)
{
    return on_number(parser, value ? "1" : "0", 1);
}

static int on_string(void *data, const unsigned char *text, size_t size)
{
    struct sight_dump_parser *parser = data;
    struct sight_dump_record *record = &parser->record;
    if (parser->depth == 2 && parser->key->use == REFERENCES) {
        record->failed |= !SIGHT_PUSH(&record->references, number_of((const char *)text, size));
    } else if (parser->depth == 1 && parser->key->use == TEXT) {
        size = SIGHT_MIN(size, (size_t)SIGHT_DUMP_TEXT_BYTES - 1);
        memcpy(record->texts[parser->key->index], text, size);
        record->texts[parser->key->index][size] = '\0';
    }
    return on_number(parser, (const char *)text, size);
}

static int on_key(void *data, const unsigned char *text, size_t size)
{
    struct sight_dump_parser *parser = data;
    if (parser->depth != 1)
        return true;
    const struct key *key = keys;
    while (key->size &&
           (key->size != size || key->name[0] != (char)text[0] || memcmp(key->name, text, size) != 0))
        key++;
    parser->key = key;
    return true;
}

static int on_object(void *data)
{
    struct sight_dump_parser *parser = data;
    parser->objects += !parser->depth;
    return ++parser->depth <= DEPTH_MAX;
}

static int on_array(void *data)
{
    struct sight_dump_parser *parser = data;
    return parser->depth && ++parser->depth <= DEPTH_MAX;
}

static int on_end(void *data)
{
    ((struct sight_dump_parser *)data)->depth--;
    return true;
}

struct sight_dump_parser *sight_dump_parser_create(struct sight_error *err)
{
    return sight_optional_require("yajl", "report DUMP", err)
               ? sight_allocate(sizeof(struct sight_dump_parser), err)
               : NULL;
}

void sight_dump_parser_destroy(struct sight_dump_parser *parser)
{
    if (!parser)
        return;
    if (parser->handle)
        yajl_free(parser->handle);
    SIGHT_FREE(&parser->record.references);
    free(parser);
}

const struct sight_dump_record *sight_dump_parse(struct sight_dump_parser *parser, struct sight_cursor line)
{
    static const yajl_callbacks callbacks = { .yajl_boolean = on_boolean,
                                              .yajl_number = on_number,
                                              .yajl_string = on_string,
                                              .yajl_start_map = on_object,
                                              .yajl_map_key = on_key,
                                              .yajl_end_map = on_end,
                                              .yajl_start_array = on_array,
                                              .yajl_end_array = on_end };
    struct sight_dump_record *record = &parser->record;
    if (!parser->handle) {
        parser->handle = yajl_alloc(&callbacks, NULL, parser);
        yajl_config(parser->handle, yajl_allow_multiple_values, 1);
        // Names and paths are in the program's encodings.
        yajl_config(parser->handle, yajl_dont_validate_strings, 1);
    }
    for (size_t i = 0; i < SIGHT_DUMP_TEXTS; i++)
        record->texts[i][0] = '\0';
    memset(record->numbers, 0, sizeof record->numbers);
    record->references.count = 0;
    parser->depth = parser->objects = 0;
    if (yajl_parse(parser->handle, line.at, line.left) == yajl_status_ok && !parser->depth &&
        parser->objects == 1)
        return record;
    yajl_free(parser->handle);
    parser->handle = NULL;
    return NULL;
}
