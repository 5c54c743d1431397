// Splits SQL into tokens. One misplaced quote turns all that follows inside out, so wherever a server's
// settings or an unknown dialect could change the reading, the next token is DOUBT.
#pragma once

#include <stdbool.h>

#include "record/sql.h"

enum sight_sql_token_kind {
    SIGHT_SQL_END,
    SIGHT_SQL_DOUBT,
    SIGHT_SQL_UNCLOSED, // a quote without its end: the earlier ones may have been misread too
    SIGHT_SQL_SPACE,    // or a comment
    SIGHT_SQL_WORD,
    SIGHT_SQL_NAME,           // quoted
    SIGHT_SQL_NAME_OR_STRING, // in double quotes, where only its place can tell
    SIGHT_SQL_STRING,
    SIGHT_SQL_NUMBER, // or a placeholder
    SIGHT_SQL_MARK,   // one character of punctuation
};

struct sight_sql_token {
    enum sight_sql_token_kind kind;
    const char *start, *end;
};

// The token that begins at `at`, in a text that ends at `end`.
struct sight_sql_token sight_sql_token_at(const char *at, const char *end, enum sight_sql_dialect dialect);

// Whether it is one of `words`, which are in upper case and end in NULL.
static inline bool sight_sql_token_among(struct sight_sql_token token, const char *const *words)
{
    if (token.kind != SIGHT_SQL_WORD)
        return false;
    for (; *words; words++) {
        const char *at = token.start;
        const char *letter = *words;
        while (at < token.end && (*at & ~0x20) == *letter)
            at++, letter++;
        if (at == token.end && !*letter)
            return true;
    }
    return false;
}

// Not isalnum, which follows the program's locale.
static inline bool sight_sql_is_letter(char character)
{
    return ((character | 0x20) >= 'a' && (character | 0x20) <= 'z') || character == '_';
}
