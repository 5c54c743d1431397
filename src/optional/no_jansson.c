// Stands in for the file that needs jansson.
#include "import/import.h"

bool sight_rbspy_read(const struct sight_import *import, struct sight_cursor lines, bool cut,
                      struct sight_error *err)
{
    sight_fail(err, SIGHT_UNSUPPORTED, "this build cannot read rbspy's raw files");
    return sight_advise(err, "Install libjansson-dev (jansson-devel on Fedora), then rbsight again.");
}
