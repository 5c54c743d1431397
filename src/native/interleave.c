#include "native/interleave.h"

enum {
    INTERPRETER_BYTES_MIN = 8 << 10
};

struct merge {
    struct sight_interleaver *interleaver;
    struct sight_code_map *map;
    const struct sight_trace *trace;
    size_t next;    // the first site that has not been added
    size_t claimed; // sites before this one belong to C methods that have been placed
    size_t depth;
    sight_id stack;
    bool gap_due;
};

void sight_interleaver_deinit(struct sight_interleaver *interleaver)
{
    SIGHT_FREE(&interleaver->entries);
    SIGHT_FREE(&interleaver->last);
}

static inline const struct sight_code_site *site_at(const struct merge *merge, size_t index)
{
    return sight_code_site_at(merge->map, merge->trace->sites.items[index]);
}

// A stripped VM has no symbol for its interpreter, but its instructions are addresses inside it.
static void find_interpreter(struct merge *merge, sight_addr bytecode)
{
    sight_addr handler;
    if (!bytecode || !sight_memory_read(merge->map->memory, bytecode, &handler, sizeof handler) ||
        !sight_code_map_may_hold(merge->map, handler))
        return;
    sight_id id = sight_code_map_site(merge->map, handler);
    const struct sight_code_site *site = id ? sight_code_site_at(merge->map, id) : NULL;
    if (!site || !site->in_vm || sight_code_map_function_size(merge->map, site) < INTERPRETER_BYTES_MIN)
        return;
    sight_code_map_assign_role(merge->map, site->function, SIGHT_ROLE_INTERPRETER);
    merge->interleaver->knows_interpreter = true;
}

// And only vm_exec calls the interpreter.
static void find_entry_function(struct merge *merge)
{
    for (size_t i = 1; i < merge->trace->sites.count; i++) {
        if (site_at(merge, i)->role == SIGHT_ROLE_INTERPRETER &&
            site_at(merge, i - 1)->role == SIGHT_ROLE_NAMELESS)
            sight_code_map_assign_role(merge->map, site_at(merge, i - 1)->function, SIGHT_ROLE_ENTRY);
    }
}

// One call may be two frames, where the compiler has split vm_exec.
static void list_entries(struct merge *merge)
{
    merge->interleaver->entries.count = 0;
    bool inside = false;
    for (size_t i = 0; i < merge->trace->sites.count; i++) {
        bool is_entry = site_at(merge, i)->role == SIGHT_ROLE_ENTRY;
        if (is_entry && !inside && !SIGHT_PUSH(&merge->interleaver->entries, (uint32_t)i))
            return;
        inside = is_entry;
    }
}

// Stretch 0 is what lies under the first call of vm_exec.
static size_t stretch_start(const struct merge *merge, size_t stretch)
{
    if (stretch > merge->interleaver->entries.count)
        return merge->trace->sites.count;
    return stretch ? merge->interleaver->entries.items[stretch - 1] : 0;
}

// `end` when it is not there.
static size_t find_function(const struct merge *merge, size_t start, size_t end, sight_addr function)
{
    while (start < end && site_at(merge, start)->function != function)
        start++;
    return SIGHT_MIN(start, end);
}

static size_t c_methods_in_place(const struct merge *merge, const struct sight_landmarks *ruby,
                                 size_t missing)
{
    size_t found = 0;
    size_t entries = 0;
    SIGHT_EACH (landmark, &ruby->frames) {
        entries += landmark->entries;
        if (!landmark->c_function || entries < missing)
            continue;
        size_t end = stretch_start(merge, entries - missing + 1);
        found +=
            find_function(merge, stretch_start(merge, entries - missing), end, landmark->c_function) < end;
    }
    return found;
}

// How many calls of vm_exec lie beyond the start of the trace. At the leaf the counts can differ by one,
// since a FINISH frame is pushed before the call and popped before the return: C methods then decide.
static size_t count_missing_entries(const struct merge *merge, const struct sight_landmarks *ruby,
                                    size_t entries)
{
    size_t even = SIGHT_EXCESS(entries, merge->interleaver->entries.count);
    if (merge->trace->whole && even <= 1)
        return 0;
    size_t best = even;
    for (size_t missing = SIGHT_EXCESS(even, 1U); missing <= even + 1; missing++) {
        if (c_methods_in_place(merge, ruby, missing) > c_methods_in_place(merge, ruby, best))
            best = missing;
    }
    return best;
}

static inline void add_frame(struct merge *merge, sight_id frame)
{
    struct sight_interleaver *interleaver = merge->interleaver;
    size_t depth = merge->depth++;
    if (depth < interleaver->last.count && interleaver->last.items[depth].frame == frame) {
        merge->stack = interleaver->last.items[depth].stack;
        return;
    }
    merge->stack = sight_intern_stack(merge->map->catalog, merge->stack, frame);
    if (depth > interleaver->last.count)
        return;
    interleaver->last.count = depth;
    (void)SIGHT_PUSH(&interleaver->last, (struct sight_interned_frame){ frame, merge->stack });
}

static void add_gap_if_due(struct merge *merge)
{
    if (merge->gap_due)
        add_frame(merge, sight_intern_marker(merge->map->catalog, SIGHT_MARKER_GAP));
    merge->gap_due = false;
}

static void add_inlined(struct merge *merge, sight_id inlined)
{
    sight_id frames[SIGHT_PLACES_MAX];
    size_t count = 0;
    for (; inlined && count < SIGHT_PLACES_MAX; inlined = sight_stack_at(merge->map->catalog, inlined).parent)
        frames[count++] = sight_stack_at(merge->map->catalog, inlined).frame;
    while (count)
        add_frame(merge, frames[--count]);
}

static void add_sites(struct merge *merge, size_t end)
{
    for (; merge->next < end; merge->next++) {
        const struct sight_code_site *site = site_at(merge, merge->next);
        add_gap_if_due(merge);
        if (site->role >= SIGHT_ROLE_DISPATCH && !merge->map->all_frames)
            continue;
        add_frame(merge, site->frame);
        if (site->inlined)
            add_inlined(merge, site->inlined);
    }
}

// Where a C method's own function is not on the stack: it has made a tail call, or has yet to be called.
static size_t after_caller_of_c(const struct merge *merge, size_t end)
{
    for (size_t i = merge->next; i < end && !merge->gap_due; i++) {
        uint8_t role = site_at(merge, i)->role;
        if (role != SIGHT_ROLE_CALLS_C && role != SIGHT_ROLE_GENERATED)
            continue;
        while (++i < end && site_at(merge, i)->role >= SIGHT_ROLE_DISPATCH)
            continue;
        return i;
    }
    return merge->next;
}

// Nameless frames that lead straight from the interpreter to a C method can only be dispatch.
static void learn_dispatch(struct merge *merge, size_t c_function)
{
    size_t first = c_function;
    while (first && site_at(merge, first - 1)->role == SIGHT_ROLE_NAMELESS)
        first--;
    if (!first || first < merge->claimed + 1 || site_at(merge, first - 1)->role != SIGHT_ROLE_INTERPRETER)
        return;
    for (size_t i = first; i < c_function; i++)
        sight_code_map_assign_role(merge->map, site_at(merge, i)->function,
                                   i + 1 == c_function ? SIGHT_ROLE_CALLS_C : SIGHT_ROLE_DISPATCH);
}

static void add_sites_under_c_method(struct merge *merge, sight_addr function, size_t end)
{
    size_t place = find_function(merge, merge->next, end, function);
    if (place == end) {
        add_sites(merge, after_caller_of_c(merge, end));
        return;
    }
    learn_dispatch(merge, place);
    add_sites(merge, place);
    merge->claimed = place + 1;
}

// As when the FINISH frame that began that stretch has been overwritten.
static bool is_in_next_stretch(const struct merge *merge, size_t stretch, sight_addr function)
{
    size_t end = stretch_start(merge, stretch + 2);
    size_t place = find_function(merge, merge->next, end, function);
    return place < end && place >= stretch_start(merge, stretch + 1);
}

// Adds all that lies under the stretch, and the frames that begin it.
static void enter_stretch(struct merge *merge, size_t stretch)
{
    size_t end = stretch_start(merge, stretch);
    size_t limit = stretch_start(merge, stretch + 1);
    while (end < limit && site_at(merge, end)->role >= SIGHT_ROLE_GENERATED)
        end++;
    add_sites(merge, end);
}

// Keeps the root and the leaf of a stack that is too deep to be stored.
static sight_id omit_middle(const struct merge *merge)
{
    enum {
        ROOT_PART = SIGHT_STACK_DEPTH_MAX / 4,
        LEAF_PART = SIGHT_STACK_DEPTH_MAX - ROOT_PART - 1
    };
    const struct sight_interned_frame *all = merge->interleaver->last.items;
    struct sight_catalog *catalog = merge->map->catalog;
    if (merge->interleaver->last.count < merge->depth) // out of memory
        return 0;
    sight_id stack =
        sight_intern_stack(catalog, all[ROOT_PART - 1].stack, sight_intern_marker(catalog, SIGHT_MARKER_GAP));
    for (size_t i = merge->depth - LEAF_PART; i < merge->depth; i++)
        stack = sight_intern_stack(catalog, stack, all[i].frame);
    return stack;
}

sight_id sight_interleave(struct sight_interleaver *interleaver, struct sight_code_map *map,
                          const struct sight_trace *trace, const struct sight_landmarks *ruby)
{
    struct merge merge = { .interleaver = interleaver, .map = map, .trace = trace };
    if (!interleaver->knows_interpreter)
        find_interpreter(&merge, ruby->bytecode);
    find_entry_function(&merge);
    list_entries(&merge);
    size_t all_entries = 0;
    SIGHT_EACH (landmark, &ruby->frames)
        all_entries += landmark->entries;
    size_t missing = count_missing_entries(&merge, ruby, all_entries);
    size_t unmatched = SIGHT_EXCESS(interleaver->entries.count, all_entries);
    merge.gap_due = !trace->whole || missing;

    size_t entries = 0;
    SIGHT_EACH (landmark, &ruby->frames) {
        entries += landmark->entries;
        add_sites(&merge, merge.claimed);
        if (landmark->entries && entries > missing)
            enter_stretch(&merge, entries - missing);
        if (landmark->c_function && unmatched && entries >= missing &&
            is_in_next_stretch(&merge, entries - missing, landmark->c_function)) {
            entries++;
            unmatched--;
        }
        if (landmark->c_function && entries >= missing)
            add_sites_under_c_method(&merge, landmark->c_function,
                                     stretch_start(&merge, entries - missing + 1));
        add_frame(&merge, landmark->frame);
    }
    add_sites(&merge, trace->sites.count);
    add_gap_if_due(&merge);
    return merge.depth > SIGHT_STACK_DEPTH_MAX ? omit_middle(&merge) : merge.stack;
}
