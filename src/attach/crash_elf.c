#include "attach/crash.h"

#include "base/optional.h"
#include "native/native.h"

bool sight_crash_add_native_frames(struct sight_frozen *frozen, struct sight_catalog *catalog,
                                   const struct sight_landmarks *ruby, sight_id *stack)
{
    if (!sight_optional_require("elfutils", "--crash-report", NULL))
        return false;
    // With the dispatch frames, since the fault may lie in one.
    struct sight_native *native = sight_native_create(&frozen->memory, &frozen->mappings, catalog, true);
    struct sight_machine_stack machine = { .registers = frozen->crash.registers };
    *stack = native ? sight_native_stack(native, &machine, ruby) : 0;
    sight_native_destroy(native);
    return true;
}
