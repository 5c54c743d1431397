// Runs a function of ours in place of the one behind a C method of Ruby's. A method that wrapped it would be
// one more frame in every backtrace, and would change what `caller` and `require_relative` see. Here only the
// definition's function pointer changes, so the method keeps its owner, its arity and its aliases.
// Context: gvl, on a Ruby whose layout is known.
#pragma once

#include "capture/shared.h"

typedef void (*sight_any_function)(void);

struct sight_detour {
    const char *name; // that Ruby defined the method under
    int arity;
    sight_any_function ours;
    sight_any_function original;  // never changes once found: compiled code may call `ours` at any time
    sight_any_function *slots[2]; // a module function has two definitions
};

// Looks among the instance methods of `owner`, which `receiver` has, also under the aliases that RubyGems,
// Bundler and others have given it. It may raise.
void sight_detour_find(struct sight_detour *detour, VALUE owner, VALUE receiver);
// Does nothing for one that was not found.
void sight_detour_set(const struct sight_detour *detour, bool on);
