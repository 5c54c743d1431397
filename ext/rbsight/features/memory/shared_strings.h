// Whose bytes a buffer is that Strings share. To share one, as for dup, split or a match, Ruby moves it into
// a new frozen String, the root, which ObjectSpace.memsize_of then counts it for. Here it stays with the
// String that had it, and passes to the root only once that one has died or changed. Context: gvl, the GC
// included.
#pragma once

#include "capture/shared.h"

// The String that a new one is most likely made from.
struct sight_string_source {
    VALUE owner;      // 0 unless it may be about to hand its buffer over; not marked
    uintptr_t buffer; // only to compare with
};

// Context: the allocation hook, on the thread.
struct sight_string_source sight_string_source_of(const struct sight_ruby_thread *thread);
// For a String that has not been swept, nor its source's owner. Forgets an owner that no longer matters.
size_t sight_string_bytes(VALUE string, struct sight_string_source *source);
