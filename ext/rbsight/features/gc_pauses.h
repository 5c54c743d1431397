// What the GC feature knows of Ruby's heap. Context: any thread.
#pragma once

#include <stdint.h>

// Both are 0 with a garbage collector other than the default.
uint64_t sight_gc_page_bytes(void);
// As of the last GC, or of the last start or end of a session.
uint64_t sight_gc_heap_bytes(void);
