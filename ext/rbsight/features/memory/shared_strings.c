#include "features/memory/shared_strings.h"

#include "capture/capture.h"
#include "features/memory/ruby_versions.h"

enum {
    LEAST_BYTES = 256,
    VALUES_SEARCHED = 7, // a C method's receiver, its first arguments, and the three words of its env
};

static const uintptr_t UNKNOWN_BUFFER = UINTPTR_MAX;

static bool has_large_buffer(VALUE value)
{
    return RB_TYPE_P(value, RUBY_T_STRING) && RB_FL_TEST_RAW(value, RSTRING_NOEMBED) &&
           RSTRING_LEN(value) >= LEAST_BYTES;
}

static uintptr_t buffer_of(VALUE string)
{
    return (uintptr_t)RSTRING(string)->as.heap.ptr;
}

// 0 for a String that shares nothing.
static VALUE root_of(VALUE string)
{
    return has_large_buffer(string) && RB_FL_TEST_RAW(string, RUBY_ELTS_SHARED)
               ? RSTRING(string)->as.heap.aux.shared
               : 0;
}

// Any allocation may start a GC, which marks the whole of the VM's stack. So all values there are sound,
// unless a JIT has left some unwritten.
struct sight_string_source sight_string_source_of(const struct sight_ruby_thread *thread)
{
    if (sight_shared.jit_leaves_no_trace)
        return (struct sight_string_source){ 0, UNKNOWN_BUFFER };
    struct sight_control_frames frames = sight_control_frames_of(sight_ec_of(thread));
    uintptr_t end = frames.top ? sight_load_word(frames.top, sight_shared.layout.frame.sp) : 0;
    VALUE longest = 0;
    for (uintptr_t at = end;
         end <= frames.top && at > frames.values && at + VALUES_SEARCHED * sizeof(VALUE) > end;) {
        VALUE value = sight_load_word(at -= sizeof(VALUE), 0);
        if (has_large_buffer(value) && (!longest || RSTRING_LEN(value) > RSTRING_LEN(longest)))
            longest = value;
    }
    if (!longest)
        return (struct sight_string_source){ 0 };
    return (struct sight_string_source){ root_of(longest) || RB_OBJ_FROZEN_RAW(longest) ? 0 : longest,
                                         buffer_of(longest) };
}

// An interned one is shared by literals and keys, none of which ever had the buffer.
static size_t lent_bytes(VALUE root)
{
    bool lends = has_large_buffer(root) && !RB_FL_TEST_RAW(root, RSTRING_FSTR) && !root_of(root);
    return lends ? SIGHT_EXCESS(sight_object_bytes(root, false), sight_object_slot_bytes(root)) : 0;
}

size_t sight_string_bytes(VALUE string, struct sight_string_source *source)
{
    size_t bytes = sight_object_bytes(string, false);
    if (source->owner && root_of(source->owner) == string)
        return bytes - lent_bytes(string);
    source->owner = 0;
    VALUE root = root_of(string);
    bool had_it = root && source->buffer != UNKNOWN_BUFFER && buffer_of(string) != source->buffer &&
                  has_large_buffer(root) && buffer_of(string) == buffer_of(root) &&
                  RSTRING_LEN(string) == RSTRING_LEN(root);
    return bytes + (had_it ? lent_bytes(root) : 0);
}
