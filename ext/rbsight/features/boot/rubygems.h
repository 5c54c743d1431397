// Outside a bundle, RubyGems' `require` looks for a gem before it calls Ruby's, and again when that has found
// no file. These searches can take longer than the file does, and belong to its step. Context: gvl.
#pragma once

#include "features/boot/steps.h"

// It may raise.
void sight_rubygems_prepare(void);
void sight_rubygems_follow(bool on);
// Moves the start of a step that has just begun back to that of its search.
void sight_rubygems_add_search(struct sight_boot_step *step);
// Ruby has found no file for the step. So far its time is that of the step with the ticket `charged`, if any.
void sight_rubygems_missed(const struct sight_boot_step *step, uint64_t charged, uint64_t spent_ns);
// The step is ending. If RubyGems has loaded it for its own use, it is no part of a search.
void sight_rubygems_loaded(const struct sight_boot_step *step);
