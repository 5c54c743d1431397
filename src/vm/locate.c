// Finds the VM's globals: by symbol, else through the code of exported functions, else by their contents.
#include <ctype.h>
#include <stdio.h>

#include "vm/instruction.h"
#include "vm/reader.h"

enum {
    SCAN_BYTES = 1 << 16,
    SCAN_OVERLAP = 64,
    SEGMENT_MAX = 1 << 28,
};

// Is shown SCAN_OVERLAP bytes at `address`, and says whether the search is over.
typedef bool scan_test(struct sight_vm *vm, sight_addr address, const uint8_t *bytes);

static bool scan(struct sight_vm *vm, const struct sight_vm_image *image, bool writable, size_t step,
                 scan_test *test)
{
    uint8_t *bytes = malloc(SCAN_BYTES + SCAN_OVERLAP);
    bool found = false;
    for (size_t i = 0; bytes && !found && i < image->segment_count; i++) {
        const struct sight_vm_segment *segment = &image->segments[i];
        if (segment->writable != writable || segment->end - segment->start > SEGMENT_MAX)
            continue;
        for (sight_addr at = segment->start / step * step; !found && at < segment->end; at += SCAN_BYTES) {
            size_t size = SIGHT_MIN(segment->end - at, (uint64_t)SCAN_BYTES + SCAN_OVERLAP);
            if (!sight_vm_read(vm, at, bytes, size))
                continue;
            memset(bytes + size, 0, SCAN_BYTES + SCAN_OVERLAP - size);
            for (size_t offset = 0; !found && offset < SIGHT_MIN(size, (size_t)SCAN_BYTES); offset += step)
                found = test(vm, at + offset, bytes + offset);
        }
    }
    free(bytes);
    return found;
}

static sight_addr symbol(const struct sight_vm_image *image, const char *name)
{
    return image->symbol ? image->symbol(image->context, name) : 0;
}

// Takes the three numbers at the start of `text`, which has at least SCAN_OVERLAP / 2 bytes.
static bool take_version(struct sight_vm *vm, const uint8_t *text)
{
    size_t length = 0;
    for (int part = 0; part < 3; part++) {
        if (part && text[length++] != '.')
            return false;
        size_t start = length;
        while (length - start < 3 && isdigit(text[length]))
            length++;
        if (length == start)
            return false;
    }
    snprintf(vm->version, sizeof vm->version, "%.*s", (int)length, text);
    return true;
}

// RUBY_DESCRIPTION: "ruby 3.4.8 (2025-...", with a patch level before the parenthesis in older ones.
static bool is_description(struct sight_vm *vm, sight_addr address, const uint8_t *bytes)
{
    (void)address;
    return bytes[0] == 'r' && memcmp(bytes, "ruby ", 5) == 0 && memmem(bytes, SCAN_OVERLAP / 2, " (20", 4) &&
           take_version(vm, bytes + 5);
}

bool sight_vm_locate_version(struct sight_vm *vm, const struct sight_vm_image *image)
{
    uint8_t text[SCAN_OVERLAP / 2] = { 0 };
    if (sight_vm_read(vm, symbol(image, "ruby_version"), text, 12) && take_version(vm, text))
        return true;
    return scan(vm, image, false, 1, is_description);
}

// The main thread points back at its VM.
static bool take_vm(struct sight_vm *vm, sight_addr candidate)
{
    if (!sight_is_pointer(candidate))
        return false;
    sight_addr thread = sight_vm_word(vm, candidate, vm->layout.vm.main_thread);
    if (!sight_is_pointer(thread) || sight_vm_word(vm, thread, vm->layout.thread.vm) != candidate ||
        sight_vm_word(vm, sight_vm_word(vm, thread, vm->layout.thread.ec), vm->layout.ec.thread) != thread)
        return false;
    vm->address = candidate;
    return true;
}

static bool is_vm_pointer(struct sight_vm *vm, sight_addr address, const uint8_t *bytes)
{
    (void)address;
    return take_vm(vm, sight_word_at(bytes, 0));
}

bool sight_vm_locate(struct sight_vm *vm, const struct sight_vm_image *image)
{
    vm->ec_global = symbol(image, "ruby_current_execution_context_ptr");
    // rb_during_gc reads the VM's pointer, the VM's pointer to the heap, and the heap's flags. It goes before
    // the symbol, which is not the one in use when an executable has its own copy.
    struct sight_loads trace;
    bool traced = sight_loads_trace(vm->memory, image->machine, symbol(image, "rb_during_gc"), &trace);
    // With a heap for each Ractor it still begins with the VM's pointer, but may end in thread-local storage.
    bool per_ractor = vm->layout.ractor.objspace != SIGHT_ABSENT;
    if (per_ractor && trace.count) {
        bool through_table = trace.count > 1 && trace.loads[1].address == trace.loads[0].value;
        vm->address = trace.loads[through_table].value;
        return vm->address != 0;
    }
    if (traced && trace.count >= 3) {
        vm->address = trace.loads[trace.count - 3].value;
        return true;
    }
    if (trace.count && !trace.loads[trace.count - 1].value)
        return false;
    sight_addr pointer = symbol(image, "ruby_current_vm_ptr");
    if (!pointer)
        return scan(vm, image, true, SIGHT_WORD, is_vm_pointer);
    vm->address = sight_vm_word(vm, pointer, 0);
    return vm->address != 0;
}

// With a heap for each Ractor, the way to it leads through the only Ractor, which is null once there are two.
// So the main one stands in for it, and it is that one's heap that is found.
void sight_vm_locate_gc(struct sight_vm *vm, const struct sight_vm_image *image)
{
    const struct sight_layout *layout = &vm->layout;
    sight_addr ractor = layout->ractor.objspace == SIGHT_ABSENT
                            ? 0
                            : sight_vm_word(vm, sight_vm_word(vm, vm->address, layout->vm.main_thread),
                                            layout->thread.ractor);
    struct sight_loads trace;
    if (!sight_loads_trace_with(vm->memory, image->machine, symbol(image, "rb_during_gc"), ractor, &trace) ||
        trace.count < 3 || trace.loads[trace.count - 3].value != (ractor ? ractor : vm->address) ||
        !trace.shift || trace.shift >= 32)
        return;
    vm->gc.objspace = trace.loads[trace.count - 2].value;
    vm->gc.of_ractor =
        ractor ? (sight_offset)((trace.loads[trace.count - 2].address - ractor) % SIGHT_STRUCT_MAX) : 0;
    vm->gc.flags_address = trace.loads[trace.count - 1].address;
    vm->gc.during_bit = trace.shift;
    if (sight_loads_trace_with(vm->memory, image->machine, symbol(image, "rb_gc_count"), ractor, &trace) &&
        trace.count >= 2 && trace.loads[trace.count - 2].value == vm->gc.objspace)
        vm->gc.count_address = trace.loads[trace.count - 1].address;
}

static bool take_symbols(struct sight_vm *vm, sight_addr candidate)
{
    if (!candidate || !sight_vm_is_symbol_table(vm, candidate))
        return false;
    vm->symbol_table = candidate;
    return true;
}

// A count of symbols, and two pointers.
static bool is_symbol_table(struct sight_vm *vm, sight_addr address, const uint8_t *bytes)
{
    uint64_t count = sight_word_at(bytes, 0);
    return count > 256 && count < INT32_MAX && sight_is_pointer(sight_word_at(bytes, SIGHT_WORD)) &&
           sight_is_pointer(sight_word_at(bytes, 2 * SIGHT_WORD)) && take_symbols(vm, address);
}

bool sight_vm_locate_symbols(struct sight_vm *vm, const struct sight_vm_image *image)
{
    struct sight_loads trace;
    if (sight_loads_trace(vm->memory, image->machine, symbol(image, "rb_sym_immortal_count"), &trace) &&
        take_symbols(vm, trace.loads[trace.count - 1].address))
        return true;
    return take_symbols(vm, symbol(image, "ruby_global_symbols")) ||
           scan(vm, image, true, SIGHT_WORD, is_symbol_table);
}
