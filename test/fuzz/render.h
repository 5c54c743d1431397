// Loads bytes as a file, and writes what they hold in one of the formats. Their hash picks the options.
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "fuzz.h"
#include "history/history.h"
#include "history/rolled_file.h"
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

// Whatever can be rolled up must open afterwards.
static void roll_up(char *const *paths)
{
    struct sight_buffer rolled = { 0 };
    struct sight_profile profile = { 0 };
    struct sight_error err;
    if (sight_rolled_file_make(paths, 1, 0, &rolled, &(struct sight_span){ 0 }, &err))
        REQUIRE(sight_profile_init(&profile) &&
                sight_recording_read(&profile, rolled.bytes, rolled.size, &err));
    sight_profile_deinit(&profile);
    sight_buffer_deinit(&rolled);
}

static void load_and_render(const void *bytes, size_t size)
{
    uint64_t choice = sight_hash(bytes, size);
    struct sight_view_options options = { .metric = pick(&choice, SIGHT_METRICS) };
    options.lines = pick(&choice, 2);
    options.method = pick(&choice, 8) ? NULL : "Report#query";
    struct sight_times_asked times = { 0 };
    if (!pick(&choice, 8))
        times = (struct sight_times_asked){ .from = "0.01", .to = "0.2" };
    struct sight_profile profile;
    struct sight_error err;
    bool compare = !pick(&choice, 12);
    struct sight_selection selection = { .operands = (char *[]){ as_file(bytes, size) },
                                         .count = 1,
                                         .times = times };
    if (!pick(&choice, 4))
        roll_up(selection.operands);
    if (sight_history_load(&profile, &selection, &options, &err))
        (compare ? render_diff : render)(&profile, &options, choice);
    sight_profile_deinit(&profile);
}
