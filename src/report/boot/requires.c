#include "report/boot/requires.h"

#include "base/clock.h"
#include "base/sort.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    SUMMARY_GEMS = 4,
    SUMMARY_NODES = 7,
    MOST_JSON_NODES = 1000,
    NAME_WIDTH = 80,
    MOST_INDENTS = 40,
};

// The summary has the tables where booting is this much of the recording.
static const double LEAST_SHARE = 1.0 / 3;
static const uint64_t LEAST_NS = 300 * SIGHT_MS;

struct ranked {
    uint64_t key;
    uint32_t index;
};

static uint64_t key_of(const void *item)
{
    return ((const struct ranked *)item)->key;
}

// By index: whether the node is among the `most` slowest, which include their ancestors. NULL when out of
// memory.
static bool *choose_nodes(const struct sight_requires *requires, size_t most)
{
    size_t count = requires->nodes.count;
    bool *chosen = calloc(count + 1, sizeof *chosen);
    struct ranked *order = calloc(count + 1, sizeof *order);
    for (uint32_t i = 0; order && i < count; i++) {
        const struct sight_require *node = &requires->nodes.items[i];
        uint64_t least = node->parent == SIGHT_NO_REQUIRE ? 0 : order[node->parent].key;
        order[i] = (struct ranked){ SIGHT_MAX(~node->ns, least), i };
    }
    bool whole = chosen && order && sight_sort(order, count, sizeof *order, key_of);
    for (size_t i = 0; whole && i < SIGHT_MIN(count, most); i++)
        chosen[order[i].index] = true;
    free(order);
    if (!whole)
        free(chosen);
    return whole ? chosen : NULL;
}

// What a file of the application's runs until the end of the recording is the program itself.
static bool is_worth_a_summary(const struct sight_overview *overview)
{
    const struct sight_view *view = overview->view;
    uint64_t span_ns = view->to_ns - view->from_ns;
    uint64_t ns = 0;
    SIGHT_EACH (node, &overview->requires.nodes) {
        bool program = overview->requires.gems.items[node->gem].owner == SIGHT_OWNER_APPLICATION &&
                       node->kind != SIGHT_REQUIRE_INITIALIZER && node->ended_ns > view->to_ns - span_ns / 20;
        ns += program ? node->loading_ns : node->self_ns;
    }
    return ns >= LEAST_NS && (double)ns >= LEAST_SHARE * (double)span_ns;
}

static struct sight_amount or_dash(uint64_t ns)
{
    return ns ? sight_amount_ns((double)ns) : (struct sight_amount){ "-" };
}

static void write_total(const struct sight_requires *requires, struct sight_buffer *out)
{
    sight_buffer_printf(
        out, "%s in %s: %s searching, parsing and compiling, %s running them",
        sight_phrase_count(requires->files, "file loaded", "files loaded").text,
        sight_amount_ns((double) requires->ns).text, sight_amount_ns((double) requires->loading_ns).text,
        sight_amount_ns((double)(requires->ns - requires->loading_ns - requires->initializer_ns)).text);
    if (requires->initializer_ns)
        sight_buffer_printf(out, ", %s in initializers",
                            sight_amount_ns((double) requires->initializer_ns).text);
    sight_buffer_byte(out, '\n');
}

static void write_gems(const struct sight_view *view, const struct sight_requires *requires,
                       struct sight_buffer *out)
{
    size_t most = sight_rows_wanted(view, SUMMARY_GEMS);
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%8s %8s %8s %6s %6s  GEM", "TOTAL", "SELF", "LOADING",
                   "SHARE", "FILES");
    for (size_t i = 0; i < SIGHT_MIN(most, requires->gems.count); i++) {
        const struct sight_required_gem *gem = &requires->gems.items[i];
        sight_buffer_printf(out, "%8s %8s %8s %6s %6s  ", or_dash(gem->ns).text, or_dash(gem->self_ns).text,
                            or_dash(gem->loading_ns).text,
                            sight_amount_percent((double)gem->self_ns, (double) requires->ns, true).text,
                            sight_amount_count(gem->files).text);
        sight_put_text(gem->owner == SIGHT_OWNER_APPLICATION ? "(the application)" : gem->name, NAME_WIDTH,
                       out);
        sight_buffer_text(out, gem->owner == SIGHT_OWNER_RUBY ? " (standard library)\n" : "\n");
    }
    sight_buffer_byte(out, '\n');
}

static void put_gem(const struct sight_view *view, const struct sight_required_gem *gem,
                    struct sight_buffer *out)
{
    if (gem->owner != SIGHT_OWNER_GEM)
        return;
    sight_put_style(view, SIGHT_STYLE_FAINT, out);
    sight_buffer_text(out, "  [");
    sight_put_text(gem->name, NAME_WIDTH, out);
    sight_buffer_byte(out, ']');
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
}

static void write_node(const struct sight_view *view, const struct sight_requires *requires,
                       const struct sight_require *node, struct sight_buffer *out)
{
    const struct sight_required_gem *gem = &requires->gems.items[node->gem];
    sight_buffer_printf(out, "%8s %8s %8s  %*s", or_dash(node->ns).text, or_dash(node->self_ns).text,
                        or_dash(node->loading_ns).text, 2 * (int)SIGHT_MIN(node->depth, MOST_INDENTS), "");
    if (node->kind == SIGHT_REQUIRE_INITIALIZER) {
        sight_buffer_text(out, "initializer ");
        sight_put_text(sight_string(&view->profile->catalog, node->name), NAME_WIDTH, out);
        sight_buffer_text(out, "  ");
    }
    sight_put_text(sight_phrase_required(view, node->file).text, NAME_WIDTH, out);
    if (node->line)
        sight_buffer_printf(out, ":%u", node->line);
    if (node->parent == SIGHT_NO_REQUIRE || requires->nodes.items[node->parent].gem != node->gem)
        put_gem(view, gem, out);
    if (node->count > 1)
        sight_buffer_printf(out, "  (%s times)", sight_amount_count((double)node->count).text);
    sight_buffer_byte(out, '\n');
}

static void write_tree(const struct sight_view *view, const struct sight_requires *requires,
                       struct sight_buffer *out)
{
    size_t most = sight_rows_wanted(view, SUMMARY_NODES);
    bool *chosen = choose_nodes(requires, most);
    out->failed |= !chosen;
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "%8s %8s %8s  FILE", "TOTAL", "SELF", "LOADING");
    for (size_t i = 0; chosen && i < requires->nodes.count; i++) {
        if (chosen[i])
            write_node(view, requires, &requires->nodes.items[i], out);
    }
    if (requires->nodes.count > most)
        sight_put_line(view, SIGHT_STYLE_FAINT, out, "and %s more, %s",
                       sight_amount_count((double)(requires->nodes.count - most)).text,
                       view->options.show ? "without `--top`" : "in `--show requires`");
    sight_buffer_byte(out, '\n');
    free(chosen);
}

void sight_requires_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_requires *requires = &overview->requires;
    if (!requires->nodes.count || (!view->options.show && !is_worth_a_summary(overview)))
        return;
    write_total(requires, out);
    // The summary of a test suite has no room for both.
    bool has_gems = view->options.show || requires->gems.count > 1;
    if (has_gems)
        write_gems(view, requires, out);
    if (view->options.show || !has_gems || !overview->tests.list.count)
        write_tree(view, requires, out);
}

static void write_gem_json(const struct sight_required_gem *gem, struct sight_json *json)
{
    sight_json_string(json, "gem", *gem->name ? gem->name : NULL);
    sight_json_string(json, "owner", sight_owner_name(gem->owner));
}

static void write_node_json(const struct sight_view *view, const struct sight_requires *requires,
                            const struct sight_require *node, struct sight_json *json)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_json_string(json, "kind", sight_require_kind_name(node->kind));
    sight_json_string(json, "file", sight_string(catalog, node->file));
    sight_json_string(json, "name", node->name ? sight_string(catalog, node->name) : NULL);
    if (node->line)
        sight_json_uint(json, "line", node->line);
    else
        sight_json_null(json, "line");
    write_gem_json(&requires->gems.items[node->gem], json);
    sight_json_uint(json, "depth", node->depth);
    sight_json_uint(json, "count", node->count);
    sight_json_seconds(json, "seconds", node->ns);
    sight_json_seconds(json, "self_seconds", node->self_ns);
    sight_json_seconds(json, "loading_seconds", node->loading_ns);
    sight_json_object(json, "required_at");
    sight_site_write_json(sight_site_of(&view->code, node->stack), json);
    sight_json_end_object(json);
}

static void write_nodes_json(const struct sight_view *view, const struct sight_requires *requires,
                             struct sight_json *json)
{
    bool *chosen = choose_nodes(requires, sight_rows_of(view, "requires", MOST_JSON_NODES));
    uint32_t *places = calloc(requires->nodes.count + 1, sizeof *places); // in the array that is written
    json->out->failed |= !chosen || !places;
    sight_json_array(json, "requires");
    for (uint32_t i = 0, written = 0; chosen && places && i < requires->nodes.count; i++) {
        const struct sight_require *node = &requires->nodes.items[i];
        if (!chosen[i])
            continue;
        places[i] = written++;
        sight_json_object(json, NULL);
        write_node_json(view, requires, node, json);
        if (node->parent == SIGHT_NO_REQUIRE)
            sight_json_null(json, "parent");
        else
            sight_json_uint(json, "parent", places[node->parent]);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    free(chosen);
    free(places);
}

void sight_requires_json(const struct sight_overview *overview, struct sight_json *json)
{
    write_nodes_json(overview->view, &overview->requires, json);
    sight_json_array(json, "required_gems");
    SIGHT_EACH (gem, &overview->requires.gems) {
        sight_json_object(json, NULL);
        write_gem_json(gem, json);
        sight_json_uint(json, "files", gem->files);
        sight_json_seconds(json, "seconds", gem->ns);
        sight_json_seconds(json, "self_seconds", gem->self_ns);
        sight_json_seconds(json, "loading_seconds", gem->loading_ns);
        sight_json_seconds(json, "initializer_seconds", gem->initializer_ns);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}
