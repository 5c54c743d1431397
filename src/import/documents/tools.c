// Tells from a document's keys which tool wrote it.
#include "import/documents/document.h"

bool sight_document_read(const struct sight_import *import, struct sight_document *document,
                         struct sight_error *err)
{
    SIGHT_EACH (node, &document->nodes) {
        if (node->type >= SIGHT_NODE_LIST)
            node->children = document->nodes.items + node->first_child;
    }
    const struct sight_node *root = document->nodes.items;
    if (sight_node_get(root, "frames")->type == SIGHT_NODE_MAP && sight_node_get(root, "mode")->type)
        return sight_stackprof_read(import, root, err);
    // Marshal can name one long text many times in a few bytes, which only that reader allows for.
    if (document->from_marshal)
        return sight_import_fail_foreign(": it is Marshal data, and no dump of stackprof", err);
    if (sight_node_is(sight_node_get(sight_node_get(root, "meta"), "product"), "Ruby/Vernier"))
        return sight_vernier_read(import, root, err);
    if (sight_node_get(root, "rperf_version")->type)
        return sight_rperf_read(import, root, err);
    if (sight_node_get(root, "shared")->type && sight_node_get(root, "profiles")->type)
        return sight_speedscope_read(import, root, err);
    if (sight_node_get(root, "timeDeltas")->type)
        return sight_fail(err, SIGHT_UNSUPPORTED, "it is a Chrome CPU profile, which is not read") ||
               sight_advise(err, "Have vernier write its default format.");
    return sight_import_fail_foreign(": it is JSON of another kind", err);
}
