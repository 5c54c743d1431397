#include "vm/jit/clues.h"

#include <string.h>

#include "base/array.h"

enum {
    WORD = 8,
    CHUNK_BYTES = 512, // a part of a page, so it can be read whole or not at all
    CHUNKS = 8,
    STEPS_MAX = 4096,
    WAYS_MAX = 16,
    BEHIND_BYTES = 320, // pushing a frame takes some 200
    CONSTANT_BYTES_MAX = 16,
    CALL_BYTES_MAX = 5,
};

struct search {
    const struct sight_jit_reader *reader;
    int steps_left;
    size_t chunks_read;
    struct {
        sight_addr start;
        uint8_t bytes[CHUNK_BYTES];
    } chunks[CHUNKS];
};

// ---- Instructions

// All zeros when it cannot be read.
static const uint8_t *chunk_at(struct search *search, sight_addr start)
{
    for (size_t i = 0; i < SIGHT_MIN(search->chunks_read, (size_t)CHUNKS); i++) {
        if (search->chunks[i].start == start)
            return search->chunks[i].bytes;
    }
    size_t slot = search->chunks_read++ % CHUNKS;
    uint8_t *bytes = search->chunks[slot].bytes;
    search->chunks[slot].start = start;
    if (!sight_memory_read(search->reader->memory, start, bytes, CHUNK_BYTES))
        memset(bytes, 0, CHUNK_BYTES);
    return bytes;
}

static struct sight_step decode_at(struct search *search, sight_addr address)
{
    uint8_t code[SIGHT_STEP_BYTES_MAX];
    size_t offset = address % CHUNK_BYTES;
    size_t size = SIGHT_MIN(sizeof code, CHUNK_BYTES - offset);
    if (search->steps_left-- <= 0)
        return (struct sight_step){ 0 };
    memcpy(code, chunk_at(search, address - offset) + offset, size);
    if (size < sizeof code)
        memcpy(code + size, chunk_at(search, address + size), sizeof code - size);
    return code[0] || code[1] || code[2] || code[3] ? search->reader->machine->decode(code, address)
                                                    : (struct sight_step){ 0 };
}

// What the instructions that end at `end` have put into the register; 0 unless that is a constant.
static uint64_t constant_before(struct search *search, sight_addr end, uint8_t reg)
{
    for (int back = CONSTANT_BYTES_MAX; back > 0; back -= search->reader->machine->alignment) {
        uint64_t value = 0;
        sight_addr at = end - (unsigned)back;
        for (enum sight_step_kind due = SIGHT_STEP_CONSTANT; at < end; due = SIGHT_STEP_INSERT) {
            struct sight_step step = decode_at(search, at);
            if (step.kind != due || step.reg != reg)
                break;
            value |= step.value;
            at += step.size;
        }
        if (at == end)
            return value;
    }
    return 0;
}

// The same as decode_at, but a far jump, which goes through a register, is a jump like any other.
static struct sight_step step_at(struct search *search, sight_addr address)
{
    struct sight_step step = decode_at(search, address);
    if (step.kind == SIGHT_STEP_JUMP_INDIRECT && (step.value = constant_before(search, address, step.reg)))
        step.kind = SIGHT_STEP_JUMP;
    return step;
}

static sight_addr next_of(struct sight_step step, sight_addr address)
{
    return step.kind == SIGHT_STEP_JUMP ? step.value : address + step.size;
}

static bool goes_straight(struct sight_step step)
{
    return step.kind == SIGHT_STEP_JUMP || (step.kind != SIGHT_STEP_INVALID && step.kind < SIGHT_STEP_BRANCH);
}

static bool only_sets_register(struct sight_step step)
{
    return step.kind == SIGHT_STEP_CONSTANT || step.kind == SIGHT_STEP_INSERT || step.kind == SIGHT_STEP_COPY;
}

static bool saves_pc(const struct sight_jit_reader *reader, struct sight_step step)
{
    return step.kind == SIGHT_STEP_STORE && step.base == reader->machine->cfp &&
           step.offset == reader->layout->frame.pc;
}

static bool switches_frame(const struct sight_jit_reader *reader, struct sight_step step)
{
    return step.kind == SIGHT_STEP_STORE && step.base == reader->machine->ec &&
           step.offset == reader->layout->ec.cfp;
}

// YJIT's methods return by a jump, to code that first takes up the caller's stack again.
static bool resumes_caller(const struct sight_jit_reader *reader, struct sight_step step)
{
    return step.kind == SIGHT_STEP_LOAD && step.reg == reader->machine->sp &&
           step.base == reader->machine->cfp && step.offset == reader->layout->frame.sp;
}

// It compares a class or a shape. What a Ruby condition compares is on the VM's stack, or in a register.
static bool checks_type(const struct sight_jit_reader *reader, struct sight_step step)
{
    return step.kind == SIGHT_STEP_COMPARE && step.base != reader->machine->sp && step.offset > 0;
}

static bool follows_call(struct search *search, sight_addr address)
{
    uint8_t alignment = search->reader->machine->alignment;
    for (unsigned size = alignment; size <= CALL_BYTES_MAX; size += alignment) {
        struct sight_step step = decode_at(search, address - size);
        if (step.kind == SIGHT_STEP_CALL && step.size == size)
            return true;
    }
    return false;
}

// ---- Marks

struct mark {
    sight_addr position;
    bool leaves; // the code goes to the interpreter or the compiler, so it runs seldom or never
};

// For an instruction that saves the pc.
static struct mark read_saving(struct search *search, sight_addr address, struct sight_step step)
{
    sight_addr pc =
        step.reg == SIGHT_STEP_NO_REGISTER ? step.value : constant_before(search, address, step.reg);
    while (goes_straight(step) && !switches_frame(search->reader, step)) {
        address = next_of(step, address);
        step = step_at(search, address);
    }
    bool is_exit = step.kind == SIGHT_STEP_RETURN;
    return (struct mark){ pc && is_exit ? pc + WORD : pc, is_exit };
}

// yjit/src/core.rs: a Branch has two boxed targets, of which a guard uses one, and a target may be a boxed
// BranchStub. Rust promises no order of fields, so one is only believed if it holds the stub's own address.
static sight_addr read_guard_stub(const struct sight_jit_reader *reader, sight_addr stub, sight_addr branch)
{
    static const struct {
        uint8_t index, has_address;
    } orders[] = { { 12, 14 }, { 8, 25 } }; // from 3.4 on, and in 3.3
    enum {
        PAGE_BYTES = 4096 // the address counts from the start of a page
    };
    struct {
        sight_addr block, targets[2];
    } record;
    struct {
        uint64_t is_compiled;
        sight_addr stub;
    } target;
    union {
        sight_addr iseq;
        uint8_t bytes[32];
    } fields;
    if (!sight_memory_read(reader->memory, branch, &record, sizeof record) || record.targets[1] ||
        !sight_memory_read(reader->memory, record.targets[0], &target, sizeof target) || target.is_compiled ||
        !sight_memory_read(reader->memory, target.stub, &fields, sizeof fields))
        return 0;
    for (size_t i = 0; i < SIGHT_COUNT(orders); i++) {
        uint16_t index;
        uint32_t address;
        memcpy(&index, fields.bytes + orders[i].index, sizeof index);
        memcpy(&address, fields.bytes + orders[i].has_address + 1, sizeof address);
        if (fields.bytes[orders[i].has_address] == 1 && (address - stub) % PAGE_BYTES == 0) {
            sight_addr instruction = reader->instruction_of(reader->context, fields.iseq, index);
            return instruction ? instruction + WORD : 0;
        }
    }
    return 0;
}

// Whether one way of a branch leaves compiled code at once, and at which position.
static struct mark read_way_out(struct search *search, sight_addr address)
{
    const struct sight_jit_reader *reader = search->reader;
    sight_addr start = address;
    sight_addr branch = 0;
    bool passes_target = false;
    for (struct sight_step step;; address = next_of(step, address)) {
        step = step_at(search, address);
        if (saves_pc(reader, step)) {
            struct mark mark = read_saving(search, address, step);
            return mark.leaves ? mark : (struct mark){ 0 };
        }
        if (!goes_straight(step) || switches_frame(reader, step))
            return (struct mark){ .leaves = step.kind == SIGHT_STEP_RETURN };
        // A stub ends by passing its Branch and the number of its target to the compiler.
        if (step.kind == SIGHT_STEP_JUMP && branch > UINT16_MAX && passes_target)
            return (struct mark){ read_guard_stub(reader, start, branch), true };
        if (step.kind == SIGHT_STEP_JUMP)
            start = step.value;
        if (!only_sets_register(step))
            branch = 0;
        else if (step.reg == reader->machine->arguments[0])
            branch = step.kind == SIGHT_STEP_COPY ? constant_before(search, address, step.base)
                                                  : constant_before(search, address + step.size, step.reg);
        passes_target =
            only_sets_register(step) && (passes_target || step.reg == reader->machine->arguments[1]);
    }
}

struct fork {
    sight_addr position; // if it is a guard
    sight_addr ways[2];  // or else those that stay in compiled code
    size_t count;
};

// Either way may be the guard's: where a branch does not reach, aarch64 branches over a jump.
static struct fork read_fork(struct search *search, sight_addr address, struct sight_step step)
{
    struct fork fork = { 0 };
    const sight_addr ways[] = { step.value, address + step.size };
    for (size_t i = 0; i < SIGHT_COUNT(ways) && !fork.position; i++) {
        struct mark mark = read_way_out(search, ways[i]);
        fork.position = mark.position;
        if (!mark.leaves)
            fork.ways[fork.count++] = ways[i];
    }
    return fork;
}

// ---- Ahead and behind

struct ways {
    sight_addr starts[WAYS_MAX];
    size_t count;
    bool returns; // the first has left the frame's code, with no choice on the way
};

// Gives the first mark of a way, or 0. Where the way forks, it goes on in one and adds the other.
static sight_addr follow_way(struct search *search, sight_addr address, struct ways *ways)
{
    const struct sight_jit_reader *reader = search->reader;
    bool after_type_check = false;
    for (bool straight = ways->count == 1;;) {
        struct sight_step step = step_at(search, address);
        if (saves_pc(reader, step))
            return read_saving(search, address, step).position;
        if (step.kind == SIGHT_STEP_BRANCH) {
            struct fork fork = read_fork(search, address, step);
            if (fork.position || !fork.count || ways->count == WAYS_MAX)
                return fork.position;
            // A type that does not fit leads to the same bytecode instruction, compiled for another.
            if (fork.count == 2 && !after_type_check)
                ways->starts[ways->count++] = fork.ways[1];
            address = fork.ways[0];
            straight = false;
        } else if (goes_straight(step) && !switches_frame(reader, step)) {
            address = next_of(step, address);
        } else if (step.kind == SIGHT_STEP_CALL && !straight) {
            address += step.size;
        } else {
            // A call that needs no pc, and a change of frames, belong to the guards that came before them.
            ways->returns =
                straight && (step.kind == SIGHT_STEP_RETURN || step.kind == SIGHT_STEP_JUMP_INDIRECT);
            return 0;
        }
        after_type_check = checks_type(reader, step);
    }
}

static void look_ahead(struct search *search, sight_addr address, struct sight_jit_clues *clues)
{
    struct ways ways = { .starts = { address }, .count = 1 };
    sight_addr lowest = UINT64_MAX;
    sight_addr highest = 0;
    for (size_t i = 0; i < ways.count && lowest; i++) {
        sight_addr position = follow_way(search, ways.starts[i], &ways);
        lowest = SIGHT_MIN(lowest, position);
        highest = SIGHT_MAX(highest, position);
    }
    clues->ahead[0] = lowest;
    clues->ahead[1] = lowest ? highest : 0;
    clues->saved = ways.returns;
}

// This also tells an instruction from bytes in the middle of one. aarch64 jumps over constants in its code.
static bool runs_to(struct search *search, sight_addr address, sight_addr end)
{
    while (address < end) {
        struct sight_step step = decode_at(search, address);
        if (!(goes_straight(step) || step.kind == SIGHT_STEP_BRANCH || step.kind == SIGHT_STEP_CALL) ||
            next_of(step, address) <= address)
            return false;
        bool skips_jump = step.kind == SIGHT_STEP_BRANCH && step.value > address && step.value <= end;
        address = skips_jump ? step.value : next_of(step, address);
    }
    return address == end;
}

static void look_behind(struct search *search, sight_addr end, struct sight_jit_clues *clues)
{
    const struct sight_jit_reader *reader = search->reader;
    uint8_t alignment = reader->machine->alignment;
    for (unsigned back = alignment; back <= BEHIND_BYTES && !clues->behind; back += alignment) {
        sight_addr address = end - back;
        struct sight_step step = decode_at(search, address);
        bool may_tell =
            saves_pc(reader, step) || resumes_caller(reader, step) || step.kind == SIGHT_STEP_BRANCH;
        if (!may_tell || !runs_to(search, address, end))
            continue;
        if (resumes_caller(reader, step)) {
            clues->saved = true;
            return;
        }
        clues->behind = step.kind == SIGHT_STEP_BRANCH ? read_fork(search, address, step).position
                                                       : read_saving(search, address, step).position;
    }
}

// A guard on what a call has returned is the call's own, and may be its only one.
static bool guards_result(struct search *search, sight_addr address)
{
    struct sight_step test = decode_at(search, address);
    struct sight_step branch = decode_at(search, address + test.size);
    return test.kind == SIGHT_STEP_OTHER && branch.kind == SIGHT_STEP_BRANCH &&
           read_fork(search, address + test.size, branch).position;
}

struct sight_jit_clues sight_jit_read_clues(const struct sight_jit_reader *reader, sight_addr address)
{
    struct search search = { .reader = reader, .steps_left = STEPS_MAX };
    struct sight_jit_clues clues = { .after_call = follows_call(&search, address) };
    if (resumes_caller(reader, decode_at(&search, address))) {
        clues.saved = true;
        return clues;
    }
    look_ahead(&search, address, &clues);
    search.steps_left = STEPS_MAX;
    if (!clues.saved && !(clues.after_call && guards_result(&search, address)))
        look_behind(&search, address, &clues);
    return clues;
}
