// The tables of the summary, in their order. --show picks one by its name.
#pragma once

#include "report/overview.h"

struct sight_section {
    const char *name;  // for --show, which several may share; NULL for none
    const char *title; // for Markdown
    void (*write)(const struct sight_overview *overview, struct sight_buffer *out);
    const char *emptiness; // why --show may find nothing; on the first of a name
};

// Ends in a row of zeros.
extern const struct sight_section sight_sections[];

// The names that --show takes. NULL past the last, so it also serves as an option's `choice`.
const char *sight_section_name(size_t index);
// An unknown name is a usage error that lists the known ones.
bool sight_section_check(const char *name, struct sight_error *err);
// False when the options ask for one part of the summary alone.
bool sight_report_is_whole(const struct sight_view *view);
// Whether the view's report has the section.
bool sight_section_is_shown(const struct sight_view *view, const struct sight_section *section);
// Why the table that --show asks for has no rows.
const char *sight_section_emptiness(const struct sight_view *view);
