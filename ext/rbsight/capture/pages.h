#pragma once

#include <stddef.h>

// Zeros that take memory only once they are touched, and are never unmapped. NULL on failure.
void *sight_pages_map(size_t size);
