#include "base/optional.h"

#include <string.h>

#include "libraries.h"

static const struct library {
    const char *name;
    const char *to_build, *to_run; // packages
} libraries[] = {
    { "elfutils", SIGHT_PACKAGES_ELFUTILS, "libdw1" }, { "libbpf", SIGHT_PACKAGES_LIBBPF, "libbpf1" },
    { "libcurl", SIGHT_PACKAGES_LIBCURL, "libcurl4" }, { "jansson", SIGHT_PACKAGES_JANSSON, "libjansson4" },
    { "yajl", SIGHT_PACKAGES_YAJL, "libyajl2" },
};

bool sight_optional_require(const char *library, const char *what, struct sight_error *err)
{
    const struct library *row = libraries;
    while (strcmp(row->name, library) != 0)
        row++;
    if (!strstr(SIGHT_LIBRARIES, library))
        return sight_fail_unbuilt(err, what, row->to_build);
    struct sight_error cause = { 0 };
    if (sight_optional_open(library, &cause))
        return true;
    sight_fail(err, SIGHT_UNSUPPORTED, "`%s` needs %s, which does not load: %s", what, library,
               cause.message);
    return sight_advise(err, "Install %s (Debian's name).", row->to_run);
}

bool sight_needs_linux(const char *packages)
{
    return !strstr(SIGHT_LIBRARIES, "linux") && !(packages && strcmp(packages, SIGHT_PACKAGES_JANSSON) == 0);
}

bool sight_fail_unbuilt(struct sight_error *err, const char *what, const char *packages)
{
    if (sight_needs_linux(packages)) {
        sight_fail(err, SIGHT_UNSUPPORTED, "`%s` needs Linux, and this rbsight was built for other systems",
                   what);
        return sight_advise(err, "`rbsight run -- COMMAND`, the Ruby API and all reports work here.");
    }
    sight_fail(err, SIGHT_UNSUPPORTED, "this rbsight was built without the library that `%s` needs", what);
    return sight_advise(err, "Install %s (Debian's names), then install rbsight again.", packages);
}
