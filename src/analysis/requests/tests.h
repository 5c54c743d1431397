// The tests that rbsight/minitest and rbsight/rspec have timed, and the factories that they ran.
#pragma once

#include "analysis/view.h"

// These overlap: fixtures and factories may be part of the set-up, and queries of any of them.
enum sight_test_part {
    SIGHT_TEST_SETUP,
    SIGHT_TEST_TEARDOWN,
    SIGHT_TEST_FIXTURES,
    SIGHT_TEST_FACTORIES,
    SIGHT_TEST_QUERIES,
    SIGHT_TEST_SLEEPS,
    SIGHT_TEST_PARTS,
};

struct sight_test {
    sight_id name;     // a string
    sight_id location; // a string, "FILE:LINE"; may be 0
    uint64_t runs;     // 0 for the hooks that the tests of a group share
    uint64_t ns, parts_ns[SIGHT_TEST_PARTS], queries;
};

struct sight_factory {
    sight_id text;  // a string, such as "create :user"
    sight_id stack; // where most of one test's time in it was
    uint64_t runs, ns, stack_ns;
};

struct sight_tests {
    SIGHT_ARRAY(struct sight_test) list;         // by falling time
    SIGHT_ARRAY(struct sight_factory) factories; // the same
    struct sight_test sum;
};

// False when out of memory; deinit is due either way.
bool sight_tests_init(struct sight_tests *tests, const struct sight_view *view);
void sight_tests_deinit(struct sight_tests *tests);
