// Stands in for the files that need jansson.
#include "base/optional.h"
#include "import/import.h"

bool sight_json_document_read(const struct sight_import *import, struct sight_cursor text,
                              struct sight_error *err)
{
    return sight_fail_unbuilt(err, "report FILE.json", SIGHT_PACKAGES_JANSSON);
}

bool sight_rbspy_read(const struct sight_import *import, struct sight_cursor lines, bool cut,
                      struct sight_error *err)
{
    return sight_fail_unbuilt(err, "report FILE.raw.gz", SIGHT_PACKAGES_JANSSON);
}
