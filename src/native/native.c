#include "native/native.h"

#include "native/interleave.h"

enum {
    PAGE_BYTES = 4096,
    PAGES_PER_READ = 16,
    CAPTURE_BYTES_MAX = 512 << 10,
};

struct sight_native {
    struct sight_code_map map;
    struct sight_trace trace;
    struct sight_interleaver interleaver;
};

struct sight_native *sight_native_create(struct sight_memory *memory, const struct sight_mappings *mappings,
                                         struct sight_catalog *catalog, bool all_frames)
{
    struct sight_native *native = calloc(1, sizeof *native);
    if (!native || !sight_code_map_init(&native->map, memory, mappings, catalog)) {
        sight_native_destroy(native);
        return NULL;
    }
    native->map.all_frames = all_frames;
    return native;
}

void sight_native_destroy(struct sight_native *native)
{
    if (!native)
        return;
    sight_code_map_deinit(&native->map);
    sight_interleaver_deinit(&native->interleaver);
    SIGHT_FREE(&native->trace.sites);
    free(native);
}

void sight_native_preload(struct sight_native *native, sight_addr address)
{
    sight_code_map_preload(&native->map, address);
}

void sight_native_show_all_frames(struct sight_native *native, bool all_frames)
{
    if (native->map.all_frames != all_frames)
        sight_native_forget(native);
    native->map.all_frames = all_frames;
}

void sight_native_forget(struct sight_native *native)
{
    sight_table_clear(&native->map.sites);
    native->interleaver.last.count = 0;
}

void sight_native_follow_fork(struct sight_native *native, pid_t child)
{
    native->map.mappings.pid = child;
}

uint64_t sight_native_lookups(const struct sight_native *native)
{
    return native->map.lookups;
}

// False when the memory ends before `end`.
static bool copy_pages(struct sight_memory *memory, sight_addr start, sight_addr end,
                       struct sight_buffer *out)
{
    uint8_t *into = sight_buffer_room(out, (size_t)PAGES_PER_READ * PAGE_BYTES);
    struct sight_read reads[PAGES_PER_READ];
    size_t count = 0;
    for (sight_addr at = start; into && at < end && count < PAGES_PER_READ; at += reads[count++].size)
        reads[count] =
            (struct sight_read){ at, into + (at - start), SIGHT_MIN(PAGE_BYTES - at % PAGE_BYTES, end - at) };
    size_t done = count ? memory->read_many(memory, reads, count) : 0;
    for (size_t i = 0; i < done; i++)
        out->size += reads[i].size;
    return count && done == count;
}

struct sight_machine_stack sight_native_capture(struct sight_native *native,
                                                const struct sight_task_registers *registers,
                                                sight_addr stack_start, struct sight_buffer *storage)
{
    const struct sight_mapping *stack = sight_mappings_find(&native->map.mappings, registers->sp);
    sight_addr start = registers->sp - SIGHT_RED_ZONE_BYTES;
    sight_addr end = start + CAPTURE_BYTES_MAX;
    if (stack_start > registers->sp && stack_start < end)
        end = stack_start + SIGHT_ROOT_BYTES;
    else if (stack && stack->writable)
        end = SIGHT_MIN(end, stack->end);
    else
        native->map.mappings_stale = true;
    storage->size = 0;
    while (copy_pages(native->map.memory, start + storage->size, end, storage))
        continue;
    return (struct sight_machine_stack){ *registers, start, storage->bytes, storage->size };
}

sight_id sight_native_stack(struct sight_native *native, const struct sight_machine_stack *machine,
                            const struct sight_landmarks *ruby)
{
    static const struct sight_landmarks no_ruby;
    sight_code_map_refresh(&native->map);
    sight_unwind(&native->map, machine, &native->trace);
    // A library or a stack may have taken the place of what the mappings say.
    native->map.mappings_stale |= !native->trace.whole;
    return sight_interleave(&native->interleaver, &native->map, &native->trace, ruby ? ruby : &no_ruby);
}
