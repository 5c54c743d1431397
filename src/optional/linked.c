// For a build that links its optional libraries, as the static executable and the C tests do.
#include "base/optional.h"

bool sight_optional_open(const char *library, struct sight_error *err)
{
    return true;
}
