#include "record/sql.h"

#include <string.h>

#include "record/sql_tokens.h"

#define AMONG(token, ...) sight_sql_token_among(token, (const char *const[]){ __VA_ARGS__, NULL })
#define OMITTED "..."

enum {
    DEPTH_MAX = 32,
    COLUMN_BYTES = 60, // a column list ends at its first comma after this many
};

// What the commas within one pair of brackets separate at this point.
enum list {
    LIST_NONE,
    LIST_RESULTS,     // after SELECT
    LIST_ASSIGNMENTS, // after SET
    LIST_COLUMNS,     // of an INSERT
    LIST_ITEMS,       // of IN or ARRAY
    LIST_ROWS,        // after VALUES
};

struct level {
    enum list list;
    size_t list_at; // in the copy
    bool is_query;  // so FROM precedes a table, unlike in TRIM(x FROM y)
    bool in_target; // between INSERT INTO and its columns
};

struct shape {
    enum sight_sql_dialect dialect;
    const char *end;
    char *copy;
    size_t used, room;
    struct level levels[DEPTH_MAX];
    size_t depth;
    bool skipping; // the rest of the list at `skipped_depth`
    size_t skipped_depth;
    bool full;
    size_t where_at;                          // of the outermost WHERE; 0 before it
    struct sight_sql_token previous, earlier; // the last two, spaces apart
};

static bool is_mark(struct sight_sql_token token, const char *marks)
{
    while (token.kind == SIGHT_SQL_MARK && *marks && *marks != *token.start)
        marks++;
    return token.kind == SIGHT_SQL_MARK && *marks;
}

// Leaves out what lies between the first third of the room and WHERE.
static void make_room_for_where(struct shape *shape)
{
    static const char gap[] = " " OMITTED " ";
    size_t gap_at = shape->room / 3;
    size_t where_at = gap_at + strlen(gap);
    if (shape->where_at <= where_at)
        return;
    memmove(shape->copy + where_at, shape->copy + shape->where_at, shape->used - shape->where_at);
    memcpy(shape->copy + gap_at, gap, where_at - gap_at);
    shape->used -= shape->where_at - where_at;
    shape->where_at = where_at;
    shape->full = false;
}

static void put(struct shape *shape, const char *text, size_t size)
{
    if (shape->skipping || shape->full)
        return;
    if (size > shape->room - shape->used)
        make_room_for_where(shape);
    shape->full = size > shape->room - shape->used;
    if (!shape->full) {
        memcpy(shape->copy + shape->used, text, size);
        shape->used += size;
    }
}

static void put_token(struct shape *shape, struct sight_sql_token token)
{
    put(shape, token.start, (size_t)(token.end - token.start));
}

static void put_space(struct shape *shape)
{
    if (shape->used && shape->copy[shape->used - 1] != ' ')
        put(shape, " ", 1);
}

static struct sight_sql_token token_after(struct shape *shape, const char *at)
{
    struct sight_sql_token token = sight_sql_token_at(at, shape->end, shape->dialect);
    while (token.kind == SIGHT_SQL_SPACE)
        token = sight_sql_token_at(token.end, shape->end, shape->dialect);
    return token;
}

static void begin_list(struct shape *shape, enum list list)
{
    bool ends_skipped = shape->skipping && shape->skipped_depth == shape->depth;
    shape->skipping &= !ends_skipped;
    if (ends_skipped)
        put_space(shape);
    shape->levels[shape->depth].list = list;
    shape->levels[shape->depth].list_at = shape->used;
}

static void put_comma(struct shape *shape)
{
    const struct level *level = &shape->levels[shape->depth];
    bool values = level->list == LIST_ITEMS || level->list == LIST_ROWS;
    bool long_columns = !values && level->list && shape->used > level->list_at + COLUMN_BYTES;
    if (!values)
        put(shape, ", " OMITTED, long_columns ? strlen(", " OMITTED) : 1);
    if (!shape->skipping && (values || long_columns)) {
        shape->skipping = true;
        shape->skipped_depth = shape->depth;
    }
}

// False when the brackets are too deep to follow.
static bool put_mark(struct shape *shape, struct sight_sql_token token)
{
    struct level *outer = &shape->levels[shape->depth];
    if (is_mark(token, ",")) {
        put_comma(shape);
        return true;
    }
    if (is_mark(token, ")]") && shape->depth) {
        shape->skipping &= shape->skipped_depth < shape->depth;
        shape->depth--;
    }
    // A value's sign is part of it.
    bool sign = is_mark(token, "-") && is_mark(shape->previous, "([,=<>") &&
                token_after(shape, token.end).kind == SIGHT_SQL_NUMBER;
    if (!sign)
        put_token(shape, token);
    if (!is_mark(token, "(["))
        return true;
    if (shape->depth + 1 == DEPTH_MAX)
        return false;
    struct level *inner = &shape->levels[++shape->depth];
    *inner = (struct level){ .list_at = shape->used };
    if (AMONG(shape->previous, "IN", "ARRAY") || outer->list == LIST_ROWS)
        inner->list = LIST_ITEMS;
    else if (outer->in_target && is_mark(token, "("))
        inner->list = LIST_COLUMNS;
    outer->in_target &= inner->list != LIST_COLUMNS;
    return true;
}

static void put_word(struct shape *shape, struct sight_sql_token word)
{
    struct level *level = &shape->levels[shape->depth];
    if (AMONG(word, "TRUE", "FALSE") && !AMONG(shape->previous, "IS", "NOT")) {
        put(shape, "?", 1);
        return;
    }
    if (AMONG(word, "SELECT", "SET", "VALUES")) {
        level->is_query = true;
        level->in_target = false;
        begin_list(shape, AMONG(word, "SELECT") ? LIST_RESULTS
                          : AMONG(word, "SET")  ? LIST_ASSIGNMENTS
                                                : LIST_ROWS);
    } else if (AMONG(word, "FROM", "WHERE", "UNION", "ORDER", "RETURNING", "ON", "WITH") ||
               level->list == LIST_ROWS) {
        begin_list(shape, LIST_NONE);
    }
    level->is_query |= AMONG(word, "DELETE");
    level->in_target |= AMONG(word, "INTO") && !level->is_query;
    if (!shape->depth && !shape->where_at && AMONG(word, "WHERE")) {
        shape->where_at = shape->used;
        if (shape->full)
            make_room_for_where(shape);
    }
    put_token(shape, word);
}

// SQLite takes "text" for a string unless a column has that name, and an unknown dialect may always do so.
static bool must_be_name(struct shape *shape, struct sight_sql_token token)
{
    const struct level *level = &shape->levels[shape->depth];
    struct sight_sql_token previous = shape->previous;
    if (is_mark(previous, ".") || level->list == LIST_COLUMNS ||
        AMONG(previous, "JOIN", "INTO", "UPDATE", "AS"))
        return true;
    if (AMONG(previous, "FROM"))
        return level->is_query && !AMONG(shape->earlier, "DISTINCT");
    struct sight_sql_token next = token_after(shape, token.end);
    bool assigned = level->list == LIST_ASSIGNMENTS && (is_mark(previous, ",") || AMONG(previous, "SET"));
    return is_mark(next, assigned ? ".=" : ".");
}

// Other statements take bare words and quoted names as values, as in SET ROLE and IDENTIFIED BY.
static bool is_about_rows(struct sight_sql_token first)
{
    return is_mark(first, "(") ||
           AMONG(first, "SELECT", "INSERT", "UPDATE", "DELETE", "WITH", "VALUES", "REPLACE", "MERGE", "CALL");
}

static bool is_keyword(struct sight_sql_token token)
{
    return AMONG(token, "BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT", "RELEASE", "START", "TRANSACTION", "TO",
                 "DEFERRED", "IMMEDIATE", "EXCLUSIVE", "SET", "RESET", "SHOW", "LOCAL", "SESSION", "ROLE",
                 "CREATE", "ALTER", "DROP", "TRUNCATE", "TABLE", "INDEX", "UNIQUE", "MATERIALIZED", "VIEW",
                 "REFRESH", "LOCK", "UNLOCK", "COPY", "EXPLAIN", "ANALYZE", "VACUUM", "PRAGMA", "LISTEN",
                 "NOTIFY", "DECLARE", "FETCH", "CLOSE", "PREPARE", "EXEC", "EXECUTE", "DEALLOCATE", "DO",
                 "USE", "GRANT", "REVOKE", "SELECT", "INSERT", "UPDATE", "DELETE", "WITH");
}

// These three are true when they have reached the end of the text.

static bool put_keywords(struct shape *shape, struct sight_sql_token token)
{
    for (; is_keyword(token); token = token_after(shape, token.end)) {
        put_space(shape);
        put_token(shape, token);
    }
    return token.kind == SIGHT_SQL_END;
}

static bool put_statement(struct shape *shape, struct sight_sql_token token)
{
    for (; token.kind != SIGHT_SQL_END; token = sight_sql_token_at(token.end, shape->end, shape->dialect)) {
        if (token.kind == SIGHT_SQL_SPACE) {
            put_space(shape);
            continue;
        }
        if (is_mark(token, ";"))
            return token_after(shape, token.end).kind == SIGHT_SQL_END;
        if (token.kind == SIGHT_SQL_WORD)
            put_word(shape, token);
        else if (token.kind == SIGHT_SQL_NAME ||
                 (token.kind == SIGHT_SQL_NAME_OR_STRING && must_be_name(shape, token)))
            put_token(shape, token);
        else if (token.kind == SIGHT_SQL_DOUBT || token.kind == SIGHT_SQL_UNCLOSED ||
                 (token.kind == SIGHT_SQL_MARK && !put_mark(shape, token)))
            return false;
        else if (token.kind != SIGHT_SQL_MARK)
            put(shape, "?", 1);
        shape->earlier = shape->previous;
        shape->previous = token;
    }
    return true;
}

// Quotes that do not pair up may have gone wrong at the very first string, so the text ends there.
static const char *end_of_trust(const char *sql, const char *end, enum sight_sql_dialect dialect)
{
    const char *first_string = NULL;
    for (struct sight_sql_token token = { .end = sql }; token.end < end;) {
        token = sight_sql_token_at(token.end, end, dialect);
        if (!first_string && (token.kind == SIGHT_SQL_STRING || token.kind == SIGHT_SQL_UNCLOSED ||
                              token.kind == SIGHT_SQL_NAME_OR_STRING))
            first_string = token.start;
        if (token.kind == SIGHT_SQL_UNCLOSED)
            return first_string;
    }
    return end;
}

static bool put_text(struct shape *shape, const char *sql)
{
    struct sight_sql_token first = token_after(shape, sql);
    return shape->dialect != SIGHT_SQL_REJECTED && is_about_rows(first) ? put_statement(shape, first)
                                                                        : put_keywords(shape, first);
}

size_t sight_sql_without_values(const char *sql, size_t size, enum sight_sql_dialect dialect, char *copy,
                                size_t room)
{
    const size_t ending_size = strlen(" " OMITTED);
    if (room < ending_size)
        return 0;
    struct shape shape = { .dialect = dialect, .end = sql + size, .copy = copy, .room = room - ending_size };
    bool whole = put_text(&shape, sql);
    const char *end = whole ? shape.end : end_of_trust(sql, shape.end, dialect);
    if (end != shape.end) {
        shape = (struct shape){ .dialect = dialect, .end = end, .copy = copy, .room = shape.room };
        put_text(&shape, sql);
    }
    size_t used = shape.used - (shape.used && copy[shape.used - 1] == ' ');
    if (whole && !shape.full)
        return used;
    const char *ending = used ? " " OMITTED : OMITTED;
    return (size_t)((char *)mempcpy(copy + used, ending, strlen(ending)) - copy);
}
