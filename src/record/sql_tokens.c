#include "record/sql_tokens.h"

#include <string.h>

struct text {
    const char *start, *end;
    enum sight_sql_dialect dialect;
};

static char peek(const struct text *text, const char *at)
{
    return (char)(at < text->end ? *at : '\0');
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool is_in_word(char character)
{
    return sight_sql_is_letter(character) || is_digit(character);
}

static bool is_space(char character)
{
    return character == ' ' || (character >= '\t' && character <= '\r');
}

static bool is_among(char character, const char *characters)
{
    while (*characters && *characters != character)
        characters++;
    return *characters;
}

static bool holds_any(const char *at, const char *end, const char *characters)
{
    while (at < end && !is_among(*at, characters))
        at++;
    return at < end;
}

static struct sight_sql_token token(const struct text *text, enum sight_sql_token_kind kind, const char *end)
{
    return (struct sight_sql_token){ kind, text->start, end };
}

static struct sight_sql_token doubt(const struct text *text)
{
    return token(text, SIGHT_SQL_DOUBT, text->end);
}

// Whether a backslash escapes is a setting of PostgreSQL's and MySQL's, and in Shift JIS a backslash or a
// backtick may be the second byte of a character. That matters only right before a quote.
static struct sight_sql_token quoted(const struct text *text, enum sight_sql_token_kind kind)
{
    char quote = *text->start;
    const char *at = text->start;
    do {
        at = memchr(at + 1, quote, (size_t)(text->end - at - 1));
        if (!at)
            return token(text, SIGHT_SQL_UNCLOSED, text->end);
        if (text->dialect != SIGHT_SQL_SQLITE && (at[-1] == '\\' || (quote == '`' && at[-1] & 0x80)))
            return doubt(text);
    } while (peek(text, ++at) == quote);
    // Some dialects have triple quotes, and 'O'Brien' is a value that was not escaped.
    bool triple = text->dialect == SIGHT_SQL_UNKNOWN && at - text->start > 2 && text->start[1] == quote;
    if (triple || (kind != SIGHT_SQL_NAME && is_in_word(peek(text, at))))
        return doubt(text);
    return token(text, kind, at);
}

static struct sight_sql_token double_quoted(const struct text *text)
{
    if (text->dialect == SIGHT_SQL_POSTGRESQL)
        return quoted(text, SIGHT_SQL_NAME);
    return quoted(text, text->dialect == SIGHT_SQL_MYSQL ? SIGHT_SQL_STRING : SIGHT_SQL_NAME_OR_STRING);
}

// Whether the inside of a quoted name would begin a string or a comment, were the quotes something else.
static bool misleads(const char *at, const char *end)
{
    return holds_any(at, end, "'\"`$#/-");
}

static struct sight_sql_token backticked(const struct text *text)
{
    struct sight_sql_token name = quoted(text, SIGHT_SQL_NAME);
    bool known = text->dialect == SIGHT_SQL_MYSQL || text->dialect == SIGHT_SQL_SQLITE;
    return known || name.kind != SIGHT_SQL_NAME || !misleads(name.start + 1, name.end - 1) ? name
                                                                                           : doubt(text);
}

// An array in PostgreSQL, and elsewhere maybe a name.
static struct sight_sql_token bracket(const struct text *text)
{
    const char *close = text->start + 1;
    while (text->dialect != SIGHT_SQL_POSTGRESQL && !is_among(peek(text, close), "]")) {
        if (close == text->end || *close == '[' || misleads(close, close + 1))
            return doubt(text);
        close++;
    }
    // SQL Server doubles a bracket that is part of the name.
    bool doubled = text->dialect != SIGHT_SQL_POSTGRESQL && peek(text, close + 1) == ']';
    return doubled ? doubt(text) : token(text, SIGHT_SQL_MARK, text->start + 1);
}

// Only some dialects end it at a lone carriage return.
static struct sight_sql_token line_comment(const struct text *text)
{
    const char *at = text->start;
    while (at < text->end && *at != '\n' && *at != '\r')
        at++;
    bool lone_return = peek(text, at) == '\r' && peek(text, at + 1) != '\n';
    return lone_return ? doubt(text) : token(text, SIGHT_SQL_SPACE, at);
}

// Only some dialects nest them, and MySQL reads strings inside its hints and conditional comments.
static struct sight_sql_token block_comment(const struct text *text)
{
    const char *inside = text->start + 2;
    const char *close = memmem(inside, (size_t)(text->end - inside), "*/", 2);
    if (!close || memmem(inside, (size_t)(close + 1 - inside), "/*", 2) ||
        (is_among(*inside, "!+M") && holds_any(inside, close, "'\"`#-")))
        return doubt(text);
    return token(text, SIGHT_SQL_SPACE, close + 2);
}

// In MySQL, 5--1 is six.
static struct sight_sql_token dashes(const struct text *text)
{
    char third = peek(text, text->start + 2);
    bool comment = is_space(third) || text->start + 2 == text->end || text->dialect == SIGHT_SQL_POSTGRESQL ||
                   text->dialect == SIGHT_SQL_SQLITE;
    return comment ? line_comment(text) : doubt(text);
}

static const char *after_word(const struct text *text, const char *at)
{
    while (is_in_word(peek(text, at)))
        at++;
    return at;
}

// With its letters, as in 0x1F and 1e-5.
static struct sight_sql_token number(const struct text *text)
{
    const char *at = after_word(text, text->start + 1);
    while (peek(text, at) == '.' ||
           (is_among(peek(text, at), "+-") && is_among(at[-1], "eE") && is_digit(peek(text, at + 1))))
        at = after_word(text, at + 1);
    return is_among(peek(text, at), "$'") ? doubt(text) : token(text, SIGHT_SQL_NUMBER, at);
}

static struct sight_sql_token dollar(const struct text *text)
{
    if (is_digit(peek(text, text->start + 1)))
        return number(text);
    const char *tag_end = after_word(text, text->start + 1);
    if (text->dialect != SIGHT_SQL_POSTGRESQL || peek(text, tag_end++) != '$')
        return doubt(text);
    size_t tag_size = (size_t)(tag_end - text->start);
    const char *close = memmem(tag_end, (size_t)(text->end - tag_end), text->start, tag_size);
    return close ? token(text, SIGHT_SQL_STRING, close + tag_size)
                 : token(text, SIGHT_SQL_UNCLOSED, text->end);
}

// A dollar may belong to the word, and Oracle's q'[it's]' chooses its own quotes.
static struct sight_sql_token word(const struct text *text)
{
    const char *end = after_word(text, text->start);
    char next = peek(text, end);
    return next == '$' || (next == '\'' && is_among(end[-1], "qQ")) ? doubt(text)
                                                                    : token(text, SIGHT_SQL_WORD, end);
}

static struct sight_sql_token mark(const struct text *text)
{
    char first = *text->start;
    bool foreign = text->dialect != SIGHT_SQL_POSTGRESQL &&
                   (first == '#' || first == '{' || (first == '/' && peek(text, text->start + 1) == '/'));
    bool printable = first > ' ' && first < 0x7f && first != '\\';
    return foreign || !printable ? doubt(text) : token(text, SIGHT_SQL_MARK, text->start + 1);
}

struct sight_sql_token sight_sql_token_at(const char *at, const char *end, enum sight_sql_dialect dialect)
{
    const struct text *text = &(struct text){ at, end, dialect };
    if (at == end)
        return token(text, SIGHT_SQL_END, end);
    char second = peek(text, at + 1);
    if (is_space(*at))
        return token(text, SIGHT_SQL_SPACE, at + 1);
    if (sight_sql_is_letter(*at))
        return word(text);
    if (is_digit(*at) || (*at == '.' && is_digit(second)))
        return number(text);
    switch (*at) {
    case '\'':
        return quoted(text, SIGHT_SQL_STRING);
    case '"':
        return double_quoted(text);
    case '`':
        return backticked(text);
    case '[':
        return bracket(text);
    case '$':
        return dollar(text);
    case '-':
        return second == '-' ? dashes(text) : mark(text);
    case '/':
        return second == '*' ? block_comment(text) : mark(text);
    case '#':
        return dialect == SIGHT_SQL_MYSQL ? line_comment(text) : mark(text);
    default:
        return mark(text);
    }
}
