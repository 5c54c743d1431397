// A file of JSON or of Ruby's Marshal format as one tree, and the readers of the tools that write such files.
#pragma once

#include "import/import.h"

enum sight_node_type {
    SIGHT_NODE_NULL,
    SIGHT_NODE_NUMBER, // also true and false
    SIGHT_NODE_TEXT,   // also a symbol
    SIGHT_NODE_LIST,
    SIGHT_NODE_MAP, // its children are a key and a value in turn
};

struct sight_node {
    union {
        double number;
        const char *text;
        size_t first_child; // until the document is whole
        const struct sight_node *children;
    };
    uint32_t size; // bytes, or children
    uint8_t type;
};

struct sight_document {
    SIGHT_ARRAY(struct sight_node) nodes; // the root is the first
    bool from_marshal;
};

// Makes the node at `index` a list or a map of `count` null children. False when out of memory.
bool sight_document_branch(struct sight_document *document, size_t index, enum sight_node_type type,
                           size_t count);
// Gives the whole document to the reader of the tool that wrote it.
bool sight_document_read(const struct sight_import *import, struct sight_document *document,
                         struct sight_error *err);

// What is absent or of another type reads as null, 0 or empty, so these can be chained.
const struct sight_node *sight_node_get(const struct sight_node *map, const char *key);
const struct sight_node *sight_node_at(const struct sight_node *list, size_t index);
size_t sight_node_length(const struct sight_node *list);
// The number of a map's pairs.
size_t sight_node_pairs(const struct sight_node *map);
// Also of text, which JSON makes of a key. NAN for text that is no number.
double sight_node_number(const struct sight_node *node);
// UINT64_MAX for what is no number from zero up.
uint64_t sight_node_index(const struct sight_node *node);
bool sight_node_is(const struct sight_node *node, const char *text);
sight_id sight_node_intern(const struct sight_node *node, struct sight_catalog *catalog);

struct sight_function sight_document_function(struct sight_catalog *catalog, const struct sight_node *name,
                                              const struct sight_node *file,
                                              const struct sight_node *first_line);
// A reader's sum, which carries fractions over to the next amount.
bool sight_document_weigh(double *total, double amount, uint64_t *weight, struct sight_error *err);
// Puts `frame` on a stack of `depth` frames.
bool sight_document_push(const struct sight_import *import, sight_id *stack, size_t depth, sight_id frame,
                         struct sight_error *err);

bool sight_stackprof_read(const struct sight_import *import, const struct sight_node *root,
                          struct sight_error *err);
bool sight_vernier_read(const struct sight_import *import, const struct sight_node *root,
                        struct sight_error *err);
bool sight_rperf_read(const struct sight_import *import, const struct sight_node *root,
                      struct sight_error *err);
bool sight_speedscope_read(const struct sight_import *import, const struct sight_node *root,
                           struct sight_error *err);
