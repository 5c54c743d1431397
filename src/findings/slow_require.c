#include "findings/slow_require.h"

#include <string.h>

#include "base/clock.h"
#include "base/words.h"

static const double MOST = 0.5;
// A helper that spends its short life loading matters only if that shows in the whole recording.
static const double LEAST_SHARE_OF_RECORDING = 0.1;
// For one process, and without its waits for a CPU. Any boot is mostly some library, so there it takes more.
static const uint64_t LEAST_OF_RUN_NS = 300 * SIGHT_MS, LEAST_OF_BOOT_NS = SIGHT_SECOND;

// The files of one gem that one line asks for, under one parent: a loop over a directory is one load.
struct load {
    uint32_t parent, gem;
    sight_id site_frame;
    uint32_t slowest; // an index
    uint32_t asked_for;
    uint64_t ns;
};

struct search {
    const struct sight_view *view;
    const struct sight_requires *requires;
    struct sight_table loads;
    bool failed;
};

static const struct sight_require *node_at(const struct search *search, uint32_t index)
{
    return &search->requires->nodes.items[index];
}

static bool is_applications(const struct search *search, const struct load *load)
{
    return search->requires->gems.items[load->gem].owner == SIGHT_OWNER_APPLICATION;
}

static bool belongs_to(const struct search *search, const struct sight_require *node, const struct load *load)
{
    return node->parent == load->parent && node->gem == load->gem &&
           node->kind != SIGHT_REQUIRE_INITIALIZER &&
           search->view->code.stacks[node->stack].site_frame == load->site_frame;
}

// What a library loads in turn is its own business. So is what Rails' initializers load of the application.
static void gather(struct search *search)
{
    uint32_t initializer_end = 0;
    for (uint32_t i = 0; i < search->requires->nodes.count;) {
        const struct sight_require *node = node_at(search, i);
        const struct sight_stack_facts *asker = &search->view->code.stacks[node->stack];
        const struct sight_required_gem *gem = &search->requires->gems.items[node->gem];
        bool library = gem->owner != SIGHT_OWNER_APPLICATION;
        if (node->kind == SIGHT_REQUIRE_INITIALIZER)
            initializer_end = SIGHT_MAX(initializer_end, node->end);
        bool judged = node->kind != SIGHT_REQUIRE_INITIALIZER && asker->in_application &&
                      (library || i >= initializer_end) && strcmp(gem->name, "bundler") != 0;
        struct load *load = judged ? sight_table_upsert(&search->loads, (uint32_t[]){ node->parent, node->gem,
                                                                                      asker->site_frame })
                                   : NULL;
        if (load) {
            load->slowest = load->asked_for++ ? load->slowest : i;
            load->ns += node->ns;
        }
        i = judged && library ? node->end : i + 1;
    }
}

// The waits for a CPU under the line that asks for the load.
static uint64_t starved_ns_of(struct search *search, const struct load *load)
{
    const struct sight_view *view = search->view;
    const struct sight_catalog *catalog = view->code.catalog;
    bool *under = calloc((size_t)catalog->stacks.last + 1, sizeof *under);
    search->failed |= !under;
    for (sight_id id = 1; under && id <= catalog->stacks.last; id++)
        under[id] = under[sight_stack_at(catalog, id).parent] ||
                    sight_stack_at(catalog, id).frame == load->site_frame;
    uint64_t ns = 0;
    for (struct sight_slice slice = { 0 }; under && sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);)
        ns += slice.state == SIGHT_STATE_STARVED && under[slice.stack] ? slice.duration_ns : 0;
    free(under);
    return ns;
}

// Fills in the whole that the load is most of.
static bool is_heavy(struct search *search, const struct load *load, struct sight_slow_require *facts)
{
    const struct sight_view *view = search->view;
    const struct sight_require *node = node_at(search, load->slowest);
    if (!node->thread)
        return false;
    // A process requires a file once.
    uint64_t processes = node->kind == SIGHT_REQUIRE_FEATURE ? SIGHT_MAX(node->count, 1) : 1;
    uint64_t run_ns =
        processes * sight_view_process_ns(view, sight_thread_at(view->profile, node->thread)->process);
    facts->of_boot = (double)load->ns <= MOST * (double)run_ns ||
                     (double)load->ns < LEAST_SHARE_OF_RECORDING * (double)(view->to_ns - view->from_ns);
    facts->whole_ns = facts->of_boot ? search->requires->ns : SIGHT_MAX(run_ns, load->ns);
    uint64_t least_ns = processes * (facts->of_boot ? LEAST_OF_BOOT_NS : LEAST_OF_RUN_NS);
    return (double)load->ns > MOST * (double)facts->whole_ns && load->ns >= least_ns &&
           SIGHT_EXCESS(load->ns, starved_ns_of(search, load)) >= least_ns;
}

// Gives the number of files.
static uint64_t describe(const struct search *search, const struct load *load,
                         struct sight_slow_require *facts)
{
    uint64_t files = 0;
    uint32_t end = load->parent == SIGHT_NO_REQUIRE ? (uint32_t)search->requires->nodes.count
                                                    : node_at(search, load->parent)->end;
    for (uint32_t first = load->slowest; first < end; first = node_at(search, first)->end) {
        for (uint32_t i = first;
             belongs_to(search, node_at(search, first), load) && i < node_at(search, first)->end; i++) {
            const struct sight_require *node = node_at(search, i);
            files += node->kind != SIGHT_REQUIRE_INITIALIZER;
            facts->loading_ns += node->loading_ns;
            if (node->self_ns - node->loading_ns > facts->heaviest_ns) {
                facts->heaviest_ns = node->self_ns - node->loading_ns;
                facts->heaviest_file = node->file;
            }
        }
    }
    facts->gem = search->requires->gems.items[load->gem];
    facts->file = node_at(search, load->slowest)->file;
    facts->asked_for = load->asked_for;
    SIGHT_EACH (gem, &search->requires->gems)
        facts->cached |= strcmp(gem->name, "bootsnap") == 0;
    return files;
}

static bool is_asked_by_method(const struct search *search, const struct load *load)
{
    const struct sight_code_index *code = &search->view->code;
    return !code->functions[sight_frame_at(code->catalog, load->site_frame).function].script;
}

static bool is_beside_its_asker(const struct search *search, const struct load *load)
{
    const struct sight_catalog *catalog = search->view->code.catalog;
    struct sight_function function =
        sight_function_at(catalog, sight_frame_at(catalog, load->site_frame).function);
    const char *asker = sight_string(catalog, function.real_path ? function.real_path : function.file);
    size_t size = (size_t)(sight_base_name(asker) - asker);
    // An executable's code is in the directory next to its own.
    if (size >= 5 && (sight_after(asker + size - 5, "/bin/") || sight_after(asker + size - 5, "/exe/")))
        size -= 4;
    return strncmp(asker, sight_string(catalog, node_at(search, load->slowest)->file), size) == 0;
}

// A library that is no gem counts as the application's code, and so does a file that is the program itself,
// or that boots it. A library takes its time to compile, or is required by a method, or lies elsewhere.
static bool is_library(const struct search *search, const struct load *load,
                       const struct sight_slow_require *facts)
{
    if (!is_applications(search, load))
        return true;
    const struct sight_require *node = node_at(search, load->slowest);
    uint64_t own_ns = 0;
    for (uint32_t i = load->slowest; i < node->end; i++) {
        if (node_at(search, i)->kind == SIGHT_REQUIRE_INITIALIZER)
            return false;
        own_ns += node_at(search, i)->gem == load->gem ? node_at(search, i)->self_ns : 0;
    }
    if ((double)own_ns < MOST * (double)node->ns)
        return false;
    return (double)facts->loading_ns > MOST * (double)load->ns ||
           (node->kind == SIGHT_REQUIRE_FEATURE &&
            (is_asked_by_method(search, load) || !is_beside_its_asker(search, load)));
}

// Heavy loads lie inside each other, and come outermost first. A gem is the library; failing that, the first
// that a method asks for; failing that, the innermost.
static bool add_heaviest(struct search *search, struct sight_findings *findings)
{
    struct sight_finding finding = { .kind = SIGHT_FINDING_SLOW_REQUIRE, .metric = SIGHT_METRIC_WALL };
    struct sight_slow_require chosen = { 0 };
    bool by_method = false;
    for (sight_id id = 1; id <= search->loads.last; id++) {
        const struct load *load = sight_table_row(&search->loads, id);
        struct sight_slow_require facts = { 0 };
        if ((by_method && is_applications(search, load)) || !is_heavy(search, load, &facts))
            continue;
        uint64_t files = describe(search, load, &facts);
        if (!is_library(search, load, &facts))
            continue;
        chosen = facts;
        by_method = is_asked_by_method(search, load);
        finding.saving_ns = load->ns;
        finding.count = files;
        finding.thread = node_at(search, load->slowest)->thread;
        finding.stack = node_at(search, load->slowest)->stack;
        if (!is_applications(search, load))
            break;
    }
    return !finding.saving_ns || sight_findings_add(findings, search->view, finding, &chosen, sizeof chosen);
}

bool sight_find_slow_require(const struct sight_view *view, struct sight_findings *findings)
{
    struct sight_requires requires;
    struct search search = { view, &requires, SIGHT_TABLE(struct load, offsetof(struct load, slowest)),
                             false };
    bool whole = sight_requires_init(&requires, view);
    if (whole)
        gather(&search);
    whole = whole && !search.loads.failed && add_heaviest(&search, findings) && !search.failed;
    sight_table_deinit(&search.loads);
    sight_requires_deinit(&requires);
    return whole;
}
