// Loads bytes as a file, and writes what they hold in one of the formats.
#pragma once

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "formats/format.h"
#include "fuzz.h"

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

static void load_and_render(const void *bytes, size_t size)
{
    size_t formats = 1;
    while (sight_formats[formats])
        formats++;
    uint64_t choice = sight_hash(bytes, size);
    struct sight_view_options options = { .metric = (choice >> 8) % SIGHT_METRICS,
                                          .lines = choice >> 16 & 1 };
    struct sight_profile profile;
    struct sight_error err;
    if (sight_profile_load(&profile, (char *[]){ as_file(bytes, size) }, 1, &err)) {
        struct sight_view view;
        struct sight_buffer out = { 0 };
        if (sight_view_init(&view, &profile, &options, &err))
            sight_formats[choice % formats]->write(&view, &out, &err);
        sight_buffer_deinit(&out);
        sight_view_deinit(&view);
    }
    sight_profile_deinit(&profile);
}
