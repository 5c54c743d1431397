#include "os/registers.h"

#include <string.h>

#include "base/array.h"

// Indexes into struct user_regs_struct. SLOTS is in the order of DWARF's numbers.
#if defined(__x86_64__)
static const uint8_t SLOTS[] = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16 };
enum {
    SET_WORDS = 27,
    PC_SLOT = 16,
    SYSTEM_CALL_SLOT = 15, // orig_rax, which is negative after an interrupt or a fault
    DWARF_SP = 7
};

static bool is_computing(const uint64_t *words)
{
    return (int64_t)words[SYSTEM_CALL_SLOT] < 0;
}
#else
static const uint8_t SLOTS[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 };
enum {
    SET_WORDS = 34,
    PC_SLOT = 32,
    DWARF_SP = 31
};

static bool is_computing(const uint64_t *words)
{
    (void)words;
    return false;
}
#endif

void sight_task_registers_init(struct sight_task_registers *registers, uint64_t pc, uint64_t sp)
{
    *registers = (struct sight_task_registers){ .pc = pc, .sp = sp, .known = UINT32_C(1) << DWARF_SP };
    registers->dwarf[DWARF_SP] = sp;
}

bool sight_task_registers_decode(struct sight_task_registers *registers, const void *set, size_t size)
{
    uint64_t words[SET_WORDS];
    if (size != sizeof words)
        return false;
    memcpy(words, set, size);
    sight_task_registers_init(registers, words[PC_SLOT], words[SLOTS[DWARF_SP]]);
    registers->computing = is_computing(words);
    for (size_t i = 0; i < SIGHT_COUNT(SLOTS); i++) {
        registers->dwarf[i] = words[SLOTS[i]];
        registers->known |= UINT32_C(1) << i;
    }
    return true;
}
