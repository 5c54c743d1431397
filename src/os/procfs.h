// The text files under /proc.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

// `format` is a path below /proc. -1 with errno on failure.
__attribute__((format(printf, 1, 2))) int sight_procfs_open(const char *format, ...);
// Accepts -1.
void sight_procfs_close(int fd);
// Replaces `text` with an open file that the kernel writes in one piece, such as `status`. False when it is
// empty.
bool sight_procfs_reread(int fd, struct sight_buffer *text);
// The same for a file that is read often. `*kept_fd` starts as -1, and is the caller's to close.
__attribute__((format(printf, 3, 4))) bool sight_procfs_read_kept(int *kept_fd, struct sight_buffer *text,
                                                                  const char *format, ...);
// Replaces `text` with the whole file, and closes `fd`, which may be -1. False with errno on failure.
bool sight_procfs_take(int fd, struct sight_buffer *text);
// The number after `heading` in the whole file, and closes `fd`. 0 when either is missing.
uint64_t sight_procfs_number(int fd, const char *heading, int base);
// What follows `heading`, or an empty string.
const char *sight_procfs_after(const char *text, const char *heading);
// A field of a `stat` file from the third on, numbered as in proc(5), or an empty string.
const char *sight_procfs_stat_field(const char *text, int number);
