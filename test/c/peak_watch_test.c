#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "check.h"
#include "os/peak_watch.h"

static const size_t STEP_BYTES = 32 << 20;

static void *touch(size_t size)
{
    return memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
}

TEST(growth_is_seen_at_the_next_reading_and_a_passing_peak_soon_after)
{
    struct sight_peak_watch watch;
    sight_peak_watch_init(&watch, getpid());
    uint64_t first = sight_peak_watch_read(&watch, SIGHT_SECOND);
    CHECK(first);

    void *kept = touch(STEP_BYTES);
    CHECK_EQUAL(0, sight_peak_watch_read(&watch, SIGHT_SECOND + SIGHT_MS));
    uint64_t grown = sight_peak_watch_read(&watch, SIGHT_SECOND + 20 * SIGHT_MS);
    CHECK(grown > first + STEP_BYTES / 2);

    munmap(touch(STEP_BYTES), STEP_BYTES);
    CHECK(sight_peak_watch_read(&watch, SIGHT_SECOND + 120 * SIGHT_MS) > grown + STEP_BYTES / 2);
    munmap(kept, STEP_BYTES);
    sight_peak_watch_deinit(&watch);
}
