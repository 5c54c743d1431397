// The files that `record` is asked for: always a recording, and maybe a report made from it.
#pragma once

#include "cli/command.h"
#include "cli/output.h"
#include "report/formats.h"

struct sight_export {
    const char *recording;             // NULL for the default name
    const struct sight_format *format; // NULL when no report is wanted
    const char *file;                  // NULL to name it after the recording
    struct sight_view_options view;
    char beside_file[PATH_MAX];
};

// Understands `-o FILE -f FORMAT` as well as rbspy's `-f FILE -o FORMAT`. Fails at once on a file that cannot
// be written.
bool sight_export_plan(struct sight_export *plan, const struct sight_arguments *arguments,
                       struct sight_error *err);
bool sight_export_write(const struct sight_export *plan, const struct sight_output *recording, bool quiet,
                        struct sight_error *err);
