// Readers of other tools' files, and what they share. Their errors leave the file's name to the caller.
#pragma once

#include "base/cursor.h"
#include "base/error.h"
#include "profile/profile.h"

enum {
    SIGHT_INPUT_BYTES_MAX = 1 << 30,      // of one file, and of what it unpacks to
    SIGHT_INPUT_DOCUMENT_MAX = 256 << 20, // of JSON or Marshal data, whose tree takes several times that
    SIGHT_INPUT_DEPTH_MAX = SIGHT_STACK_DEPTH_MAX,
};
// The sum of a file's values: 146 years, in nanoseconds.
#define SIGHT_INPUT_TOTAL_MAX (UINT64_C(1) << 62)

struct sight_import {
    struct sight_profile *profile;
    const char *title; // for its processes
    uint64_t serial;   // tells the processes of different files apart
};

// Finds or adds a process. `started_ns` is 0 in a file without dates. 0 when out of memory.
sight_id sight_import_process(const struct sight_import *import, uint64_t pid, uint64_t started_ns);
// Finds or adds a thread of a file without dates. `name` is a string. 0 when out of memory.
sight_id sight_import_thread(const struct sight_import *import, uint64_t pid, uint64_t number, sight_id name,
                             bool main);
// Adds an event of a thread, and stretches the process to hold it. False when out of memory.
bool sight_import_event(const struct sight_import *import, struct sight_event event);
// A line that is out of range counts as unknown.
sight_id sight_import_frame(const struct sight_import *import, struct sight_function function, uint64_t line);
// The nanoseconds in a unit such as "ms" or "seconds"; 0 for one that is not of time.
uint64_t sight_import_unit_ns(const char *unit);
// rperf writes a thread's state as a label. False for any other label.
bool sight_import_rperf_state(const char *key, const char *value, enum sight_activity *activity);
// rbspy marks C methods with a suffix, which this takes off.
bool sight_import_strip_c_suffix(struct sight_cursor *name);

// `detail` continues the sentence. Returns false.
bool sight_import_fail_foreign(const char *detail, struct sight_error *err);

// Any of the formats below but rbspy's.
bool sight_foreign_read(const struct sight_import *import, struct sight_cursor bytes,
                        struct sight_error *err);

#define SIGHT_MARSHAL_MAGIC "\4\10"
bool sight_marshal_document_read(const struct sight_import *import, struct sight_cursor bytes,
                                 struct sight_error *err);
bool sight_json_document_read(const struct sight_import *import, struct sight_cursor text,
                              struct sight_error *err);

bool sight_collapsed_read(const struct sight_import *import, struct sight_cursor text,
                          struct sight_error *err);

bool sight_pprof_recognize(struct sight_cursor bytes);
bool sight_pprof_read(const struct sight_import *import, struct sight_cursor bytes, struct sight_error *err);

// `lines` begins after the magic. A `cut` file may end within a line.
bool sight_rbspy_read(const struct sight_import *import, struct sight_cursor lines, bool cut,
                      struct sight_error *err);
