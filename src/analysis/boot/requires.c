#include "analysis/boot/requires.h"

#include <stdio.h>
#include <string.h>

#include "analysis/naming/paths.h"
#include "base/sort.h"
#include "base/words.h"

// A node while the tree is built.
struct row {
    sight_id node, parent_node; // strings
    sight_id parent, first_child, next_sibling;
    uint32_t index; // in the tree
    bool launcher;
    bool hidden; // a launcher, or outside --method
    uint64_t longest_ns;
    struct sight_require sum;
};

struct ranked {
    uint64_t key;
    sight_id id;
};

const char *sight_require_kind_name(enum sight_require_kind kind)
{
    static const char *const names[SIGHT_REQUIRE_KINDS] = { SIGHT_SPAN_REQUIRE, SIGHT_SPAN_LOAD,
                                                            SIGHT_SPAN_INITIALIZER };
    return names[kind];
}

static struct row *row_at(const struct sight_table *rows, sight_id id)
{
    return sight_table_row(rows, id);
}

static uint64_t key_of(const void *item)
{
    return ((const struct ranked *)item)->key;
}

// What `require` would take for a file of the standard library; NULL for any other.
static const char *feature_of_ruby(const char *file)
{
    const char *within = sight_within_ruby(file);
    const char *platform = within ? strstr(within, "-linux") : NULL;
    const char *slash = within ? strchr(within, '/') : NULL;
    return platform && slash && platform < slash ? slash + 1 : within;
}

// RubyGems builds an extension in extensions/PLATFORM/VERSION/NAME-VERSION/, which is named as the gem's is.
static struct sight_gem_path gem_path_of(const char *file)
{
    struct sight_gem_path gem = sight_gem_path_of(file);
    const char *built = gem.name ? NULL : strstr(file, "/extensions/");
    const char *platform_end = built ? strchr(built + strlen("/extensions/"), '/') : NULL;
    const char *directory = platform_end ? strchr(platform_end + 1, '/') : NULL;
    if (!directory || !sight_ends_with(file, ".so"))
        return gem;
    char as_gem[256];
    snprintf(as_gem, sizeof as_gem, "/gems%s", directory);
    size_t size = sight_gem_path_of(as_gem).name_size;
    const char *within = strchr(directory + 1, '/');
    return size && within ? (struct sight_gem_path){ directory + 1, size, within + 1 } : gem;
}

static struct sight_required_gem gem_of(const char *file)
{
    struct sight_required_gem gem = { .owner = SIGHT_OWNER_APPLICATION };
    struct sight_gem_path path = gem_path_of(file);
    const char *feature = feature_of_ruby(file);
    if (path.name) {
        gem.owner = SIGHT_OWNER_GEM;
        memcpy(gem.name, path.name, SIGHT_MIN(path.name_size, sizeof gem.name - 1));
    } else if (feature) {
        gem.owner = SIGHT_OWNER_RUBY;
        size_t size = strcspn(feature, "/.");
        memcpy(gem.name, feature, SIGHT_MIN(size, sizeof gem.name - 1));
    }
    return gem;
}

struct sight_phrase sight_phrase_required(const struct sight_view *view, sight_id file)
{
    const char *path = sight_string(&view->profile->catalog, file);
    const char *within = gem_path_of(path).within;
    within = within ? within : feature_of_ruby(path);
    if (!within)
        return sight_phrase_line(view, path, 0);
    struct sight_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%s", sight_after(within, "lib/") ? within + 4 : within);
    return phrase;
}

static bool is_launcher(const char *file)
{
    const char *within = gem_path_of(file).within;
    bool executable = within && (sight_after(within, "exe/") || sight_after(within, "bin/") ||
                                 sight_after(within, "libexec/"));
    return executable || sight_is_launcher(file) || sight_ends_with(file, "/lib/rails/commands.rb") ||
           sight_ends_with(file, "/lib/rails/cli.rb");
}

static void add_slice(const struct sight_view *view, const struct sight_slice *slice,
                      enum sight_require_kind kind, struct sight_table *rows)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id attributes = slice->event->attributes;
    sight_id node = sight_label_value(catalog, attributes, "node");
    struct row *row = node ? sight_table_upsert(rows, &node) : NULL;
    if (!row)
        return;
    if (!row->sum.file) {
        row->parent_node = sight_label_value(catalog, attributes, "parent");
        row->sum.kind = kind;
        row->sum.file = sight_label_value(catalog, attributes, "file");
        row->sum.name = sight_label_value(catalog, attributes, "name");
        row->sum.line = (uint32_t)strtoul(
            sight_string(catalog, sight_label_value(catalog, attributes, "line")), NULL, 10);
    }
    if (slice->duration_ns >= row->longest_ns) {
        row->longest_ns = slice->duration_ns;
        row->sum.stack = slice->event->stack;
        row->sum.thread = slice->thread;
    }
    row->sum.ended_ns = SIGHT_MAX(row->sum.ended_ns, slice->time_ns + slice->duration_ns);
    row->sum.count += slice->count;
    row->sum.ns += slice->duration_ns;
    row->sum.loading_ns += slice->weight;
}

static void gather(const struct sight_view *view, struct sight_table *rows)
{
    struct sight_view any_method = *view;
    any_method.options.method = NULL;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(&any_method, SIGHT_EVENT_SPAN, &slice);) {
        for (enum sight_require_kind kind = 0; kind < SIGHT_REQUIRE_KINDS; kind++) {
            if (sight_is_span(view, &slice, sight_require_kind_name(kind)))
                add_slice(view, &slice, kind, rows);
        }
    }
    for (sight_id id = 1; id <= rows->last; id++) {
        struct row *row = row_at(rows, id);
        row->parent = sight_table_find(rows, &row->parent_node);
        row->hidden = view->options.method && row->sum.stack && !view->under_method[row->sum.stack];
    }
}

// What loads a launcher is one too.
static void mark_launchers(const struct sight_catalog *catalog, struct sight_table *rows)
{
    for (sight_id id = 1; id <= rows->last; id++) {
        if (!is_launcher(sight_string(catalog, row_at(rows, id)->sum.file)))
            continue;
        for (sight_id at = id; at && !row_at(rows, at)->launcher; at = row_at(rows, at)->parent)
            row_at(rows, at)->launcher = row_at(rows, at)->hidden = true;
    }
}

// Gives the first root. Under --method, a step without a stack goes with its parent.
static sight_id link_rows(const struct sight_view *view, struct sight_table *rows, bool *whole)
{
    SIGHT_ARRAY(struct ranked) order = { 0 };
    for (sight_id id = rows->last; *whole && id; id--) {
        struct row *row = row_at(rows, id);
        row->parent = row_at(rows, row->parent)->hidden ? 0 : row->parent;
        if (!row->hidden && (row->parent || row->sum.stack || !view->options.method))
            *whole = SIGHT_PUSH(&order, (struct ranked){ row->sum.ns, id });
    }
    *whole = *whole && SIGHT_SORT(&order, key_of);
    sight_id first_root = 0;
    SIGHT_EACH (item, &order) {
        struct row *row = row_at(rows, item->id);
        sight_id *first = row->parent ? &row_at(rows, row->parent)->first_child : &first_root;
        row->next_sibling = *first;
        *first = item->id;
    }
    SIGHT_FREE(&order);
    return first_root;
}

// Rows of a damaged recording that are each other's parents are never reached.
static bool flatten(struct sight_requires *requires, struct sight_table *rows, sight_id id)
{
    while (id) {
        struct row *row = row_at(rows, id);
        struct sight_require node = row->sum;
        node.parent = row->parent ? row_at(rows, row->parent)->index : SIGHT_NO_REQUIRE;
        node.self_ns = node.ns;
        if (row->parent) {
            struct sight_require *parent = &requires->nodes.items[node.parent];
            node.depth = parent->depth + 1;
            parent->self_ns = SIGHT_EXCESS(parent->self_ns, node.ns);
        }
        row->index = (uint32_t) requires->nodes.count;
        if (!SIGHT_PUSH(&requires->nodes, node))
            return false;
        for (id = row->first_child; !id && row; row = row->parent ? row_at(rows, row->parent) : NULL) {
            requires->nodes.items[row->index].end = (uint32_t) requires->nodes.count;
            id = row->next_sibling;
        }
    }
    return true;
}

struct gem_row {
    struct sight_required_gem gem;
    uint32_t counted_until; // the end of its latest outermost file
    uint32_t rank;
};

static void add_to_gem(struct sight_requires *requires, uint32_t index, struct gem_row *row)
{
    struct sight_require *node = &requires->nodes.items[index];
    bool initializer = node->kind == SIGHT_REQUIRE_INITIALIZER;
    node->loading_ns = initializer ? 0 : SIGHT_MIN(node->loading_ns, node->self_ns);
    if (!initializer && index >= row->counted_until) {
        row->gem.ns += node->ns;
        row->counted_until = node->end;
    }
    row->gem.files += !initializer;
    row->gem.self_ns += node->self_ns;
    row->gem.loading_ns += node->loading_ns;
    row->gem.initializer_ns += initializer ? node->self_ns : 0;
}

static bool rank_gems(struct sight_requires *requires, const struct sight_table *table)
{
    SIGHT_ARRAY(struct ranked) order = { 0 };
    bool whole = true;
    for (sight_id id = 1; whole && id <= table->last; id++)
        whole = SIGHT_PUSH(
            &order, (struct ranked){ ~((struct gem_row *)sight_table_row(table, id))->gem.self_ns, id });
    whole = whole && SIGHT_SORT(&order, key_of);
    for (uint32_t i = 0; whole && i < order.count; i++) {
        struct gem_row *row = sight_table_row(table, order.items[i].id);
        row->rank = i;
        whole = SIGHT_PUSH(&requires->gems, row->gem);
        requires->ns += row->gem.self_ns;
        requires->loading_ns += row->gem.loading_ns;
        requires->initializer_ns += row->gem.initializer_ns;
        requires->files += row->gem.files;
    }
    SIGHT_EACH (node, &requires->nodes)
        node->gem = ((struct gem_row *)sight_table_row(table, node->gem))->rank;
    SIGHT_FREE(&order);
    return whole;
}

static bool add_gems(struct sight_requires *requires, const struct sight_catalog *catalog)
{
    struct sight_table table = SIGHT_TABLE(struct gem_row, offsetof(struct sight_required_gem, files));
    for (uint32_t i = 0; !table.failed && i < requires->nodes.count; i++) {
        struct sight_require *node = &requires->nodes.items[i];
        struct sight_required_gem gem = gem_of(sight_string(catalog, node->file));
        node->gem = sight_table_intern(&table, &gem);
        if (node->gem)
            add_to_gem(requires, i, sight_table_row(&table, node->gem));
    }
    bool whole = !table.failed && rank_gems(requires, &table);
    sight_table_deinit(&table);
    return whole;
}

bool sight_requires_init(struct sight_requires *requires, const struct sight_view *view)
{
    *requires = (struct sight_requires){ 0 };
    struct sight_table rows = SIGHT_TABLE(struct row, sizeof(sight_id));
    gather(view, &rows);
    mark_launchers(&view->profile->catalog, &rows);
    bool whole = !rows.failed;
    sight_id first_root = link_rows(view, &rows, &whole);
    whole = whole && flatten(requires, &rows, first_root) && add_gems(requires, &view->profile->catalog);
    sight_table_deinit(&rows);
    return whole;
}

void sight_requires_deinit(struct sight_requires *requires)
{
    SIGHT_FREE(&requires->nodes);
    SIGHT_FREE(&requires->gems);
}
