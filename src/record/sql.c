#include "record/sql.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static bool is_word(char character)
{
    return isalnum((unsigned char)character) || character == '_' || !isascii(character);
}

static const char *after(const char *at, const char *end, const char *mark)
{
    const char *found = memmem(at, (size_t)(end - at), mark, strlen(mark));
    return found ? found + strlen(mark) : end;
}

static const char *after_string(const char *at, const char *end)
{
    do {
        const char *start = at + 1;
        at = after(start, end, (char[]){ *at, '\0' });
        if (memchr(start, '\\', (size_t)(at - start)))
            return end;
    } while (at < end && *at == at[-1]);
    return at;
}

static const char *after_word(const char *at, const char *end, bool number)
{
    while (at < end && (is_word(*at) || (number && *at == '.')))
        at++;
    return at;
}

// Whether the quoted name at `at` holds what would be taken for the start of a string or a comment. All that
// follows would then be read inside out.
static bool is_misleading_name(const char *at, const char *end)
{
    const char *start = at + 1;
    size_t size = (size_t)(after(start, end, (char[]){ *at, '\0' }) - start);
    return memchr(start, '\'', size) || memchr(start, *at == '`' ? '"' : '`', size) ||
           memmem(start, size, "--", 2) || memmem(start, size, "/*", 2);
}

// Double quotes hold a name in standard SQL, and may hold a string in MySQL, where names have backticks.
size_t sight_sql_without_values(const char *sql, size_t size, char *copy, size_t room)
{
    size_t used = 0;
    bool backticks = false;
    bool in_name = false;
    for (const char *at = sql, *end = sql + size, *next; at < end && used < room; at = next) {
        char second = (char)(at + 1 < end ? at[1] : '\0');
        const char *instead = "?";
        bool quote = *at == '"' || *at == '`';
        backticks |= *at == '`';
        if (*at == '\'' || (*at == '"' && backticks)) {
            next = after_string(at, end);
        } else if ((*at == '$' && !isdigit((unsigned char)second)) ||
                   (quote && !in_name && is_misleading_name(at, end))) {
            next = end;
        } else if (isdigit((unsigned char)*at)) {
            next = after_word(at, end, true);
        } else if ((*at == '/' && second == '*') || (*at == '-' && second == '-')) {
            next = after(at + 2, end, *at == '/' ? "*/" : "\n");
            instead = " ";
        } else {
            in_name ^= quote;
            next = is_word(*at) || *at == '$' ? after_word(at + 1, end, false) : at + 1;
            instead = isspace((unsigned char)*at) || !*at ? " " : NULL;
        }
        if (instead && (*instead != ' ' || (used && copy[used - 1] != ' ')))
            copy[used++] = *instead;
        for (; !instead && at < next && used < room; at++)
            copy[used++] = *at;
    }
    return used;
}
