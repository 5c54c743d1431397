// The C tests' harness. Each file is a program: its TESTs register themselves, and this main runs them.
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct check_test {
    const char *name;
    void (*run)(void);
    struct check_test *next;
};

static struct check_test *check_first, **check_last = &check_first;
static int check_failures;

#define TEST(name)                                                 \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        static struct check_test test = { #name, name, NULL };     \
        *check_last = &test;                                       \
        check_last = &test.next;                                   \
    }                                                              \
    static void name(void)

#define CHECK_THAT(condition, format, ...) \
    ((condition) ? (void)0                 \
                 : (void)(check_failures++, printf("%s:%d: " format "\n", __FILE__, __LINE__, __VA_ARGS__)))
#define CHECK(condition) CHECK_THAT(condition, "%s", #condition)
#define CHECK_EQUAL(expected, actual)                                                           \
    do {                                                                                        \
        uint64_t wanted_ = (uint64_t)(expected), got_ = (uint64_t)(actual);                     \
        CHECK_THAT(wanted_ == got_, "%s is %" PRIu64 ", not %" PRIu64, #actual, got_, wanted_); \
    } while (0)
#define CHECK_TEXT(expected, actual)                                                                \
    do {                                                                                            \
        const char *wanted_ = (expected), *got_ = (actual);                                         \
        CHECK_THAT(strcmp(wanted_, got_) == 0, "%s is \"%s\", not \"%s\"", #actual, got_, wanted_); \
    } while (0)

int main(void)
{
    int passed = 0;
    int failed = 0;
    for (const struct check_test *test = check_first; test; test = test->next) {
        check_failures = 0;
        test->run();
        if (check_failures)
            printf("FAILED %s\n", test->name);
        ++*(check_failures ? &failed : &passed);
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed || !passed;
}
