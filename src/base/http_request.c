#include "base/http_request.h"

#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/cursor.h"

// Takes what comes before `separator`, and drops the separator. Fails without one, and takes nothing.
static struct sight_cursor take_until(struct sight_cursor *text, char separator)
{
    const uint8_t *found = text->left ? memchr(text->at, separator, text->left) : NULL;
    if (!found)
        return (struct sight_cursor){ .failed = true };
    struct sight_cursor part = sight_cursor_take(text, (size_t)(found - text->at));
    sight_cursor_take(text, 1);
    return part;
}

static struct sight_cursor take_line(struct sight_cursor *text)
{
    struct sight_cursor line = take_until(text, '\n');
    line.left -= line.left && line.at[line.left - 1] == '\r';
    return line;
}

static bool is_word(struct sight_cursor text)
{
    for (size_t i = 0; i < text.left; i++) {
        if (text.at[i] <= ' ' || text.at[i] > '~')
            return false;
    }
    return text.left > 0;
}

static bool copy_word(struct sight_cursor text, char *out, size_t room)
{
    if (text.failed || !is_word(text) || text.left >= room)
        return false;
    memcpy(out, text.at, text.left);
    out[text.left] = '\0';
    return true;
}

static bool equals(struct sight_cursor text, const char *word)
{
    return text.left == strlen(word) && strncasecmp((const char *)text.at, word, text.left) == 0;
}

static bool parse_request_line(struct sight_cursor line, struct sight_http_request *request)
{
    struct sight_cursor method = take_until(&line, ' ');
    struct sight_cursor target = take_until(&line, ' ');
    struct sight_cursor path = take_until(&target, '?');
    return copy_word(method, request->method, sizeof request->method) &&
           copy_word(path.failed ? target : path, request->path, sizeof request->path) &&
           request->path[0] == '/' && (equals(line, "HTTP/1.1") || equals(line, "HTTP/1.0"));
}

static bool parse_header(struct sight_cursor line, struct sight_http_request *request)
{
    struct sight_cursor name = take_until(&line, ':');
    if (!equals(name, "host"))
        return is_word(name);
    while (line.left && (line.at[0] == ' ' || line.at[0] == '\t'))
        sight_cursor_take(&line, 1);
    while (line.left && (line.at[line.left - 1] == ' ' || line.at[line.left - 1] == '\t'))
        line.left--;
    return !request->host[0] && copy_word(line, request->host, sizeof request->host);
}

enum sight_http_parse sight_http_request_parse(const void *bytes, size_t size,
                                               struct sight_http_request *request)
{
    *request = (struct sight_http_request){ 0 };
    struct sight_cursor text = sight_cursor_over(bytes, SIGHT_MIN(size, SIGHT_HTTP_HEAD_MAX));
    for (bool first = true;; first = false) {
        struct sight_cursor line = take_line(&text);
        if (line.failed)
            return size < SIGHT_HTTP_HEAD_MAX ? SIGHT_HTTP_INCOMPLETE : SIGHT_HTTP_TOO_LARGE;
        if (!first && !line.left)
            return SIGHT_HTTP_COMPLETE;
        if (!(first ? parse_request_line : parse_header)(line, request))
            return SIGHT_HTTP_MALFORMED;
    }
}
