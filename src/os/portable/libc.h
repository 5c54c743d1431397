// What the code takes from Linux's C libraries, and macOS or a BSD lacks. The portable build includes this
// before every file. It uses these functions of its own on every system, so that Linux tests them.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/random.h>
#define st_mtim st_mtimespec
#endif

#ifndef HOST_NAME_MAX
#define HOST_NAME_MAX 255
#endif
#ifndef O_SEARCH
#define O_SEARCH O_RDONLY
#endif
#ifndef POSIX_SPAWN_SETSID
#define POSIX_SPAWN_SETSID POSIX_SPAWN_SETPGROUP
#endif

#define dlvsym(handle, symbol, version) NULL

extern char **environ; // NOLINT(readability-redundant-declaration)

void *sight_memrchr(const void *bytes, int byte, size_t size);
void *sight_mempcpy(void *to, const void *from, size_t size);
// Only for room past the end of the file.
int sight_posix_fallocate(int fd, off_t offset, off_t size);

#undef mempcpy
#define memrchr sight_memrchr
#define mempcpy sight_mempcpy
#define posix_fallocate sight_posix_fallocate
