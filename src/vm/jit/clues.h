// What compiled code tells of its place in the bytecode. A JIT does not keep its frame's pc up to date, but
// its code is strewn with positions, here called marks:
// - before a call, it saves the pc of the next bytecode instruction;
// - a guard leads to a side exit, which saves the pc of the guarded instruction and returns;
// - or to one of YJIT's stubs, whose record names the instruction that is to be compiled when it is reached.
// Positions here are as a frame's pc: past the start of the instruction that runs. 0 is none.
#pragma once

#include "vm/jit/step.h"
#include "vm/layout.h"

struct sight_jit_clues {
    // The lowest and the highest of the next marks, on all the ways that the code has taken from here.
    sight_addr ahead[2];
    sight_addr behind; // the last mark of the code that runs straight to here
    bool after_call;   // this is a return address
    bool saved;        // the frame has made a call and nothing since, so the pc that it has saved is right
};

struct sight_jit_reader {
    struct sight_memory *memory;
    const struct sight_jit_machine *machine;
    const struct sight_layout *layout;
    // The address of an iseq's instruction; 0 when there is none such.
    sight_addr (*instruction_of)(void *context, sight_addr iseq, uint32_t index);
    void *context;
};

// Trusts nothing that it reads, and does a bounded amount of work. The positions may be of any iseq, or none.
struct sight_jit_clues sight_jit_read_clues(const struct sight_jit_reader *reader, sight_addr address);
