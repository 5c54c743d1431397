// Keeps the summary to one screen, by leaving out the tables that explain least.
#pragma once

#include "report/overview.h"

enum {
    SIGHT_SCREEN_LINES = 44
};

size_t sight_count_lines(const struct sight_buffer *text);
// Writes the tables for which `used_lines` leave room, and a line that names the rest. With --top or --show,
// all have room.
void sight_screen_tables(const struct sight_overview *overview, size_t findings_shown, size_t used_lines,
                         struct sight_buffer *out);
