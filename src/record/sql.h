// A query's values may be personal data, so they never reach a recording.
#pragma once

#include <stddef.h>

// lib/rbsight/active_record.rb has these numbers too.
enum sight_sql_dialect {
    SIGHT_SQL_UNKNOWN,
    SIGHT_SQL_POSTGRESQL,
    SIGHT_SQL_MYSQL,
    SIGHT_SQL_SQLITE,
    SIGHT_SQL_REJECTED, // the server could not read it, so any word of it may be a value
    SIGHT_SQL_DIALECTS,
};

// Copies the shape of `sql`, which is the same whatever its values and however many: "?" for values and
// placeholders, the first item of IN and VALUES lists, and no comments. "..." stands for what is left out:
// the end of a long column list, the part before WHERE that does not fit, all but the keywords of a statement
// that neither reads nor writes rows, and everything from the first point of doubt on.
// Returns the copy's size; it has no NUL. Takes time in proportion to `size`, and allocates nothing.
size_t sight_sql_without_values(const char *sql, size_t size, enum sight_sql_dialect dialect, char *copy,
                                size_t room);
