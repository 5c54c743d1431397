// One line of a heap dump, with the fields that are used.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/cursor.h"
#include "base/error.h"

enum sight_dump_text {
    SIGHT_DUMP_TYPE,
    SIGHT_DUMP_NAME,   // of a module, a category of roots, or a shape's instance variable
    SIGHT_DUMP_DETAIL, // the type of an IMEMO, or the struct of a DATA
    SIGHT_DUMP_FILE,
    SIGHT_DUMP_METHOD,
    SIGHT_DUMP_TEXTS,
};

enum sight_dump_number {
    SIGHT_DUMP_ADDRESS,
    SIGHT_DUMP_CLASS,
    SIGHT_DUMP_SUPERCLASS,
    SIGHT_DUMP_MEMSIZE,
    SIGHT_DUMP_LINE,
    SIGHT_DUMP_SHAPE, // an object's, or the id of a SHAPE
    SIGHT_DUMP_PARENT_SHAPE,
    SIGHT_DUMP_SINGLETON,
    SIGHT_DUMP_NUMBERS,
};

enum {
    SIGHT_DUMP_TEXT_BYTES = 1024
};

// What a line lacks is empty or 0.
struct sight_dump_record {
    char texts[SIGHT_DUMP_TEXTS][SIGHT_DUMP_TEXT_BYTES]; // cut to fit
    uint64_t numbers[SIGHT_DUMP_NUMBERS];
    SIGHT_ARRAY(uint64_t) references;
    bool failed; // memory ran out
};

struct sight_dump_parser;

// Fails where the library that parses JSON is missing.
struct sight_dump_parser *sight_dump_parser_create(struct sight_error *err);
// Accepts NULL.
void sight_dump_parser_destroy(struct sight_dump_parser *parser);
// NULL unless the line is one JSON object. The record is valid until the next call.
const struct sight_dump_record *sight_dump_parse(struct sight_dump_parser *parser, struct sight_cursor line);
