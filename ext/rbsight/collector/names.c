#include "collector/names.h"

#include <unistd.h>

#include "capture/pins.h"
#include "os/library.h"

enum {
    NAMING_TRIES = 3
};

void sight_names_forked(struct sight_names *names)
{
    sight_process_memory_init(&names->memory, getpid());
    names->mappings.pid = getpid();
}

struct sight_names *sight_names_create(const struct sight_vm *vm)
{
    struct sight_names *names = calloc(1, sizeof *names);
    if (!names)
        return NULL;
    sight_names_forked(names);
    if (!sight_catalog_init(&names->catalog) ||
        (vm && !(names->vm = sight_vm_open_copy(&names->memory.memory, (uintptr_t)vm, NULL)))) {
        sight_catalog_deinit(&names->catalog);
        free(names);
        return NULL;
    }
    if (names->vm) {
        sight_vm_on_library(names->vm, sight_library_of, &names->mappings);
        sight_vm_note_gc(names->vm, true);
    }
    return names;
}

// As for a thread that waits in one place again and again. A signal's top frame needs a look of its own.
static bool repeats(const struct sight_raw_stack *raw, const struct sight_capture *capture)
{
    return !capture->fresh && capture->kept == raw->frames.count && capture->gap == raw->gap &&
           !capture->interrupted && !raw->interrupted && !capture->has_leaf && !raw->top_in_jit &&
           capture->labels == raw->labels.count &&
           (!capture->labels || memcmp(raw->labels.items, sight_capture_labels(capture),
                                       capture->labels * sizeof(sight_addr)) == 0);
}

bool sight_last_stack_follow(struct sight_names *names, struct sight_last_stack *last,
                             const struct sight_capture *capture)
{
    struct sight_raw_stack *raw = &last->raw;
    if (last->edition != names->edition || !repeats(raw, capture))
        last->place = (struct sight_place){ 0 };
    if (last->edition != names->edition)
        sight_stack_memo_deinit(&last->memo);
    last->edition = names->edition;
    size_t depth = (size_t)capture->kept + capture->fresh;
    if (capture->kept > raw->frames.count ||
        (capture->unpinned && sight_objects_moved(capture->gc_count, true)) ||
        !SIGHT_RESERVE(&raw->frames, depth) || !SIGHT_RESERVE(&raw->finishes, depth) ||
        !SIGHT_RESERVE(&raw->labels, capture->labels)) {
        raw->frames.count = 0;
        sight_shared.lost_to_doubt++;
        return false;
    }
    for (size_t i = capture->kept; i < depth; i++) {
        raw->frames.items[i] = sight_capture_fresh(capture)[i - capture->kept];
        raw->finishes.items[i] = raw->frames.items[i].iseq & SIGHT_ENTRIES_MASK;
        raw->frames.items[i].iseq &= ~(sight_addr)SIGHT_ENTRIES_MASK;
    }
    for (size_t i = 0; i < capture->labels; i++)
        raw->labels.items[i] = sight_capture_labels(capture)[i];
    raw->frames.count = raw->finishes.count = depth;
    raw->labels.count = capture->labels;
    raw->memo = &last->memo;
    raw->kept = capture->kept;
    raw->gap = capture->gap;
    raw->interrupted = capture->interrupted;
    raw->top_in_jit = capture->has_leaf;
    raw->machine = capture->has_leaf ? sight_capture_leaf(capture) : NULL;
    raw->mappings = &names->mappings;
    return true;
}

void sight_last_stack_deinit(struct sight_last_stack *last)
{
    sight_raw_stack_deinit(&last->raw);
    sight_stack_memo_deinit(&last->memo);
}

// When a read of the VM began, as the GC counts time.
struct reading {
    uint32_t gc_count;
    bool during_gc;
};

static struct reading begin_reading(struct sight_names *names)
{
    struct reading reading = { (uint32_t)rb_gc_count(), rb_during_gc() };
    uint32_t markings = sight_shared.markings;
    uint32_t major_markings = sight_shared.major_markings;
    if (markings != names->markings || major_markings != names->major_markings)
        sight_vm_note_gc(names->vm, major_markings != names->major_markings);
    names->markings = markings;
    names->major_markings = major_markings;
    return reading;
}

// A pinned object stays where it is, but its label and its class may move while they are read.
static bool reading_holds(struct sight_names *names, struct reading reading)
{
    bool moved = sight_objects_moved(reading.gc_count, reading.during_gc);
    if (moved)
        sight_vm_forget(names->vm);
    return !moved;
}

struct sight_place sight_names_stack(struct sight_names *names, const struct sight_raw_stack *raw)
{
    for (int tries = 0; tries < NAMING_TRIES; tries++) {
        struct reading reading = begin_reading(names);
        struct sight_named_stack named =
            sight_vm_name_stack(names->vm, &names->catalog, raw, SIGHT_DEPTH_MAX);
        if (reading_holds(names, reading)) {
            names->met_new_code |= named.has_new_code;
            sight_shared.lost_to_doubt += named.unknown_frames != 0;
            return sight_place_of(names, named.stack, named.labels);
        }
    }
    sight_shared.lost_to_doubt++;
    raw->memo->frames.count = 0;
    return (struct sight_place){ 0 };
}

sight_id sight_names_class(struct sight_names *names, VALUE klass)
{
    for (int tries = 0; tries < NAMING_TRIES; tries++) {
        struct reading reading = begin_reading(names);
        sight_id name = sight_vm_name_class(names->vm, &names->catalog, klass);
        if (reading_holds(names, reading))
            return name;
    }
    return 0;
}

sight_id sight_names_label_text(struct sight_names *names, const char *text, size_t size)
{
    sight_id labels = 0;
    for (const char *end = text + size; text < end;) {
        const char *value = text + strnlen(text, (size_t)(end - text)) + 1;
        if (value >= end)
            break;
        size_t value_size = strnlen(value, (size_t)(end - value));
        sight_id key = sight_intern_string(&names->catalog, text);
        if (key)
            labels = sight_intern_label(&names->catalog, labels, key,
                                        sight_intern_bytes(&names->catalog, value, value_size));
        text = value + value_size + 1;
    }
    return labels;
}

bool sight_names_read_thread(struct sight_names *names, struct sight_ruby_thread *thread,
                             bool (*stood_still)(struct sight_ruby_thread *, uint64_t token), uint64_t token,
                             struct sight_place *place)
{
    if (!names->vm || !thread->object)
        return false;
    struct reading reading = begin_reading(names);
    sight_addr ec = sight_peek(thread->address, sight_shared.layout.thread.ec);
    if (!sight_vm_read_stack(names->vm, ec, &names->standing))
        return false;
    sight_vm_add_resumers(names->vm, ec, sight_peek(thread->address, sight_shared.layout.thread.root_fiber),
                          &names->standing);
    if (!stood_still(thread, token))
        return false;
    begin_reading(names);
    struct sight_named_stack named =
        sight_vm_name_stack(names->vm, &names->catalog, &names->standing, SIGHT_DEPTH_MAX);
    if (!reading_holds(names, reading))
        return false;
    // Nothing pinned these frames, so they may have died if the thread went on.
    if ((uint32_t)rb_gc_count() != reading.gc_count && !stood_still(thread, token)) {
        sight_vm_note_gc(names->vm, true);
        return false;
    }
    *place = sight_place_of(names, named.stack, named.labels);
    return true;
}
