// Shortens a statement for one line of a report.
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "analysis/requests/statements.h"

#define CUT " ... "

enum {
    SQL_BYTES_MAX = 4096 // above what is recorded
};

// Appends at most `room` bytes: the text's start, and up to `end_size` bytes of its end.
static char *put_cut(char *out, const char *text, const char *end, size_t room, size_t end_size)
{
    if ((size_t)(end - text) <= room)
        return mempcpy(out, text, (size_t)(end - text));
    const char *head_end = text + SIGHT_EXCESS(room, end_size + strlen(CUT));
    const char *space = memrchr(text, ' ', (size_t)(head_end - text) + 1);
    head_end = space && space > text ? space : head_end;
    const char *tail = end - end_size;
    space = memchr(tail, ' ', end_size / 2);
    tail = space ? space + 1 : tail;
    // No character of UTF-8 is split.
    while (head_end > text && (*head_end & 0xc0) == 0x80)
        head_end--;
    while (tail < end && (*tail & 0xc0) == 0x80)
        tail++;
    return mempcpy(stpcpy(mempcpy(out, text, (size_t)(head_end - text)), CUT), tail, (size_t)(end - tail));
}

// The first `keyword`, which has a space on each side, outside parentheses; or else inside; or else `none`.
static char *find_clause(char *text, const char *keyword, char *none)
{
    int depth = 0;
    for (char *at = text; *at; at++) {
        depth += (*at == '(') - (*at == ')');
        if (!depth && strncasecmp(at, keyword, strlen(keyword)) == 0)
            return at + 1;
    }
    char *found = strcasestr(text, keyword);
    return found ? found + 1 : none;
}

static void copy_unquoted(char sql[SQL_BYTES_MAX], const char *text)
{
    size_t size = 0;
    for (; *text && size < SQL_BYTES_MAX - 1; text++) {
        if (*text != '"' && *text != '`')
            sql[size++] = *text;
    }
    sql[size] = 0;
}

// "posts.id" becomes "id" in a statement that is FROM posts.
static void drop_table_names(char *sql)
{
    char *from = find_clause(sql, " FROM ", NULL);
    if (!from)
        return;
    from += strlen("FROM ");
    char prefix[80];
    size_t size =
        (size_t)snprintf(prefix, sizeof prefix, "%.*s.", (int)SIGHT_MIN(strcspn(from, " ,"), 64), from);
    char *out = sql;
    char previous = 0;
    for (const char *at = sql; *at;) {
        if ((previous == ' ' || previous == '(') && strncmp(at, prefix, size) == 0)
            at += size;
        if ((previous = *at))
            *out++ = *at++;
    }
    *out = 0;
}

struct sight_phrase sight_phrase_statement(const struct sight_view *view, struct sight_statement_key key,
                                           size_t width)
{
    const char *text = sight_string(&view->profile->catalog, key.text);
    if (!key.text)
        return (struct sight_phrase){ "(no text)" };
    if (key.kind == SIGHT_STATEMENT_VIEW)
        return sight_phrase_line(view, text, 0);
    struct sight_phrase phrase;
    width = SIGHT_MIN(width, sizeof phrase.text - 1);
    if (strlen(text) <= width) {
        memcpy(phrase.text, text, strlen(text) + 1);
        return phrase;
    }
    char sql[SQL_BYTES_MAX] = "";
    copy_unquoted(sql, text);
    drop_table_names(sql);
    char *order = strlen(sql) > width ? find_clause(sql, " ORDER BY ", NULL) : NULL;
    if (order && !find_clause(order, " WHERE ", NULL))
        memcpy(order, "...", sizeof "...");
    char *end = sql + strlen(sql);
    char *from = find_clause(sql, " FROM ", sql);
    char *where = find_clause(from, " WHERE ", end);
    char *out =
        put_cut(phrase.text, sql, from, SIGHT_MAX(SIGHT_EXCESS(width, (size_t)(end - from)), width / 5), 0);
    size_t left = width - (size_t)(out - phrase.text);
    out = put_cut(out, from, where, SIGHT_MAX(SIGHT_EXCESS(left, (size_t)(end - where)), left / 3), 0);
    left = width - (size_t)(out - phrase.text);
    *put_cut(out, where, end, left, left * 3 / 5) = 0;
    return phrase;
}
