// Loads bytes as a file, and writes what they hold in one of the formats. Their hash picks the options.
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "fuzz.h"
#include "import/load.h"
#include "report/diff.h"
#include "report/formats.h"

// The path of a file that holds them, until the next call.
static char *as_file(const void *bytes, size_t size)
{
    static char path[32];
    static int fd;
    if (!path[0]) {
        fd = memfd_create("input", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    }
    REQUIRE(ftruncate(fd, (off_t)size) == 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
    return path;
}

static unsigned pick(uint64_t *choice, size_t count)
{
    unsigned picked = (unsigned)(*choice % count);
    *choice /= count;
    return picked;
}

static void render(struct sight_profile *profile, const struct sight_view_options *options, uint64_t choice)
{
    size_t count = 1;
    while (sight_formats[count])
        count++;
    struct sight_view view;
    struct sight_buffer out = { 0 };
    struct sight_error err;
    if (sight_view_init(&view, profile, options, &err))
        sight_formats[choice % count]->write(&view, &out, &err);
    sight_buffer_deinit(&out);
    sight_view_deinit(&view);
}

static void render_diff(struct sight_profile *profile, const struct sight_view_options *options,
                        uint64_t choice)
{
    size_t count = 1;
    while (sight_diff_formats[count].name)
        count++;
    struct sight_profile before;
    struct sight_diff diff;
    struct sight_buffer out = { 0 };
    struct sight_error err;
    REQUIRE(sight_profile_load(&before, (char *[]){ "test/recordings/record.rbsight" }, 1, &err));
    struct sight_diff_side sides[] = { { &before, *options }, { profile, *options } };
    if (sight_diff_init(&diff, sides, false, &err))
        sight_diff_formats[choice % count].write(&diff, &out, &err);
    sight_buffer_deinit(&out);
    sight_diff_deinit(&diff);
    sight_profile_deinit(&before);
}

static void load_and_render(const void *bytes, size_t size)
{
    uint64_t choice = sight_hash(bytes, size);
    struct sight_view_options options = { .metric = pick(&choice, SIGHT_METRICS) };
    options.lines = pick(&choice, 2);
    options.method = pick(&choice, 8) ? NULL : "Report#query";
    if (!pick(&choice, 8)) {
        options.from_ns = 10 * SIGHT_MS;
        options.to_ns = 200 * SIGHT_MS;
    }
    struct sight_profile profile;
    struct sight_error err;
    bool compare = !pick(&choice, 12);
    if (sight_profile_load(&profile, (char *[]){ as_file(bytes, size) }, 1, &err))
        (compare ? render_diff : render)(&profile, &options, choice);
    sight_profile_deinit(&profile);
}
