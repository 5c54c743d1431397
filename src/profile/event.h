// What samplers write and reports read. The enums' values are stored in recordings: append only.
#pragma once

#include "base/table.h"

enum sight_event_kind {
    // A share of one thread's time: `duration_ns` of wall time and `weight` ns of CPU time, either of which
    // may be zero. A thread's TIME events add up to its lifetime. One event may stand for many short spells,
    // so its place in time is only near theirs. `count` is the number of waits begun: for the GVL when READY,
    // and real blocks when BLOCKED. The cause is the GVL's holder when READY, and the lock's owner when
    // BLOCKED.
    SIGHT_EVENT_TIME,
    // With --timeline: one exact spell of `activity` on native thread `tid`. It adds to no metric.
    SIGHT_EVENT_SPELL,
    // Something that took `duration_ns`, `count` times: `name` is one of SIGHT_SPAN_*.
    SIGHT_EVENT_SPAN,
    // A process's counter `name`, one of SIGHT_COUNTER_*, stood at `weight`. It has no thread.
    SIGHT_EVENT_COUNTER,
    // `fiber` was suspended at `stack` for `duration_ns`, `count` times.
    SIGHT_EVENT_FIBER_WAIT,
    // An estimated `count` objects of class `name`, `weight` bytes in all, were allocated at `stack`.
    SIGHT_EVENT_ALLOCATION,
    // As ALLOCATION, for objects alive at `time_ns`, whose mean age is `duration_ns`. A process's HEAP events
    // of one instant are one census.
    SIGHT_EVENT_HEAP,
    // Where a thread stood when its process crashed.
    SIGHT_EVENT_CRASH,
    // From another tool's file: a count of `weight` at `stack`, whose unit the file does not tell.
    SIGHT_EVENT_SAMPLES,
    // The thread has taken new pages from the kernel, which raised the process's peak RSS by `weight` bytes
    // since its last sample. `stack` is that of this sample; `samples` is 1 if it fell within a page fault.
    SIGHT_EVENT_PAGING,
    // A walk of the heap found `count` objects, `weight` bytes in all, at the end of the path `stack`, whose
    // steps holder_steps.h describes. The first was of class `name`. A process's HOLDER and HELD events of
    // one instant are one walk. They have no thread.
    SIGHT_EVENT_HOLDER,
    // As HEAP, for the objects that the walk reached by the path `cause_stack`; for garbage that is 0.
    SIGHT_EVENT_HELD,
    // An estimated `count` exceptions of class `name` were raised at `stack`.
    SIGHT_EVENT_RAISE,
    // An estimated `count` constants were set at `stack`.
    SIGHT_EVENT_CONSTANT,
    SIGHT_EVENT_KINDS,
};

// The facts. Reports derive a state and a reason from these and the stack.
enum sight_activity {
    SIGHT_ACTIVITY_UNKNOWN,
    SIGHT_ACTIVITY_HOLDING, // has the GVL
    SIGHT_ACTIVITY_NATIVE,  // running without the GVL
    SIGHT_ACTIVITY_GC,
    SIGHT_ACTIVITY_READY, // waiting for the GVL
    SIGHT_ACTIVITY_BLOCKED,
    SIGHT_ACTIVITY_STARVED, // could run, with or without the GVL, and waits for a CPU
    SIGHT_ACTIVITIES,
};

// The `name` of a CPU sample's TIME event, where the machine's pc tells more than the stack.
#define SIGHT_ROUTINE_MATCH "match"       // of a regexp
#define SIGHT_ROUTINE_REGEXP "regexp"     // compiling one
#define SIGHT_ROUTINE_COPY "copy"         // memcpy or memmove
#define SIGHT_ROUTINE_PROTECT "protect"   // mprotect, which a JIT calls as it writes or discards code
#define SIGHT_ROUTINE_COMPILED "compiled" // none of those, under a frame that a JIT has compiled

// Attributes: phase (mark, sweep), kind (minor, major), cause (as GC.latest_gc_info's gc_by) and cycle
// (GC.count). Short steps of one phase are merged into one span, which `count`s them.
#define SIGHT_SPAN_GC "gc"
#define SIGHT_SPAN_REQUEST "request" // a request or a job, under its labels
// Before a request, and under its labels: the wait between the proxy and the application. It has no stack.
#define SIGHT_SPAN_QUEUE "queue"
// Statements, with the attribute `text`. One event stands for `count` runs of one text at one stack. In
// recordings from before `longest_ns`, all queries of a stack have the text of the first.
#define SIGHT_SPAN_QUERY "query" // SQL without its values
#define SIGHT_SPAN_VIEW "view"   // a template's path; its time includes the templates and queries inside it
#define SIGHT_SPAN_REDIS "redis" // a command's name
#define SIGHT_SPAN_HTTP "http"   // a method and a host
// The steps of a boot, with all that they load in turn. `weight` is what loading the file itself took:
// searching, parsing and compiling. Attributes: file; an initializer's name and line; node, a number for the
// way to this step; and parent, the node of the step that it was part of.
#define SIGHT_SPAN_REQUIRE "require"
#define SIGHT_SPAN_LOAD "load"
#define SIGHT_SPAN_INITIALIZER "initializer"
// A test and its parts, under the label `test`. They are recorded like statements.
#define SIGHT_SPAN_TEST "test" // its text is the test's file and line
#define SIGHT_SPAN_SETUP "setup"
#define SIGHT_SPAN_TEARDOWN "teardown"
#define SIGHT_SPAN_FIXTURES "fixtures"
#define SIGHT_SPAN_FACTORY "factory" // its text is a strategy and a factory; inner factories are part of it
#define SIGHT_LABEL_TEST "test"

#define SIGHT_COUNTER_RSS "rss_bytes"
#define SIGHT_COUNTER_PEAK_RSS "peak_rss_bytes" // the kernel's high-water mark: VmHWM
#define SIGHT_COUNTER_HEAP "heap_bytes"

struct sight_event {
    uint64_t time_ns; // its start
    uint64_t duration_ns;
    uint64_t weight;
    union {
        uint64_t longest_ns;     // of a statement's `count` runs
        uint64_t retained_bytes; // of a HOLDER: what would be freed with the objects at its last step
        uint64_t age_ns;         // of HELD objects: their mean
    };
    // A statement in a request: how often the request ran that text at that stack, and in how many such
    // requests these runs were. A request that is written in parts counts in the first, and each part has the
    // repeats so far. Both are 0 outside requests.
    union {
        uint32_t repeats;
        uint32_t entries; // of a HOLDER: how many references its last step stands for
    };
    union {
        uint32_t requests;
        uint32_t spare_bytes; // of a HOLDER: room in large Strings, Arrays and Hashes that is not used yet
    };
    uint32_t count;
    uint32_t samples; // how many observations it rests on; 0 for time that was measured, not sampled
    sight_id process; // filled in by the reader
    sight_id thread;
    uint32_t fiber; // a number within the process; 0 when not tracked
    uint32_t tid;
    sight_id stack;      // 0 when the time was measured but no stack was seen
    sight_id labels;     // the application's labels
    sight_id name;       // a string
    sight_id attributes; // a label set that describes the event itself
    sight_id cause_thread, cause_stack;
    uint32_t lock;    // tells the locks of one process apart; 0 for none
    uint8_t kind;     // enum sight_event_kind
    uint8_t activity; // enum sight_activity
    uint8_t latency;  // sight_latency_class of the request that it happened in; 0 for none, or not known
    // Of an event that sums many, in a long input: the step of time that they all fell in, as an index for
    // sight_step_ns. It lies somewhere in that step, and is never cut by a window. 0 for any other event.
    uint8_t step : 7;
    // Its parts differed in stack or other details, and it has those of one part, drawn in proportion to
    // size. For estimates of noise it is one observation, whatever its `samples`.
    uint8_t drawn : 1;
};

// Keys of a process's properties, which are all text.
#define SIGHT_PROPERTY_TITLE "title"
#define SIGHT_PROPERTY_RUBY "ruby"           // its version
#define SIGHT_PROPERTY_ENGINE "engine"       // signals, safepoints, poll, bpf or import
#define SIGHT_PROPERTY_RATE "rate"           // the rate asked for, in Hz
#define SIGHT_PROPERTY_FEATURES "features"   // flags of `run` that were on, without dashes, between spaces
#define SIGHT_PROPERTY_DIRECTORY "directory" // the working directory
#define SIGHT_PROPERTY_CPUS "cpus"           // how many it may run on
#define SIGHT_PROPERTY_CPU_QUOTA "cpu_quota" // of its cgroup, in thousandths of a CPU
#define SIGHT_PROPERTY_JIT "jit"             // the one that this Ruby offers, in use or not
#define SIGHT_PROPERTY_CONTAINER "container"
#define SIGHT_PROPERTY_HOST "host" // tells processes with one pid apart, so it goes in a stream's first chunk

// How the note begins that says why a sampler could not use its signals.
#define SIGHT_NOTE_SAFEPOINTS "Sampled at safepoints"
// And the one that says why a walk has failed.
#define SIGHT_NOTE_NO_WALK "The heap could not be walked for its holders"
// What the note on a heap dump that lacks objects has in it.
#define SIGHT_NOTE_CUT_DUMP " cut short: it lacks "

// What a process used in the time since its previous usage record.
struct sight_usage {
    uint64_t cpu_ns;          // by the kernel's count
    uint64_t overhead_cpu_ns; // by the profiler
    // The delivered rate is ticks over tick_span_ns: CPU time for samplers driven by it, else wall time.
    uint64_t ticks, tick_span_ns;
};
