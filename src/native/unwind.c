#include "native/unwind.h"

#include "native/machine.h"

enum {
    FRAMES_MAX = 16384,
    WORD = 8,
    // YJIT's entry pushes three registers on x86-64, and its calls a few more.
    GENERATED_FRAME_WORDS = 24,
    SEARCH_WORDS = 512,
    LINKED_FRAME_BYTES_MAX = 64 << 10,
    VM_STACK_BYTES_MIN = 8 << 10,
    CACHE_LINE_BYTES = 64,
    PREFETCH_BYTES = 2048,
};

struct walk {
    struct sight_code_map *map;
    const struct sight_machine_stack *machine;
    struct sight_task_registers now;
    size_t prefetched; // of the copy
    bool interrupted;  // the pc is the next instruction to run, and not a return address
};

static inline bool read_word(const struct walk *walk, sight_addr address, uint64_t *word)
{
    uint64_t offset = address - walk->machine->address;
    if (offset < walk->machine->size && walk->machine->size - offset >= WORD) {
        memcpy(word, walk->machine->bytes + offset, WORD);
        return true;
    }
    // A live thread has moved on since the copy.
    return !walk->map->mappings.pid && sight_memory_read(walk->map->memory, address, word, WORD);
}

static inline bool is_known(const struct walk *walk, unsigned number)
{
    return walk->now.known >> number & 1;
}

static inline bool follow(const struct walk *walk, struct sight_recipe recipe, sight_addr cfa,
                          uint64_t *value)
{
    if (recipe.kind == SIGHT_RECIPE_LOST || (recipe.base != SIGHT_BASE_CFA && !is_known(walk, recipe.base)))
        return false;
    *value = (recipe.base == SIGHT_BASE_CFA ? cfa : walk->now.dwarf[recipe.base]) +
             (uint64_t)(int64_t)recipe.offset;
    return recipe.kind == SIGHT_RECIPE_SUM || read_word(walk, *value, value);
}

// Of the other registers, those in `kept` stay known.
static inline void enter_caller(struct walk *walk, uint64_t return_address, sight_addr sp, uint32_t kept)
{
    walk->now.pc = sight_return_address(return_address);
    walk->now.sp = walk->now.dwarf[SIGHT_REGISTER_SP] = sp;
    walk->now.known = kept | UINT32_C(1) << SIGHT_REGISTER_SP;
    walk->interrupted = false;
}

static inline bool step_from_cfa(struct walk *walk, const struct sight_unwind_rule *rule, sight_addr cfa)
{
    // A stack only grows one way, though a signal's handler may run on another.
    if (!rule->signal && (cfa < walk->now.sp || (cfa == walk->now.sp && !walk->interrupted)))
        return false;
    uint64_t return_address;
    uint64_t fp = 0;
    uint64_t base = 0;
    if (!follow(walk, rule->return_address, cfa, &return_address))
        return false;
    uint32_t kept = (uint32_t)follow(walk, rule->fp, cfa, &fp) << SIGHT_REGISTER_FP |
                    (uint32_t)follow(walk, rule->base, cfa, &base) << SIGHT_REGISTER_BASE;
    enter_caller(walk, return_address, cfa, kept);
    walk->now.dwarf[SIGHT_REGISTER_FP] = fp;
    walk->now.dwarf[SIGHT_REGISTER_BASE] = base;
    walk->interrupted = rule->signal;
    return true;
}

struct call {
    enum sight_call kind;
    sight_addr target;
    struct sight_code_site site;
};

// The call that would return to `word`, which may be anything.
static struct call call_returning_to(struct walk *walk, uint64_t word)
{
    struct call call = { .kind = SIGHT_CALL_NONE };
    sight_addr address = sight_return_address(word);
    sight_id id =
        sight_code_map_may_hold(walk->map, address - 1) ? sight_code_map_site(walk->map, address - 1) : 0;
    if (!id)
        return call;
    struct sight_code_site *site = sight_code_site_at(walk->map, id);
    uint8_t code[SIGHT_CALL_BYTES];
    if (!site->call_read && sight_memory_read(walk->map->memory, address - sizeof code, code, sizeof code)) {
        site->call = (uint8_t)sight_call_before(code, address, &site->call_target);
        site->call_read = true;
    }
    return (struct call){ site->call, site->call_target, *site };
}

// A frame record holds the caller's frame pointer and the return address.
static bool step_by_link(struct walk *walk)
{
    sight_addr record = walk->now.dwarf[SIGHT_REGISTER_FP];
    uint64_t fp;
    uint64_t return_address;
    if (!is_known(walk, SIGHT_REGISTER_FP) || record - walk->now.sp > LINKED_FRAME_BYTES_MAX ||
        record % WORD || !read_word(walk, record, &fp) || !read_word(walk, record + WORD, &return_address) ||
        call_returning_to(walk, return_address).kind == SIGHT_CALL_NONE)
        return false;
    enter_caller(walk, return_address, record + 2 * (uint64_t)WORD, UINT32_C(1) << SIGHT_REGISTER_FP);
    walk->now.dwarf[SIGHT_REGISTER_FP] = fp;
    return true;
}

// For a function that has only just been called, or needs no frame.
static bool step_without_frame(struct walk *walk)
{
    bool pushed = SIGHT_REGISTER_LINK < 0;
    unsigned link = pushed ? 0 : (unsigned)SIGHT_REGISTER_LINK;
    uint64_t return_address = walk->now.dwarf[link];
    if (!walk->interrupted ||
        !(pushed ? read_word(walk, walk->now.sp, &return_address) : is_known(walk, link)) ||
        call_returning_to(walk, return_address).kind == SIGHT_CALL_NONE)
        return false;
    uint32_t kept = UINT32_C(1) << SIGHT_REGISTER_FP | UINT32_C(1) << SIGHT_REGISTER_BASE;
    enter_caller(walk, return_address, walk->now.sp + (pushed ? WORD : 0), walk->now.known & kept);
    return true;
}

// YJIT's frame on x86-64 is a few pushed registers, none of them stale, under the return address of the
// indirect call that entered it. It leaves the frame pointer alone.
static bool step_over_pushes(struct walk *walk)
{
    uint64_t word;
    for (uint64_t i = 0; i < GENERATED_FRAME_WORDS && read_word(walk, walk->now.sp + i * WORD, &word); i++) {
        struct call call = call_returning_to(walk, word);
        if (call.kind == SIGHT_CALL_INDIRECT && call.site.rule.known) {
            enter_caller(walk, word, walk->now.sp + (i + 1) * WORD,
                         walk->now.known & UINT32_C(1) << SIGHT_REGISTER_FP);
            return true;
        }
    }
    return false;
}

// The kernel tells only the pc and sp of a blocked thread. When a rule then asks for the frame pointer, the
// frame ends at the first return address of a call that can have led here: one that names this function,
// goes through a pointer, or goes to a stub on its way to another binary.
static bool step_by_search(struct walk *walk, struct sight_code_site site)
{
    if (site.rule.return_address.base != SIGHT_BASE_CFA)
        return false;
    uint64_t word;
    for (uint64_t i = 0; i < SEARCH_WORDS && read_word(walk, walk->now.sp + i * WORD, &word); i++) {
        struct call call = call_returning_to(walk, word);
        if (call.kind == SIGHT_CALL_INDIRECT ||
            (call.kind == SIGHT_CALL_DIRECT &&
             (call.target == site.function || sight_code_map_is_stub(walk->map, call.target, site.function))))
            return step_from_cfa(walk, &site.rule,
                                 walk->now.sp + i * WORD -
                                     (uint64_t)(int64_t)site.rule.return_address.offset);
    }
    return false;
}

static inline bool step(struct walk *walk, const struct sight_code_site *site)
{
    sight_addr cfa;
    if (site->rule.known && follow(walk, site->rule.cfa, 0, &cfa))
        return step_from_cfa(walk, &site->rule, cfa + (uint64_t)(int64_t)site->rule.cfa_addend);
    if (site->rule.known)
        return site->rule.cfa.base == SIGHT_REGISTER_FP && !is_known(walk, SIGHT_REGISTER_FP) &&
               step_by_search(walk, *site);
    if (site->role == SIGHT_ROLE_GENERATED)
        return (site->links_frames && step_by_link(walk)) || step_over_pushes(walk);
    return step_without_frame(walk) || step_by_link(walk);
}

static inline sight_id site_above(struct sight_code_map *map, sight_id callee, sight_addr address)
{
    sight_id id = callee ? sight_code_site_at(map, callee)->caller : 0;
    if (id && sight_code_site_at(map, id)->address == address && sight_code_site_at(map, id)->valid)
        return id;
    id = sight_code_map_site(map, address);
    if (callee)
        sight_code_site_at(map, callee)->caller = id;
    return id;
}

// The copy has left the cache by now, and each step waits for the read before it.
static inline void prefetch(struct walk *walk)
{
    size_t end = SIGHT_MIN(walk->now.sp - walk->machine->address + PREFETCH_BYTES, walk->machine->size);
    for (; walk->prefetched < end; walk->prefetched += CACHE_LINE_BYTES)
        __builtin_prefetch(walk->machine->bytes + walk->prefetched);
}

// Goes on from the current frame. When false, that is the one that could not be left.
static bool walk_to_root(struct walk *walk, struct sight_trace *trace)
{
    for (sight_id id = 0; trace->sites.count < FRAMES_MAX;) {
        prefetch(walk);
        id = site_above(walk->map, id, walk->now.pc - !walk->interrupted);
        if (!id || !SIGHT_PUSH(&trace->sites, id))
            return false;
        const struct sight_code_site *site = sight_code_site_at(walk->map, id);
        sight_addr function = site->function;
        bool in_vm = site->in_vm;
        if (site->rule.root)
            return true;
        if (!step(walk, site))
            return false;
        // The entry of a fiber or an M:N thread returns to 0, or on aarch64 to itself
        // (coroutine/*/Context.h).
        if (!walk->now.pc || (walk->now.pc == function && !walk->interrupted))
            return in_vm;
    }
    return false;
}

// Before Ruby 3.3 a thread's VM stack, a megabyte, is an alloca in thread_start_func_2. The few frames under
// it never change, so they can be read now. Any other frames may have: those do not count.
static bool walk_under_vm_stack(struct walk walk, struct sight_trace *trace)
{
    size_t count = trace->sites.count;
    const struct sight_code_site *site =
        count ? sight_code_site_at(walk.map, trace->sites.items[count - 1]) : NULL;
    sight_addr cfa;
    if (!site || !site->in_vm || site->address != walk.now.pc - !walk.interrupted ||
        !follow(&walk, site->rule.cfa, 0, &cfa) || cfa < walk.now.sp + VM_STACK_BYTES_MIN)
        return false;
    uint8_t bytes[SIGHT_ROOT_BYTES];
    walk.machine = &(struct sight_machine_stack){ .address = cfa - sizeof bytes / 4,
                                                  .bytes = bytes,
                                                  .size = sizeof bytes };
    if (sight_memory_read(walk.map->memory, walk.machine->address, bytes, sizeof bytes) &&
        step(&walk, site) && walk_to_root(&walk, trace))
        return true;
    trace->sites.count = count;
    return false;
}

void sight_unwind(struct sight_code_map *map, const struct sight_machine_stack *machine,
                  struct sight_trace *trace)
{
    struct walk walk = { .map = map, .machine = machine, .now = machine->registers, .interrupted = true };
    trace->sites.count = 0;
    // A call through a wild pointer has still left its return address.
    if (!map->mappings.pid && !sight_code_map_site(map, walk.now.pc))
        step_without_frame(&walk);
    trace->whole = walk_to_root(&walk, trace) || walk_under_vm_stack(walk, trace);
    for (size_t low = 0, high = trace->sites.count; low + 1 < high; low++) {
        sight_id site = trace->sites.items[low];
        trace->sites.items[low] = trace->sites.items[--high];
        trace->sites.items[high] = site;
    }
}
