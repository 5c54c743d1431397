// Symbols as their authors wrote them.
#pragma once

#include "base/buffer.h"

// Appends the name of a C, C++ or Rust function, without a symbol version or a compiler's suffix such as
// ".cold", so that all parts of one function have one name.
void sight_demangle(struct sight_buffer *out, const char *symbol);
