// Stands in for the file that needs yajl.
#include "base/optional.h"
#include "import/dump/record.h"

struct sight_dump_parser *sight_dump_parser_create(struct sight_error *err)
{
    sight_fail_unbuilt(err, "report DUMP", SIGHT_PACKAGES_YAJL);
    return NULL;
}

void sight_dump_parser_destroy(struct sight_dump_parser *parser)
{
}

const struct sight_dump_record *sight_dump_parse(struct sight_dump_parser *parser, struct sight_cursor line)
{
    return NULL;
}
