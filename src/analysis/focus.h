// One method, as --method asks for it: who calls it, what it calls, and its lines. Its blocks are part of it.
#pragma once

#include "analysis/view.h"

struct sight_focus_row {
    sight_id function; // 0 for no caller, and for the method's own time among its callees
    uint32_t line;
    uint64_t value, self;
};

typedef SIGHT_ARRAY(struct sight_focus_row) sight_focus_rows;

// Each list adds up to `total`: under recursion, a stack counts for its outermost caller and its innermost
// line.
struct sight_focus {
    uint64_t total, self;
    uint64_t whole;                    // of all stacks, whether through the method or not
    sight_id function;                 // the method's, or that of a block when only blocks were seen
    sight_focus_rows callers, callees; // by falling value
    sight_focus_rows lines;            // in order; 0 for unknown lines and those of other files
};

// Deinit is due either way.
bool sight_focus_init(struct sight_focus *focus, const struct sight_view *view, struct sight_error *err);
void sight_focus_deinit(struct sight_focus *focus);
