#include "base/optional.h"

#include <string.h>

#include "libraries.h"

bool sight_built_with(const char *library)
{
    return strstr(SIGHT_LIBRARIES, library) != NULL;
}

bool sight_fail_unbuilt(struct sight_error *err, const char *what, const char *packages)
{
    sight_fail(err, SIGHT_UNSUPPORTED, "this rbsight was built without the library that `%s` needs", what);
    return sight_advise(err, "Install %s (Debian's names), then install rbsight again.", packages);
}
