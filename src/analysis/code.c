#include "analysis/code.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "analysis/naming/blocks.h"
#include "analysis/naming/names.h"
#include "analysis/naming/paths.h"
#include "analysis/waits.h"
#include "base/array.h"
#include "base/words.h"

const char *sight_owner_name(enum sight_owner owner)
{
    static const char *const names[SIGHT_OWNERS] = { "ruby", "application", "gem", "native" };
    return names[owner];
}

static sight_id gem_of(struct sight_catalog *catalog, const char *file)
{
    struct sight_gem_path gem = sight_gem_path_of(file);
    return gem.name ? sight_intern_bytes(catalog, gem.name, gem.name_size) : 0;
}

static bool is_rubys_own(const char *file)
{
    return !*file || sight_is_built_in(file) || sight_after(file, "<internal:") ||
           strcmp(file, "(eval)") == 0 || sight_within_ruby(file) || sight_is_installed_gemspec(file);
}

// A relative glob may start at any directory of the path, and one that names a directory takes all below it.
static bool matches_path(const char *glob, const char *path)
{
    while (sight_after(glob, "./"))
        glob += strlen("./");
    size_t size = strlen(glob);
    char directory[PATH_MAX];
    if (size > 1 && size < sizeof directory && glob[size - 1] == '/') {
        snprintf(directory, sizeof directory, "%.*s", (int)size - 1, glob);
        glob = directory;
    }
    for (const char *at = path; at; at = (at = strchr(at, '/')) ? at + 1 : NULL) {
        if (fnmatch(glob, at, FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

// A gem's name means that gem, and not another's directory of that name.
static bool matches_app_glob(const struct sight_catalog *catalog, struct sight_function function,
                             sight_id gem, const char *glob)
{
    if (gem && !strchr(glob, '/'))
        return fnmatch(glob, sight_string(catalog, gem), 0) == 0;
    return function.file &&
           matches_path(glob, sight_string(catalog, function.real_path ? function.real_path : function.file));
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

static struct sight_function_facts describe_function(struct sight_catalog *catalog, sight_id id,
                                                     struct sight_function_names names)
{
    struct sight_function function = sight_function_at(catalog, id);
    const char *name = sight_string(catalog, sight_own_name(function));
    const char *file = sight_string(catalog, sight_loaded_path(catalog, function));
    const char *method = sight_string(catalog, names.plain);
    struct sight_function_facts facts = {
        .name = names.name,
        .method = names.method,
        .plain = names.plain,
        .definition = names.definition,
        .twin = names.twin,
        .shift = names.shift,
        .script = sight_is_body(method),
        .block = sight_block_name_of(name).level != 0,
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
    facts.wait = !facts.block || sight_wait_is_loop(&sight_waits[wait]) ? wait : 0;
    if (function.kind != SIGHT_FRAME_RUBY)
        return facts;
    facts.gem = gem_of(catalog, file);
    if (facts.gem)
        facts.owner = SIGHT_OWNER_GEM;
    else if (!is_rubys_own(file) && !(facts.top_level && sight_is_launcher(file)))
        facts.owner = SIGHT_OWNER_APPLICATION;
    return facts;
}

static void adopt_as_application(struct sight_code_index *index, const char *glob)
{
    bool matched = false;
    for (sight_id id = 1; id <= index->catalog->functions.last; id++) {
        struct sight_function function = sight_function_at(index->catalog, id);
        struct sight_function_facts *facts = &index->functions[id];
        if (function.kind != SIGHT_FRAME_RUBY ||
            !matches_app_glob(index->catalog, function, facts->gem, glob))
            continue;
        matched = true;
        if (!facts->top_level || !sight_is_launcher(sight_string(index->catalog, function.file)))
            facts->owner = SIGHT_OWNER_APPLICATION;
    }
    if (!matched && !index->idle_app_glob)
        index->idle_app_glob = glob;
}

static bool describe_functions(struct sight_code_index *index, struct sight_profile *profile,
                               const struct sight_code_options *options)
{
    struct sight_function_names *names = sight_name_functions(profile, options->earlier);
    if (!names)
        return false;
    for (sight_id id = 1; id <= profile->catalog.functions.last; id++)
        index->functions[id] = describe_function(&profile->catalog, id, names[id]);
    free(names);
    for (size_t i = 0; i < options->app_glob_count; i++)
        adopt_as_application(index, options->app_globs[i]);
    for (sight_id id = 1; id <= profile->catalog.functions.last; id++) {
        if (index->functions[id].owner == SIGHT_OWNER_APPLICATION)
            index->functions[id].gem = 0;
    }
    return true;
}

static void describe_wait(struct sight_stack_facts *facts, const struct sight_wait *wait,
                          bool called_by_application)
{
    facts->awaits_work |= sight_wait_is_loop(wait);
    facts->awaits_fibers |= wait->scope == SIGHT_WAIT_SCHEDULER;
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
        facts.awaits_work = facts.awaits_fibers = false;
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

bool sight_code_index_init(struct sight_code_index *index, struct sight_profile *profile,
                           const struct sight_code_options *options)
{
    const struct sight_catalog *catalog = &profile->catalog;
    *index = (struct sight_code_index){
        .catalog = catalog,
        .functions = calloc((size_t)catalog->functions.last + 1, sizeof *index->functions),
        .stacks = calloc((size_t)catalog->stacks.last + 1, sizeof *index->stacks),
    };
    if (!index->functions || !index->stacks || !describe_functions(index, profile, options))
        return false;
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

struct sight_function sight_named_function(const struct sight_code_index *index, sight_id function)
{
    struct sight_function row = sight_function_at(index->catalog, function);
    row.name = index->functions[function].name;
    return row;
}

struct sight_frame sight_latest_frame(const struct sight_code_index *index, sight_id frame)
{
    struct sight_frame row = sight_frame_at(index->catalog, frame);
    const struct sight_function_facts *facts = &index->functions[row.function];
    return (struct sight_frame){ facts->twin, row.line ? row.line + (uint32_t)facts->shift : 0 };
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
    struct sight_frame frame = sight_latest_frame(index, id);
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
