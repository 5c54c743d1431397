// What it takes to place a Ruby stack's frames among those of the machine stack.
#pragma once

#include "base/array.h"
#include "base/table.h"
#include "os/memory.h"

struct sight_landmark {
    sight_id frame;
    uint32_t entries;      // calls of vm_exec that began with this frame, or with hidden ones just under it
    sight_addr c_function; // what a C method runs; 0 for other frames, and when unknown
};

struct sight_landmarks {
    SIGHT_ARRAY(struct sight_landmark) frames; // one for each frame of the named stack, root first
    sight_addr bytecode; // the pc of any of its Ruby frames: instructions point into the interpreter
};
