#include "features/memory/wakes.h"

void sight_ask_for_prompt_wakes(void)
{
}
