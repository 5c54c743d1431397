// For a process that has just been cloned from the program.
#pragma once

// Makes only old system calls, and no call that locks or allocates.
void sight_descriptors_close_all(void);
