// The one decoder of a control frame, for the signal handler, the outside reader and the BPF program. Each of
// them fetches the words in its own way, and asks here what they mean. Context: signal.
#pragma once

// The BPF program has no C library, so this includes nothing.
typedef __UINT64_TYPE__ sight_word;

// Bits of an env's flags.
struct sight_env_bits {
    __UINT32_TYPE__ magic_mask, magic_cfunc, cframe, finish, local, bmethod, magic_dummy;
};

// ep[-2] to ep[0]: VM_ENV_DATA_INDEX_* in vm_core.h.
struct sight_env {
    sight_word method, parent, flags;
};

enum {
    SIGHT_ENV_WORDS_BELOW_EP = 2,
    // A sampler counts in the low bits of a copied iseq how many calls of vm_exec began with that frame.
    SIGHT_ENTRIES_MASK = 7,
    // Of a stack that is too deep, one part in so many is kept at the root. The time goes to the leaf end.
    SIGHT_ROOT_SHARE = 4,
    SIGHT_LEAF_WORDS = 33,
};

enum sight_frame_role {
    SIGHT_ROLE_NONE, // a block written in C, or a dummy
    SIGHT_ROLE_C_METHOD,
    SIGHT_ROLE_RUBY,
    SIGHT_ROLE_COMPILED, // Ruby code that a JIT is running, so its pc is stale
};

// What a sampler copies of the machine, so that the line of a compiled frame can be found later.
struct sight_machine_leaf {
    sight_word pc, code;                // `code` is the word at `pc`
    sight_word saved_pc;                // in the top frame
    sight_word words[SIGHT_LEAF_WORDS]; // the link register or 0, and then the top of the machine stack
};

#define SIGHT_DECODER static inline __attribute__((always_inline, unused))

// The flags look like a Fixnum. An env that has moved to the heap leaves a pointer in their place.
SIGHT_DECODER int sight_env_is_sound(sight_word flags)
{
    return (flags & 1) != 0;
}

// vm_insnhelper.c, rb_vm_frame_method_entry: a frame's method is in the first such env among its parents.
SIGHT_DECODER int sight_env_has_method(const struct sight_env_bits *bits, sight_word flags)
{
    return (flags & (bits->local | bits->bmethod)) != 0;
}

SIGHT_DECODER sight_word sight_env_parent_ep(const struct sight_env *env)
{
    return env->parent & ~(sight_word)3;
}

SIGHT_DECODER int sight_env_is_c_method(const struct sight_env_bits *bits, sight_word flags)
{
    return (flags & bits->magic_mask) == bits->magic_cfunc;
}

SIGHT_DECODER int sight_env_is_ruby_code(const struct sight_env_bits *bits, sight_word flags)
{
    return !(flags & bits->cframe) && (flags & bits->magic_mask) != bits->magic_dummy;
}

// Whether a call of vm_exec began with this frame of Ruby code.
SIGHT_DECODER int sight_env_enters_interpreter(const struct sight_env_bits *bits, sight_word flags)
{
    return flags & bits->finish && sight_env_is_ruby_code(bits, flags);
}

// From Ruby 4.1, ZJIT leaves the pc and iseq of a control frame stale. Its jit_return points into the machine
// stack, just above a pointer to a record that has them: zjit.h, CFP_ZJIT_FRAME. YJIT's points to code.
struct sight_stack_bounds {
    sight_word start, size; // it grows down from `start`; the size is 0 where Ruby has no light frames
};

struct sight_light_record {
    sight_word words[2]; // its start, which holds both
};

enum {
    SIGHT_LIGHT_C_FRAME = 1 // the jit_return of a C method, which has neither
};

// Where the pointer to the frame's record is, or 0 when it is no light frame of Ruby code.
SIGHT_DECODER sight_word sight_light_slot(struct sight_stack_bounds stack, sight_word jit_return)
{
    return stack.start - jit_return < stack.size && jit_return > SIGHT_LIGHT_C_FRAME
               ? jit_return - sizeof jit_return
               : 0;
}

struct sight_frame_words {
    sight_word flags, iseq, pc;
    sight_word jit_return; // 0 where Ruby has none
    int running;           // it is the top frame, and has not saved its pc for a call
};

// JIT code leaves the pc of its frame unwritten until it calls something. YJIT marks the frame. ZJIT does
// not, but the interpreter gives a pc to every frame of Ruby code.
SIGHT_DECODER enum sight_frame_role sight_frame_role(const struct sight_env_bits *bits,
                                                     struct sight_frame_words frame)
{
    if (sight_env_is_c_method(bits, frame.flags))
        return SIGHT_ROLE_C_METHOD;
    if (frame.flags & bits->cframe || !frame.iseq)
        return SIGHT_ROLE_NONE;
    if (frame.running && (frame.jit_return || (!frame.pc && sight_env_is_ruby_code(bits, frame.flags))))
        return SIGHT_ROLE_COMPILED;
    return frame.pc ? SIGHT_ROLE_RUBY : SIGHT_ROLE_NONE;
}
