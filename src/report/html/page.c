#include "report/html/page.h"

#include "report/formats.h"

// The Makefile turns the files of viewer/ into these lists.
static const uint8_t body_html[] = {
#include "viewer/body.html.inc"
};
static const uint8_t style_css[] = {
#include "viewer/style.css.inc"
};
static const struct {
    const char *name;
    const uint8_t *text; // ends in a NUL
} modules[] = {
#include "viewer/modules.inc"
};

// The policy lets the page load nothing, reach no server but the one that sent it, and parse no text as HTML.
#define HEAD                                                                                             \
    "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"                            \
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; connect-src %s; "        \
    "script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; "      \
    "require-trusted-types-for 'script'\">\n"                                                            \
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>rbsight</title>\n" \
    "<link rel=\"icon\" href=\"data:image/svg+xml,%%3Csvg xmlns='http://www.w3.org/2000/svg' "           \
    "viewBox='0 0 32 32'%%3E%%3Cpath fill='%%23d6334b' d='M1 4h30v7H1zm4 9h22v7H5zm6 9h10v7H11z'/%%3E"   \
    "%%3C/svg%%3E\">\n"

static void append_base64(struct sight_buffer *out, const uint8_t *bytes, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t length = (size + 2) / 3 * 4;
    uint8_t *room = sight_buffer_room(out, length);
    if (!room)
        return;
    for (size_t at = 0; at < size; at += 3) {
        size_t left = size - at;
        uint32_t group =
            (uint32_t)bytes[at] << 16 | (left > 1 ? bytes[at + 1] << 8 : 0) | (left > 2 ? bytes[at + 2] : 0);
        for (size_t i = 0; i < 4; i++)
            *room++ = i <= left ? digits[group >> (18 - 6 * i) & 63] : '=';
    }
    out->size += length;
}

// An import map lets the modules find each other inside one file, with no bundler.
static void append_modules(struct sight_buffer *out)
{
    sight_buffer_text(out, "<script type=\"importmap\">{\"imports\": {");
    for (size_t i = 0; i < SIGHT_COUNT(modules); i++) {
        sight_buffer_printf(out, "%s\n\"#%s\": \"data:text/javascript;base64,", i ? "," : "",
                            modules[i].name);
        // Without a name, a stack trace would quote the whole address.
        struct sight_buffer text = { 0 };
        sight_buffer_printf(&text, "%s//# sourceURL=%s.js", (const char *)modules[i].text, modules[i].name);
        append_base64(out, text.bytes, text.size);
        out->failed |= text.failed;
        sight_buffer_deinit(&text);
        sight_buffer_byte(out, '"');
    }
    sight_buffer_text(out, "}}</script>\n<script type=\"module\">import \"#main\";</script>\n");
}

void sight_html_page(const struct sight_buffer *data, struct sight_buffer *out)
{
    sight_buffer_printf(out, HEAD "<style>\n", data ? "'none'" : "'self'");
    sight_buffer_append(out, style_css, sizeof style_css);
    sight_buffer_text(out, "</style>\n");
    append_modules(out);
    sight_buffer_text(out, "</head>\n<body>\n");
    sight_buffer_append(out, body_html, sizeof body_html);
    if (data) {
        sight_buffer_text(out, "<script id=\"data\" type=\"application/gzip\">");
        append_base64(out, data->bytes, data->size);
        sight_buffer_text(out, "</script>\n");
    }
    sight_buffer_text(out, "</body>\n</html>\n");
}

bool sight_html_write(const struct sight_view *view, const struct sight_page_change *change,
                      struct sight_buffer *out, struct sight_error *err)
{
    struct sight_buffer data = { 0 };
    bool packed = sight_html_data(view, change, &data, err);
    if (packed)
        sight_html_page(&data, out);
    sight_buffer_deinit(&data);
    return packed && (!out->failed || sight_fail_memory(err));
}

static bool write_html(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    return sight_html_write(view, NULL, out, err);
}

const struct sight_format sight_format_html = {
    .name = "html",
    .suffixes = { ".html", ".htm" },
    .media_type = "text/html; charset=utf-8",
    .write = write_html,
};
