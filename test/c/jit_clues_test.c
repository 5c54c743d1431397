// No Ruby with a JIT for aarch64 is to be had for the tests, so this is code in the shapes that YJIT emits
// there.
#include "check.h"
#include "vm/jit/clues.h"

static const sight_addr BYTECODE = 0xaaaa55550000;

enum {
    START = 0x12340000,
    GUARDED = 0x0,
    BEFORE_HELPER = 0x14,
    AFTER_HELPER = 0x1c,
    TYPE_CHECK = 0x20,
    BEFORE_CALL = 0x44,
    SAVING = 0x50,
    PUSHING = 0x54,
    CONDITION = 0x5c,
    FORKING = 0x60,
    RETURNING = 0x78,
    LANDING = 0x80,
    EXIT_8 = 0x84,
    EXIT_64 = 0x9c,
    STUB = 0xb4,
    BRANCH = 0x200, // the records of the stub
    TARGET = 0x240,
    FIELDS = 0x280,
};

static const uint32_t CODE[] = {
    [GUARDED / 4] = 0xf85d82a1,       // ldur x1, [x21, #-40]
    0xf240003f,                       // tst x1, #0x1
    0x540003e0,                       // b.eq EXIT_8
    0xd503201f,                       // nop
    0xb1000821,                       // adds x1, x1, #0x2
    [BEFORE_HELPER / 4] = 0xaa0103e0, // mov x0, x1
    0x97fffffa,                       // bl GUARDED
    [AFTER_HELPER / 4] = 0xaa0003e1,  // mov x1, x0
    [TYPE_CHECK / 4] = 0x5800004c,    // ldr x12, TYPE_CHECK + 0x8
    0x14000003,                       // b TYPE_CHECK + 0x10
    0xd65f03c0,                       // .word 0xd65f03c0
    0xd65f03c0,                       // .word 0xd65f03c0
    0xeb0c017f,                       // cmp x11, x12
    0x54000080,                       // b.eq BEFORE_CALL
    0xd2801690,                       // mov x16, #0xb4
    0xf2a24690,                       // movk x16, #0x1234, lsl #16
    0xd61f0200,                       // br x16
    [BEFORE_CALL / 4] = 0xd280060b,   // mov x11, #0x30
    0xf2aaaaab,                       // movk x11, #0x5555, lsl #16
    0xf2d5554b,                       // movk x11, #0xaaaa, lsl #32
    [SAVING / 4] = 0xf800026b,        // stur x11, [x19]
    [PUSHING / 4] = 0xd100e273,       // sub x19, x19, #0x38
    0xf8010293,                       // stur x19, [x20, #16]
    [CONDITION / 4] = 0xb4000141,     // cbz x1, EXIT_8
    [FORKING / 4] = 0xf27df83f,       // tst x1, #0xfffffffffffffffb
    0x54000040,                       // b.eq FORKING + 0xC
    0x360000e1,                       // tbz w1, #0, EXIT_8
    0x54000186,                       // b.vs EXIT_64
    0x9100e273,                       // add x19, x19, #0x38
    0xf8010293,                       // stur x19, [x20, #16]
    [RETURNING / 4] = 0xf85f826b,     // ldur x11, [x19, #-8]
    0xd61f0160,                       // br x11
    [LANDING / 4] = 0xf8408275,       // ldur x21, [x19, #8]
    [EXIT_8 / 4] = 0xd280010b,        // mov x11, #0x8
    0xf2aaaaab,                       // movk x11, #0x5555, lsl #16
    0xf2d5554b,                       // movk x11, #0xaaaa, lsl #32
    0xf800026b,                       // stur x11, [x19]
    0xa8c17bfd,                       // ldp x29, x30, [sp], #16
    0xd65f03c0,                       // ret
    [EXIT_64 / 4] = 0xd280080b,       // mov x11, #0x40
    0xf2aaaaab,                       // movk x11, #0x5555, lsl #16
    0xf2d5554b,                       // movk x11, #0xaaaa, lsl #32
    0xf800026b,                       // stur x11, [x19]
    0xa8c17bfd,                       // ldp x29, x30, [sp], #16
    0xd65f03c0,                       // ret
    [STUB / 4] = 0xd280400b,          // mov x11, #0x200
    0xf2a2468b,                       // movk x11, #0x1234, lsl #16
    0xaa0b03e0,                       // mov x0, x11
    0xd2800001,                       // mov x1, #0x0
    0x17ffffcf,                       // b GUARDED
};

static uint8_t bytes[1024];

static size_t read_many(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    (void)memory;
    for (size_t i = 0; i < count; i++) {
        if (reads[i].address - START > sizeof bytes - reads[i].size)
            return i;
        memcpy(reads[i].into, bytes + (reads[i].address - START), reads[i].size);
    }
    return count;
}

static sight_addr instruction_of(void *context, sight_addr iseq, uint32_t index)
{
    (void)context;
    return iseq + index * sizeof iseq;
}

static void put(size_t offset, uint64_t word)
{
    memcpy(bytes + offset, &word, sizeof word);
}

// The stub is for the instruction at 32, and its record says that it lies at `stub`.
static struct sight_jit_clues clues_with_stub(sight_addr offset, uint64_t stub)
{
    memcpy(bytes, CODE, sizeof CODE);
    put(BRANCH + 8, START + TARGET);
    put(TARGET + 8, START + FIELDS);
    put(FIELDS, BYTECODE);
    put(FIELDS + 12, 4 | 1 << 16 | stub << 24);
    struct sight_layout layout;
    sight_layout_find("3.4", SIGHT_VM_AARCH64, &layout);
    const struct sight_jit_reader reader = { &(struct sight_memory){ read_many }, &sight_jit_aarch64, &layout,
                                             instruction_of, NULL };
    return sight_jit_read_clues(&reader, START + offset);
}

static struct sight_jit_clues clues_at(sight_addr offset)
{
    return clues_with_stub(offset, STUB);
}

TEST(a_guard_tells_the_instruction_that_its_exit_goes_back_to)
{
    CHECK_EQUAL(BYTECODE + 16, clues_at(GUARDED).ahead[0]);
    CHECK_EQUAL(BYTECODE + 16, clues_at(GUARDED).ahead[1]);
}

TEST(a_call_without_a_saved_pc_belongs_to_the_guard_before_it)
{
    CHECK_EQUAL(0, clues_at(BEFORE_HELPER).ahead[0]);
    CHECK_EQUAL(BYTECODE + 16, clues_at(BEFORE_HELPER).behind);
    CHECK_EQUAL(BYTECODE + 16, clues_at(AFTER_HELPER).behind);
    CHECK(clues_at(AFTER_HELPER).after_call && !clues_at(BEFORE_HELPER).after_call);
}

TEST(a_stub_is_found_past_a_constant_and_a_far_jump)
{
    CHECK_EQUAL(BYTECODE + 40, clues_at(TYPE_CHECK).ahead[0]);
    CHECK_EQUAL(BYTECODE + 40, clues_at(BEFORE_CALL).behind);
}

TEST(a_record_that_is_not_the_stubs_is_not_believed)
{
    CHECK_EQUAL(BYTECODE + 48, clues_with_stub(TYPE_CHECK, STUB + 4).ahead[0]);
}

TEST(a_saved_pc_counts_from_any_instruction_that_builds_it_until_the_frame_is_pushed)
{
    for (sight_addr offset = BEFORE_CALL; offset <= SAVING; offset += 4)
        CHECK_EQUAL(BYTECODE + 48, clues_at(offset).ahead[0]);
    CHECK_EQUAL(0, clues_at(PUSHING).ahead[0]);
    CHECK_EQUAL(BYTECODE + 48, clues_at(PUSHING).behind);
}

TEST(both_ways_of_a_condition_are_told)
{
    CHECK_EQUAL(BYTECODE + 16, clues_at(CONDITION).ahead[1]);
    CHECK_EQUAL(BYTECODE + 16, clues_at(FORKING).ahead[0]);
    CHECK_EQUAL(BYTECODE + 72, clues_at(FORKING).ahead[1]);
}

TEST(a_return_is_at_the_pc_that_the_caller_has_saved)
{
    CHECK(clues_at(RETURNING).saved && clues_at(LANDING).saved && !clues_at(GUARDED).saved);
}

TEST(code_that_is_gone_tells_nothing)
{
    struct sight_jit_clues clues = clues_at(sizeof bytes * 4);
    CHECK(!clues.ahead[0] && !clues.behind && !clues.saved);
}
