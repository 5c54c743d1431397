#include "export/format.h"

#include <string.h>

#include "analysis/tree.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

// The format has no escapes, so its separator is spelt out like a control character.
static void append_text(struct sight_buffer *path, const char *text)
{
    if (!strchr(text, ';')) {
        sight_text_printable(path, text);
        return;
    }
    struct sight_buffer spelt = { 0 };
    for (; *text; text++)
        sight_buffer_append(&spelt, *text == ';' ? "\\x3B" : text, *text == ';' ? 4 : 1);
    sight_text_printable(path, sight_buffer_string(&spelt));
    path->failed |= spelt.failed;
    sight_buffer_deinit(&spelt);
}

static void append_frame(struct sight_buffer *path, const struct sight_catalog *catalog,
                         const struct sight_node *node)
{
    if (node->depth > 1)
        sight_buffer_byte(path, ';');
    append_text(path, sight_string(catalog, node->name));
    if (!node->file)
        return;
    sight_buffer_text(path, " (");
    append_text(path, sight_string(catalog, node->file));
    if (node->line) {
        sight_buffer_byte(path, ':');
        sight_decimal(path, node->line, 0);
    }
    sight_buffer_byte(path, ')');
}

static bool write_lines(const struct sight_view *view, const struct sight_tree *tree,
                        struct sight_buffer *out)
{
    uint64_t unit = sight_metrics[view->options.metric].unit == SIGHT_UNIT_NANOSECONDS ? SIGHT_US : 1;
    size_t *path_sizes = calloc((size_t)tree->depth + 1, sizeof *path_sizes);
    struct sight_buffer path = { .failed = !path_sizes };
    for (sight_id id = SIGHT_TREE_ROOT; !path.failed && (id = sight_tree_next(tree, id));) {
        const struct sight_node *node = sight_node_at(tree, id);
        path.size = path_sizes[node->depth - 1];
        append_frame(&path, &view->profile->catalog, node);
        path_sizes[node->depth] = path.size;

        uint64_t value = (node->self + unit / 2) / unit;
        if (value) {
            sight_buffer_append(out, path.bytes, path.size);
            sight_buffer_byte(out, ' ');
            sight_decimal(out, value, 0);
            sight_buffer_byte(out, '\n');
        }
    }
    bool done = !path.failed && !out->failed;
    sight_buffer_deinit(&path);
    free(path_sizes);
    return done;
}

static bool write_collapsed(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_totals totals;
    struct sight_tree tree = { 0 };
    bool done = sight_totals_init(&totals, view, err) && sight_tree_init(&tree, view, &totals, NULL, err) &&
                (write_lines(view, &tree, out) || sight_fail_memory(err));
    sight_tree_deinit(&tree);
    sight_totals_deinit(&totals);
    return done;
}

const struct sight_format sight_format_collapsed = {
    .name = "collapsed",
    .suffixes = { ".collapsed", ".folded", ".collapsed.txt" },
    .media_type = "text/plain; charset=utf-8",
    .write = write_collapsed,
};
