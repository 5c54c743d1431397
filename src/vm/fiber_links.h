// A fiber that has been resumed, as an Enumerator's is, works for the one that waits in Fiber#resume. In
// cont.c's rb_fiber_t, `prev` points to that one, whose next field, `resuming_fiber`, points back. No header
// has the struct, so the offset is learnt from the first such pair. Context: signal.
#pragma once

#include "base/array.h"
#include "os/memory.h"
#include "vm/layout.h"

enum {
    SIGHT_RESUMERS_MAX = 8
};

// The offset of `prev` from the execution context that a fiber embeds, or 0 unless this fiber has a resumer.
static inline sight_offset sight_find_resumer_offset(struct sight_memory *memory,
                                                     const struct sight_layout *layout, sight_addr fiber,
                                                     sight_addr ec)
{
    // The context ends in three words and a jmp_buf. Then come the fiber's own, which on some builds is the
    // compiler's short kind, and two or three more words.
    static const sight_offset jump_buffers[] = { 200 + 40, 200 + 200, 312 + 40, 312 + 312 };
    for (size_t i = 0; i < 2 * SIGHT_COUNT(jump_buffers); i++) {
        sight_offset offset = layout->ec.machine_stack_start + jump_buffers[i / 2] + (i % 2 ? 48 : 40);
        sight_addr resumer = 0;
        if (!sight_memory_read(memory, ec + (sight_addr)offset, &resumer, sizeof resumer) || !resumer)
            continue;
        sight_addr resumer_ec = resumer + (ec - fiber);
        sight_addr resumed = 0;
        sight_addr itself = 0;
        const struct sight_read reads[] = {
            { resumer_ec + (sight_addr)offset + sizeof resumer, &resumed, sizeof resumed },
            { resumer_ec + (sight_addr)layout->ec.fiber, &itself, sizeof itself },
        };
        if (memory->read_many(memory, reads, 2) == 2 && resumed == fiber && itself == resumer)
            return offset;
    }
    return 0;
}
