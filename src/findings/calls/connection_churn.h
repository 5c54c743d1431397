// A connection, a handshake or a lookup for each call.
#pragma once

#include "analysis/phrases.h"
#include "findings/findings.h"

struct sight_connection_churn {
    struct sight_crowd crowd;
    uint64_t whole_ns;    // the crowd's busy time and sleeps, without waits for a CPU or the GVL
    uint64_t greeting_ns; // the part of the saving that is waits for the peer, once connected
    uint64_t calls_ns;    // with their connections, where those alone are a small part; else 0
    sight_id operation;   // a stack that ends in the method that connects
};

sight_rule sight_find_connection_churn;
