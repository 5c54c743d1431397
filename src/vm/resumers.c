// Puts a fiber's stack on top of those of the fibers that have resumed it.
#include "vm/fiber_links.h"
#include "vm/reader.h"

static sight_addr resumer_of(struct sight_vm *vm, sight_addr ec)
{
    if (!vm->resumer_offset)
        vm->resumer_offset = sight_find_resumer_offset(vm->memory, &vm->layout, ec - vm->fiber_ec, ec);
    sight_addr fiber = vm->resumer_offset ? sight_vm_word(vm, ec, vm->resumer_offset) : 0;
    return fiber ? fiber + vm->fiber_ec : 0;
}

// In a running thread, the resumer may have gone on since.
static bool is_resuming(struct sight_vm *vm, const struct sight_raw_stack *stack)
{
    static const char *const methods[] = { "resume", "raise", "next", "peek", "next_values", "peek_values" };
    if (!stack->frames.count || !sight_stack_stood_still(stack))
        return false;
    struct sight_raw_frame top = stack->frames.items[stack->frames.count - 1];
    sight_addr entry = top.iseq ? 0 : sight_vm_method(vm, top.method).entry;
    const char *name =
        entry ? sight_vm_symbol(vm, sight_vm_word(vm, entry, vm->layout.method.called_id)) : NULL;
    for (size_t i = 0; name && i < SIGHT_COUNT(methods); i++) {
        if (strcmp(name, methods[i]) == 0)
            return true;
    }
    return false;
}

// Needs room for both.
#define PREPEND(array, first)                                                                           \
    (memmove((array)->items + (first)->count, (array)->items, (array)->count * sizeof *(array)->items), \
     memcpy((array)->items, (first)->items, (first)->count * sizeof *(array)->items),                   \
     (array)->count += (first)->count)

static void prepend_labels(struct sight_raw_stack *stack, const struct sight_raw_stack *first)
{
    if (first->labels.count && SIGHT_RESERVE(&stack->labels, stack->labels.count + first->labels.count))
        PREPEND(&stack->labels, &first->labels);
}

static void prepend_frames(struct sight_raw_stack *stack, struct sight_raw_stack *first)
{
    size_t count = stack->frames.count + first->frames.count;
    if (!SIGHT_RESERVE(&stack->frames, count) || !SIGHT_RESERVE(&stack->finishes, count))
        return;
    // Its calls of vm_exec are on another machine stack.
    memset(first->finishes.items, 0, first->finishes.count);
    PREPEND(&stack->frames, &first->frames);
    PREPEND(&stack->finishes, &first->finishes);
}

void sight_vm_add_resumers(struct sight_vm *vm, sight_addr ec, sight_addr root_fiber,
                           struct sight_raw_stack *stack)
{
    sight_addr root_ec = root_fiber + vm->fiber_ec;
    if (!root_fiber || ec == root_ec || !stack->frames.count)
        return;
    struct sight_raw_stack *other = &vm->resumer;
    bool (*read)(struct sight_vm *, sight_addr, struct sight_raw_stack *) =
        sight_stack_was_moving(stack) ? sight_vm_sample_stack : sight_vm_read_stack;
    for (int count = 0; count < SIGHT_RESUMERS_MAX && ec != root_ec; count++) {
        sight_addr resumer = resumer_of(vm, ec);
        if (!resumer || !read(vm, resumer, other) || !is_resuming(vm, other))
            break;
        prepend_frames(stack, other);
        prepend_labels(stack, other);
        ec = resumer;
    }
    if (ec != root_ec && read(vm, root_ec, other))
        prepend_labels(stack, other);
}
