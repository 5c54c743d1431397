// Does a recording's I/O on a thread of its own, so that a stalled disk or pipe holds up nobody else.
//
// Its one lock guards the queue, is never held during I/O, and is the last that anyone takes. Only its own
// thread touches the outlet. Context: any thread, but destroying it must be the last call.
#pragma once

#include <stdatomic.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    // An outbox that is this late with anything counts as stalled, and nobody waits for it any longer.
    SIGHT_OUTBOX_PATIENCE_SECONDS = 2
};

struct sight_parcel {
    struct sight_buffer chunks;
    bool last;     // of a file
    char tag[128]; // for that file's name
    // For a whole file among a limited number: which place it takes, from 1, and whether the file goes that
    // was there before.
    uint32_t place;
    bool displaces;
};

// Where parcels go. A kind of outlet embeds this as its first member.
struct sight_outlet {
    const char *consequence; // of a failure, for the one line on stderr
    // Comes first, and again in each forked child, where the parent may have been in any of these calls.
    bool (*open)(struct sight_outlet *outlet, bool forked, struct sight_error *err);
    bool (*write)(struct sight_outlet *outlet, struct sight_parcel *parcel, struct sight_error *err);
    // Frees the outlet. One that has no name leaves what it holds in `contents`.
    void (*close)(struct sight_outlet *outlet, struct sight_buffer *contents);
    // May be NULL. Unlike the others, it runs on the thread that has forked, before that can fork again.
    void (*follow_fork)(struct sight_outlet *outlet);
};

struct sight_outbox;

// Takes the outlet, unless it fails. The thread adds the CPU time that it uses to `*cpu_ns`.
struct sight_outbox *sight_outbox_create(struct sight_outlet *outlet, _Atomic uint64_t *cpu_ns,
                                         struct sight_error *err);
// In a forked child: a new outbox that takes the outlet over from the parent's, which is left as it is.
struct sight_outbox *sight_outbox_fork(const struct sight_outbox *parents, struct sight_error *err);

// False once a stall has let too much pile up. A parcel is taken all the same.
bool sight_outbox_has_room(struct sight_outbox *outbox);
// Takes the parcel's chunks. False when out of memory.
bool sight_outbox_send(struct sight_outbox *outbox, struct sight_parcel *parcel);
// Has the outlet closed after the parcels so far.
void sight_outbox_close(struct sight_outbox *outbox);
// Waits for up to `longest_ns`, or until it counts as stalled. True when it has done all that was asked.
bool sight_outbox_wait(struct sight_outbox *outbox, uint64_t longest_ns);
// Whether the last thing that it tried has failed, and why.
bool sight_outbox_failed(struct sight_outbox *outbox, struct sight_error *err);
// Closes it, and never waits for I/O: one that is not done yet goes on, and then frees itself. Otherwise
// `contents`, which may be NULL, takes what the outlet has left.
void sight_outbox_destroy(struct sight_outbox *outbox, struct sight_buffer *contents);
