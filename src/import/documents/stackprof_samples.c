// stackprof's dumps. Its timer often fires less often than its interval says, so samples stay samples.
#include "import/documents/stackprof.h"

sight_id sight_stackprof_frame(const struct sight_stackprof *dump, sight_id method, uint64_t line)
{
    if (!method)
        return 0;
    const struct sight_stackprof_method *row = sight_table_row(&dump->methods, method);
    return sight_import_frame(dump->import, row->function, row->function.file ? line : 0);
}

bool sight_stackprof_add(struct sight_stackprof *dump, sight_id stack, double samples,
                         struct sight_error *err)
{
    struct sight_event event = { .kind = SIGHT_EVENT_SAMPLES, .thread = dump->thread, .stack = stack };
    if (!sight_document_weigh(&dump->total, samples, &event.weight, err))
        return false;
    event.samples = (uint32_t)SIGHT_MIN(event.weight, UINT32_MAX);
    return !event.weight || sight_import_event(dump->import, event) || sight_fail_memory(err);
}
