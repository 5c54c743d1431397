// Who holds the heap. A walk gives a tree of paths from the roots. A holder is the place on it where the
// bytes gather: the first collection with many entries, or else the object itself. Each byte has one holder.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

// A HOLDER event.
struct sight_path_node {
    sight_id walk, stack;
    sight_id parent, holder; // nodes
    sight_id first_child, sibling;
    sight_id class_name;
    uint32_t entries;
    uint64_t own_bytes, own_objects, own_used_bytes;
    uint64_t bytes, objects, used_bytes; // with all below it; the last without room that is spare
    uint64_t retained_bytes;
    bool gathers; // all below it is its holder's
};

struct sight_heap_walk {
    uint64_t time_ns, process;
    uint64_t bytes, objects;
};

struct sight_holder {
    sight_id node; // of the process in which it is largest
    sight_id path; // a stack: that of the node, and on to where most of its bytes are
    sight_id site; // a stack: where most of them were allocated; 0 when unknown
    sight_id class_name;
    uint32_t processes;
    uint64_t bytes, objects, entries;
    uint64_t retained_bytes; // the part that nothing else holds
    bool ended;              // it was a frame's or a thread's, which the last walk did not find
    bool is_rest;            // it stands for all roots that hold too little for a path, and comes last
};

struct sight_holders {
    const struct sight_view *view;
    struct sight_table walks, nodes;         // of all walks in the view
    SIGHT_ARRAY(struct sight_holder) each;   // one for each process that has it
    SIGHT_ARRAY(struct sight_holder) merged; // the largest first
    uint64_t bytes, objects;                 // of the last walks
};

// Only the view's window and --pid apply. False when out of memory; deinit is due either way.
bool sight_holders_init(struct sight_holders *holders, const struct sight_view *view);
void sight_holders_deinit(struct sight_holders *holders);

// Goes through the events of a kind in the view's walks, and gives the node of each one's path, or 0. Start
// with `*next` at 0. NULL after the last.
const struct sight_event *sight_holders_next(const struct sight_holders *holders, enum sight_event_kind kind,
                                             size_t *next, sight_id *walk, sight_id *node);
// The node at which a holder's path ends, by `weights`, which are by node and include all below; or by bytes.
sight_id sight_holder_path_end(const struct sight_holders *holders, sight_id holder, const double *weights);
// Whether the node's objects are the very entries of a collection with many.
bool sight_path_is_of_entries(const struct sight_holders *holders, sight_id node);
// Appends such as "Tracing::SPANS[…] → :subject".
void sight_path_spell(const struct sight_catalog *catalog, sight_id path, struct sight_buffer *out);

static inline struct sight_path_node *sight_path_node_at(const struct sight_holders *holders, sight_id node)
{
    return sight_table_row(&holders->nodes, node);
}

static inline const struct sight_heap_walk *sight_heap_walk_at(const struct sight_holders *holders,
                                                               sight_id walk)
{
    return sight_table_row(&holders->walks, walk);
}
