// Arguments may be passwords, and programs copy them into their titles. So only a program's name is used.
#pragma once

#include <stddef.h>

// Copies what names the program in `line`: a command line with NULs or spaces between its words, or a title.
// That is the first word; for Ruby also the script; and for a server its role, as in "puma: cluster worker
// 0". `name` is cut to fit, ends in a NUL, and is empty only if `line` is blank.
void sight_title_without_arguments(const char *line, size_t size, char *name, size_t room);
