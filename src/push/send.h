// Sends one part, and judges the reply by its server's rules.
#pragma once

#include "push/parts.h"

enum sight_delivery {
    SIGHT_DELIVERED,
    SIGHT_REFUSED,     // and would be again
    SIGHT_UNCONFIRMED, // the server has it all, and gave no reply in time: a second copy might count twice
    SIGHT_TRY_LATER,
};

struct sight_attempt {
    void (*before_end)(void *context); // as in sight_post
    void *context;
    uint64_t retry_after_ns; // set to what the server asked for, or 0
    bool answered;           // set when a reply came
};

// `err` says why it was not delivered.
enum sight_delivery sight_part_send(const struct sight_destination *destination, struct sight_part *part,
                                    struct sight_attempt *attempt, struct sight_error *err);
// How long to wait after so many failures in a row, from 1.
uint64_t sight_backoff_ns(unsigned failures, uint64_t retry_after_ns);
