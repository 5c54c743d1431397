#include "capture/resumers.h"

static _Atomic sight_offset resumer_offset;

struct sight_resumers sight_resumers_of(uintptr_t ec)
{
    const struct sight_layout *layout = &sight_shared.layout;
    struct sight_resumers resumers = { 0 };
    uintptr_t thread = ec ? sight_load_word(ec, layout->ec.thread) : 0;
    uintptr_t root = thread ? sight_load_word(thread, layout->thread.root_fiber) : 0;
    uintptr_t fiber = root ? sight_load_word(ec, layout->ec.fiber) : 0;
    if (!fiber || fiber == root)
        return resumers;
    uintptr_t ec_offset = ec - fiber;
    sight_offset offset = resumer_offset;
    if (!offset && (offset = sight_find_resumer_offset(&sight_shared.memory.memory, layout, fiber, ec)))
        resumer_offset = offset;
    while (offset && fiber != root && resumers.count < SIGHT_RESUMERS_MAX &&
           (fiber = sight_load_word(fiber + ec_offset, offset)))
        resumers.waiting[resumers.count++] = fiber + ec_offset;
    resumers.first_fiber = fiber == root ? 0 : root + ec_offset;
    return resumers;
}
