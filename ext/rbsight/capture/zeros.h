#pragma once

#include <stddef.h>

// Zeros that take memory only once they are touched, and are never unmapped. NULL on failure.
void *sight_zeros_map(size_t size);
