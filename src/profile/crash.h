// A crash report is a recording with one SIGHT_EVENT_CRASH for each thread. That of the thread which crashed
// has the signal, such as "SIGSEGV", as its `name`, and these attributes where they apply.
#pragma once

#define SIGHT_CRASH_CAUSE "cause"     // in words
#define SIGHT_CRASH_ADDRESS "address" // of the fault, in hexadecimal with 0x

// A property of the process: a line "0xADDRESS PATH" for each image that was loaded.
#define SIGHT_PROPERTY_LIBRARIES "libraries"
