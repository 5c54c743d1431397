#include "attach/crash.h"

#include "native/native.h"

sight_id sight_crash_mixed_stack(struct sight_frozen *frozen, struct sight_catalog *catalog,
                                 const struct sight_landmarks *ruby)
{
    // With the dispatch frames, since the fault may lie in one.
    struct sight_native *native = sight_native_create(&frozen->memory, &frozen->mappings, catalog, true);
    struct sight_machine_stack machine = { .registers = frozen->crash.registers };
    sight_id stack = native ? sight_native_stack(native, &machine, ruby) : 0;
    sight_native_destroy(native);
    return stack;
}
