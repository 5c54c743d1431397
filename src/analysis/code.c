#include "analysis/code.h"

#include <string.h>

#include "analysis/waits.h"
#include "base/array.h"
#include "base/words.h"

enum {
    SHORTEST_SERIALS = 12
};

const char *sight_owner_name(enum sight_owner owner)
{
    static const char *const names[SIGHT_OWNERS] = { "ruby", "application", "gem", "native" };
    return names[owner];
}

static const char *without_blocks(const char *name)
{
    const char *in =
        sight_after(name, "block in ") || sight_after(name, "block (") ? strstr(name, " in ") : NULL;
    return in && in[4] ? in + 4 : name;
}

// Rails ends the name of a compiled template with a hash and an object id, which differ between processes.
static size_t size_without_serials(const char *name, const char *file)
{
    size_t whole = strlen(name);
    const char *suffix = strrchr(file, '.');
    if (!suffix || strcmp(suffix, ".rb") == 0)
        return whole;
    size_t size = whole;
    while (size && strchr("0123456789_", name[size - 1]))
        size--;
    return size && whole - size > SHORTEST_SERIALS && sight_after(name + size, "__") ? size : whole;
}

// The size of NAME in a directory "NAME-VERSION/", or "NAME-COMMIT/" under Bundler; 0 for any other.
static size_t gem_name_size(const char *directory, bool from_git)
{
    size_t size = strcspn(directory, "/");
    size_t last_dash = 0;
    for (size_t i = 1; directory[size] && i < size; i++) {
        if (directory[i] != '-')
            continue;
        size_t digits = strspn(directory + i + 1, "0123456789");
        if (digits && (directory[i + 1 + digits] == '.' || i + 1 + digits == size))
            return i;
        last_dash = i;
    }
    return from_git ? last_dash : 0;
}

static sight_id gem_of(struct sight_catalog *catalog, const char *file)
{
    sight_id gem = 0;
    for (const char *at = file; (at = strstr(at, "/gems/")); at++) {
        const char *directory = at + strlen("/gems/");
        bool from_git = at - file >= 8 && sight_after(at - 8, "/bundler");
        size_t size = gem_name_size(directory, from_git);
        gem = size ? sight_intern_bytes(catalog, directory, size) : gem;
    }
    const char *vendored = gem ? NULL : strstr(file, "/vendor_ruby/");
    if (vendored) {
        vendored += strlen("/vendor_ruby/");
        return sight_intern_bytes(catalog, vendored, strcspn(vendored, "/."));
    }
    if (!gem && (strstr(file, "/lib/rbsight/") || strstr(file, "/lib/rbsight.rb")))
        return sight_intern_string(catalog, "rbsight");
    return gem;
}

static bool is_rubys_own(const char *file)
{
    static const char *const homes[] = { "/lib/ruby/", "/lib64/ruby/", "/usr/share/ruby",
                                         "/share/rubygems/" };
    if (!*file || sight_after(file, "<internal:") || strcmp(file, "(eval)") == 0 ||
        strcmp(file, "<cfunc>") == 0)
        return true;
    for (size_t i = 0; i < SIGHT_COUNT(homes); i++) {
        if (strstr(file, homes[i]))
            return true;
    }
    return false;
}

// Such as bin/rails: it only starts what the user is looking at.
static bool is_launcher(const char *file)
{
    const char *name = sight_base_name(file);
    size_t directory = (size_t)(name - file);
    return !strchr(name, '.') && directory >= 4 && sight_after(name - 4, "bin/");
}

// Ruby calls these on a fiber scheduler, on behalf of the code that waits.
static bool is_scheduler_hook(const char *name)
{
    static const char *const hooks[] = { "#kernel_sleep", "#io_wait",        "#io_read",
                                         "#io_write",     "#io_select",      "Scheduler#block",
                                         "#process_wait", "#address_resolve" };
    size_t size = strlen(name);
    for (size_t i = 0; i < SIGHT_COUNT(hooks); i++) {
        if (size >= strlen(hooks[i]) && strcmp(name + size - strlen(hooks[i]), hooks[i]) == 0)
            return true;
    }
    return false;
}

static struct sight_function_facts describe_function(struct sight_catalog *catalog, sight_id id)
{
    struct sight_function function = sight_function_at(catalog, id);
    const char *name = sight_string(catalog, function.name);
    const char *file = sight_string(catalog, function.file);
    const char *method = without_blocks(name);
    struct sight_function_facts facts = {
        .method = sight_intern_bytes(catalog, method, size_without_serials(method, file)),
        .script = *method == '<' ? sight_intern_string(catalog, sight_base_name(file)) : 0,
        .block = method != name,
        .hook = is_scheduler_hook(name),
        .top_level = strcmp(name, "<main>") == 0 || strcmp(name, "<top (required)>") == 0,
    };
    if (function.kind != SIGHT_FRAME_RUBY)
        facts.gem = gem_of(catalog, sight_string(catalog, function.library));
    if (function.kind == SIGHT_FRAME_NATIVE || function.kind == SIGHT_FRAME_KERNEL) {
        facts.owner = SIGHT_OWNER_NATIVE;
        return facts;
    }
    // A block is part of a server's loop, but no part of a call that blocks.
    uint8_t wait = sight_wait_find(method);
    facts.wait = !facts.block || sight_waits[wait].scope == SIGHT_WAIT_SERVER ? wait : 0;
    if (function.kind != SIGHT_FRAME_RUBY)
        return facts;
    facts.gem = gem_of(catalog, file);
    if (facts.gem)
        facts.owner = SIGHT_OWNER_GEM;
    else if (!is_rubys_own(file) && !(facts.top_level && is_launcher(file)))
        facts.owner = SIGHT_OWNER_APPLICATION;
    return facts;
}

static void describe_wait(struct sight_stack_facts *facts, const struct sight_wait *wait,
                          bool called_by_application)
{
    if (wait->scope == SIGHT_WAIT_SERVER)
        facts->awaits_work = true;
    bool for_application = facts->in_method || called_by_application;
    bool parked = wait->reason == SIGHT_REASON_CONDVAR || wait->scope == SIGHT_WAIT_EVENT_LOOP;
    bool idle = (parked && !for_application) || (facts->awaits_work && wait->reason != SIGHT_REASON_MUTEX);
    facts->state = idle ? SIGHT_STATE_IDLE : (uint8_t)wait->state;
    facts->reason = (uint8_t)wait->reason;
}

static struct sight_stack_facts describe_stack(const struct sight_code_index *index, sight_id id)
{
    const struct sight_catalog *catalog = index->catalog;
    sight_id parent = sight_stack_at(catalog, id).parent;
    sight_id function = sight_leaf_function(catalog, id);
    const struct sight_function_facts *leaf = &index->functions[function];
    struct sight_function row = sight_function_at(catalog, function);
    struct sight_stack_facts facts = index->stacks[parent];
    bool called_by_application = facts.in_application && facts.site == parent;
    bool has_file = row.file && leaf->owner != SIGHT_OWNER_NATIVE;

    facts.in_scheduler |= leaf->hook && facts.in_application && !called_by_application;
    if (leaf->owner == SIGHT_OWNER_APPLICATION && !facts.in_scheduler) {
        facts.site = id;
        facts.in_application = true;
        facts.in_method |= !leaf->top_level;
        facts.awaits_work = false;
    } else if (!facts.in_application && (has_file || !facts.root)) {
        facts.site = id;
    }
    if (facts.site == id) {
        if (index->stacks[parent].in_application && facts.site_method != leaf->method)
            facts.caller_method = facts.site_method;
        facts.site_frame = sight_stack_at(catalog, id).frame;
        facts.site_method = leaf->method;
    }
    if (!facts.root && has_file)
        facts.root = function;

    const struct sight_wait *wait = &sight_waits[leaf->wait];
    bool same_wait = wait->reason == SIGHT_REASON_CONDVAR && facts.reason == SIGHT_REASON_CONDVAR;
    bool marker = row.kind == SIGHT_FRAME_MARKER;
    if (marker && strcmp(sight_string(catalog, row.name), SIGHT_MARKER_GAP) != 0) {
        facts.state = SIGHT_STATE_UNKNOWN;
        facts.reason = SIGHT_REASON_NONE;
    } else if (!marker && leaf->owner != SIGHT_OWNER_NATIVE && !same_wait) {
        describe_wait(&facts, wait, called_by_application);
    }
    return facts;
}

bool sight_code_index_init(struct sight_code_index *index, struct sight_catalog *catalog)
{
    *index = (struct sight_code_index){
        .catalog = catalog,
        .functions = calloc((size_t)catalog->functions.last + 1, sizeof *index->functions),
        .stacks = calloc((size_t)catalog->stacks.last + 1, sizeof *index->stacks),
    };
    if (!index->functions || !index->stacks)
        return false;
    for (sight_id id = 1; id <= catalog->functions.last; id++)
        index->functions[id] = describe_function(catalog, id);
    index->stacks[0].state = SIGHT_STATE_UNKNOWN;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        __builtin_prefetch(&index->stacks[sight_parent_ahead(catalog, id)]);
        index->stacks[id] = describe_stack(index, id);
    }
    return !sight_catalog_failed(catalog);
}

void sight_code_index_deinit(struct sight_code_index *index)
{
    free(index->functions);
    free(index->stacks);
    *index = (struct sight_code_index){ 0 };
}

enum sight_state sight_state_of(const struct sight_code_index *index, const struct sight_event *event,
                                enum sight_reason *reason)
{
    static const enum sight_state states[SIGHT_ACTIVITIES] = {
        [SIGHT_ACTIVITY_UNKNOWN] = SIGHT_STATE_UNKNOWN, [SIGHT_ACTIVITY_HOLDING] = SIGHT_STATE_RUBY,
        [SIGHT_ACTIVITY_NATIVE] = SIGHT_STATE_NATIVE,   [SIGHT_ACTIVITY_GC] = SIGHT_STATE_GC,
        [SIGHT_ACTIVITY_READY] = SIGHT_STATE_GVL,       [SIGHT_ACTIVITY_STARVED] = SIGHT_STATE_STARVED,
    };
    enum sight_state state = states[event->activity];
    enum sight_reason why = SIGHT_REASON_NONE;
    if (event->activity == SIGHT_ACTIVITY_BLOCKED) {
        const struct sight_stack_facts *facts = &index->stacks[event->stack];
        bool on_mutex = event->lock && facts->reason != SIGHT_REASON_CONDVAR;
        state = on_mutex ? SIGHT_STATE_LOCK : facts->state;
        why = on_mutex ? SIGHT_REASON_MUTEX : facts->reason;
    }
    if (reason)
        *reason = why;
    return state;
}

static struct sight_site site_of_frame(const struct sight_code_index *index, sight_id id)
{
    const struct sight_catalog *catalog = index->catalog;
    struct sight_frame frame = sight_frame_at(catalog, id);
    return (struct sight_site){
        .function = sight_string(catalog, index->functions[frame.function].method),
        .file = sight_string(catalog, sight_function_at(catalog, frame.function).file),
        .line = frame.line,
    };
}

struct sight_site sight_site_at(const struct sight_code_index *index, sight_id stack)
{
    return site_of_frame(index, sight_stack_at(index->catalog, stack).frame);
}

struct sight_site sight_site_of(const struct sight_code_index *index, sight_id stack)
{
    return site_of_frame(index, index->stacks[stack].site_frame);
}
