#pragma once

// Asks the kernel to wake the calling thread on time. Its share of the CPU stays the same.
void sight_ask_for_prompt_wakes(void);
