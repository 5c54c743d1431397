#include "export/flamegraph.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "export/format.h"
#include "export/timeline.h"

// In pixels. The script lays the frames out again for the window's width.
enum {
    WIDTH = 1200,
    MARGIN = 12,
    HEADER_HEIGHT = 84,
    ROW_HEIGHT = 18,
    PADDING = 4,
};
static const double CHARACTER_WIDTH = 7.25;
static const double DEFAULT_MIN_WIDTH_PERCENT = 0.05;

static const uint8_t style[] = {
#include "export/flamegraph.css.inc"
};
static const uint8_t script[] = {
#include "export/flamegraph.js.inc"
};

struct shade {
    const char *meaning;
    uint32_t color;
};

enum {
    SHADE_KERNEL = SIGHT_OWNERS
};
static const struct shade owner_shades[] = {
    [SIGHT_OWNER_APPLICATION] = { "application", 0xf9a875 },
    [SIGHT_OWNER_GEM] = { "gems", 0xf3d688 },
    [SIGHT_OWNER_RUBY] = { "Ruby", 0xc5cfdd },
    [SIGHT_OWNER_NATIVE] = { "native", 0x9fd8b4 },
    [SHADE_KERNEL] = { "kernel", 0xc4b5f0 },
};

enum {
    SHADE_LESS,
    SHADE_SAME,
    SHADE_MORE,
};
static const struct shade change_shades[] = {
    [SHADE_LESS] = { "less than before", 0x62a8f2 },
    [SHADE_SAME] = { "the same", 0xe4e4e6 },
    [SHADE_MORE] = { "more than before", 0xf4705f },
};

struct drawing {
    const struct sight_view *view;
    const struct sight_tree *tree;
    const struct sight_node *root;
    struct sight_buffer *out;
    struct sight_buffer text;
    double narrowest;
};

static uint64_t size_of(const struct sight_node *node)
{
    return node->total + node->baseline_total;
}

static bool is_drawn(const struct drawing *drawing, const struct sight_node *node)
{
    return size_of(node) && (node == drawing->root || (double)size_of(node) >= drawing->narrowest);
}

static const char *string_at(const struct drawing *drawing, sight_id id)
{
    return sight_string(&drawing->view->profile->catalog, id);
}

static uint32_t blend(uint32_t from, uint32_t to, double share)
{
    uint32_t color = 0;
    for (int shift = 0; shift < 24; shift += 8)
        color |= (uint32_t)lround((from >> shift & 0xff) * (1 - share) + (to >> shift & 0xff) * share)
                 << shift;
    return color;
}

static uint32_t color_of(const struct drawing *drawing, const struct sight_node *node)
{
    if (drawing->tree->has_baseline) {
        double change = ((double)node->total - (double)node->baseline_total) /
                        (double)SIGHT_MAX(node->total, node->baseline_total);
        return blend(change_shades[SHADE_SAME].color,
                     change_shades[change > 0 ? SHADE_MORE : SHADE_LESS].color, fabs(change));
    }
    const struct sight_view *view = drawing->view;
    bool kernel = sight_function_at(&view->profile->catalog, node->function).kind == SIGHT_FRAME_KERNEL;
    uint32_t color = owner_shades[kernel ? SHADE_KERNEL : view->code.functions[node->function].owner].color;
    // A tint by name sets neighbours apart, and keeps a method's colour from one graph to the next.
    const char *name = string_at(drawing, node->name);
    return blend(color, 0xffffff, (double)(sight_hash(name, strlen(name)) % 32) / 100);
}

// Not by printf, whose decimal point follows the locale.
static void write_length(struct sight_buffer *out, const char *attribute, double pixels)
{
    sight_buffer_printf(out, " %s=\"", attribute);
    sight_decimal(out, (uint64_t)llround(pixels * 100), 2);
    sight_buffer_byte(out, '"');
}

// Cuts printable `text` to what fits.
static void write_fitted(struct sight_buffer *out, struct sight_buffer *text, double width)
{
    double room = floor((width - 2 * PADDING) / CHARACTER_WIDTH);
    if (room < 3)
        return;
    size_t characters = 0;
    size_t cut = 0;
    for (size_t i = 0; i < text->size; i++) {
        if ((text->bytes[i] & 0xc0) != 0x80 && (double)++characters == room)
            cut = i;
    }
    if ((double)characters > room) {
        text->size = cut;
        sight_buffer_text(text, "\u2026");
    }
    sight_text_xml(out, sight_buffer_string(text));
}

static void write_amounts(const struct drawing *drawing, const struct sight_node *node)
{
    enum sight_unit unit = sight_metrics[drawing->view->options.metric].unit;
    double after = (double)node->total;
    double before = (double)node->baseline_total;
    if (!drawing->tree->has_baseline)
        sight_buffer_printf(drawing->out, "%s, %s", sight_amount(unit, after).text,
                            sight_amount_percent(after, (double)drawing->root->total, true).text);
    else if (!node->baseline_total)
        sight_buffer_printf(drawing->out, "%s, new", sight_amount(unit, after).text);
    else
        sight_buffer_printf(drawing->out, "%s \u2192 %s, %c%s", sight_amount(unit, before).text,
                            sight_amount(unit, after).text, after < before ? '-' : '+',
                            sight_amount_percent(fabs(after - before), before, true).text);
}

static void write_title(const struct drawing *drawing, const struct sight_node *node, const char *name)
{
    struct sight_buffer *out = drawing->out;
    struct sight_function function = sight_function_at(&drawing->view->profile->catalog, node->function);
    sight_id file = function.file ? function.file : function.library;
    uint32_t line = drawing->view->options.lines ? node->line : function.first_line;
    sight_buffer_text(out, "<title>");
    sight_text_xml(out, name);
    sight_buffer_text(out, " (");
    write_amounts(drawing, node);
    sight_buffer_text(out, file ? ")\n" : ")");
    sight_text_xml(out, string_at(drawing, file));
    if (file && line)
        sight_buffer_printf(out, ":%u", line);
    sight_buffer_text(out, "</title>");
}

static void write_frame(struct drawing *drawing, const struct sight_node *node, uint64_t start)
{
    struct sight_buffer *out = drawing->out;
    struct sight_buffer *label = &drawing->text;
    const char *name = node == drawing->root ? "all" : string_at(drawing, node->name);
    label->size = 0;
    sight_text_printable(label, name);
    if (node->line)
        sight_buffer_printf(label, ":%u", node->line);
    double scale = (WIDTH - 2 * MARGIN) / (double)size_of(drawing->root);
    double x = MARGIN + (double)start * scale;
    double width = (double)size_of(node) * scale;
    uint32_t y = HEADER_HEIGHT + node->depth * ROW_HEIGHT;

    sight_buffer_printf(out, "<g data-place=\"%" PRIu64 " %" PRIu64 " %u\" data-name=\"", start,
                        size_of(node), node->depth);
    sight_text_xml(out, sight_buffer_string(label));
    sight_buffer_text(out, "\">");
    write_title(drawing, node, name);
    sight_buffer_text(out, "<rect");
    write_length(out, "x", x);
    write_length(out, "width", width);
    sight_buffer_printf(out, " y=\"%u\" height=\"%d\" rx=\"2\" fill=\"#%06x\"/><text", y, ROW_HEIGHT - 1,
                        color_of(drawing, node));
    write_length(out, "x", x + PADDING);
    sight_buffer_printf(out, " y=\"%u\">", y + ROW_HEIGHT - 5);
    write_fitted(out, label, width);
    sight_buffer_text(out, "</text></g>\n");
}

static bool write_frames(struct drawing *drawing)
{
    // By depth: where the next frame begins.
    uint64_t *starts = calloc((size_t)drawing->tree->depth + 2, sizeof *starts);
    if (!starts)
        return false;
    sight_buffer_printf(drawing->out, "<g id=\"frames\" data-margin=\"%d\">\n", MARGIN);
    for (sight_id id = SIGHT_TREE_ROOT; id; id = sight_tree_next(drawing->tree, id)) {
        const struct sight_node *node = sight_node_at(drawing->tree, id);
        if (is_drawn(drawing, node))
            write_frame(drawing, node, starts[node->depth]);
        starts[node->depth + 1] = starts[node->depth];
        starts[node->depth] += size_of(node);
    }
    sight_buffer_text(drawing->out, "</g>\n");
    free(starts);
    return true;
}

static void write_legend(struct sight_buffer *out, const struct shade *shades, size_t count)
{
    sight_buffer_text(out, "<g id=\"legend\">");
    for (size_t i = 0, x = MARGIN; i < count;
         x += 36 + (size_t)(CHARACTER_WIDTH * (double)strlen(shades[i++].meaning)))
        sight_buffer_printf(out,
                            "<rect x=\"%zu\" y=\"63\" width=\"11\" height=\"11\" rx=\"2\" fill=\"#%06x\"/>"
                            "<text x=\"%zu\" y=\"73\">%s</text>",
                            x, shades[i].color, x + 16, shades[i].meaning);
    sight_buffer_text(out, "</g>");
}

// Written last, so that it covers the frames that scroll under it.
static void write_header(struct drawing *drawing)
{
    struct sight_buffer *out = drawing->out;
    bool differential = drawing->tree->has_baseline;
    sight_buffer_printf(out,
                        "<g id=\"header\"><rect class=\"paper\" width=\"100%%\" height=\"%d\"/>"
                        "<text id=\"title\" x=\"%d\" y=\"28\">%s%s: ",
                        HEADER_HEIGHT - 2, MARGIN, sight_metrics[drawing->view->options.metric].title,
                        differential ? ", before and after" : "");
    drawing->text.size = 0;
    sight_text_printable(&drawing->text, sight_process_caption(drawing->view->profile, 1));
    write_fitted(out, &drawing->text, WIDTH / 2.0);
    sight_buffer_printf(out, "</text><text id=\"details\" x=\"%d\" y=\"52\">", MARGIN);
    if (size_of(drawing->root)) {
        enum sight_unit unit = sight_metrics[drawing->view->options.metric].unit;
        if (differential)
            write_amounts(drawing, drawing->root);
        else
            sight_buffer_printf(out, "%s in all", sight_amount(unit, (double)drawing->root->total).text);
        sight_buffer_text(out, ". Click a frame to zoom; Escape resets.");
    } else {
        sight_buffer_text(out, "Nothing was recorded for this metric and these filters.");
    }
    sight_buffer_text(out, "</text><text id=\"matched\" y=\"28\" text-anchor=\"end\"/>");
    write_legend(out, differential ? change_shades : owner_shades,
                 differential ? SIGHT_COUNT(change_shades) : SIGHT_COUNT(owner_shades));
    sight_buffer_text(out, "</g>\n");
}

static void write_embedded(struct sight_buffer *out, const char *element, const uint8_t *bytes, size_t size)
{
    sight_buffer_printf(out, "<%s><![CDATA[\n", element);
    sight_buffer_append(out, bytes, size);
    sight_buffer_printf(out, "]]></%s>\n", element);
}

bool sight_flamegraph_write(const struct sight_view *view, const struct sight_tree *tree,
                            struct sight_buffer *out, struct sight_error *err)
{
    struct drawing drawing = { view, tree, sight_node_at(tree, SIGHT_TREE_ROOT), .out = out };
    double percent =
        view->options.flame_min_width > 0 ? view->options.flame_min_width : DEFAULT_MIN_WIDTH_PERCENT;
    drawing.narrowest = (double)size_of(drawing.root) * percent / 100;
    uint32_t depth = 0;
    for (sight_id id = SIGHT_TREE_ROOT; id <= tree->nodes.last; id++) {
        if (is_drawn(&drawing, sight_node_at(tree, id)))
            depth = SIGHT_MAX(depth, sight_node_at(tree, id)->depth);
    }
    uint32_t height = HEADER_HEIGHT + (depth + 1) * ROW_HEIGHT + MARGIN;

    sight_buffer_printf(
        out,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\">\n",
        WIDTH, height, WIDTH, height);
    write_embedded(out, "style", style, sizeof style);
    sight_buffer_text(out, "<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n");
    bool done = write_frames(&drawing);
    write_header(&drawing);
    write_embedded(out, "script", script, sizeof script);
    sight_buffer_text(out, "</svg>\n");
    done = done && !out->failed && !drawing.text.failed;
    sight_buffer_deinit(&drawing.text);
    return done || sight_fail_memory(err);
}

static bool write_flamegraph(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_totals totals;
    struct sight_tree tree = { 0 };
    bool done = sight_totals_init(&totals, view, err) && sight_tree_init(&tree, view, &totals, NULL, err) &&
                sight_flamegraph_write(view, &tree, out, err);
    sight_tree_deinit(&tree);
    sight_totals_deinit(&totals);
    return done;
}

const struct sight_format sight_format_flamegraph = {
    .name = "flamegraph",
    .suffixes = { ".svg" },
    .media_type = "image/svg+xml",
    .write = write_flamegraph,
};
