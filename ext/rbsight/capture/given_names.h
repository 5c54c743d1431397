// Where the VM is not read, the names of threads are noted as the program gives them.
#pragma once

#include "capture/capture.h"

// Context: Init. Defines the module that sight_given_names_watch prepends to Thread.
void sight_given_names_define(VALUE sampler);
// Context: gvl. For good. It may run Ruby code.
void sight_given_names_watch(void);
// Context: the GVL of any Ractor. `name` is what Thread#name returns.
void sight_given_name_set(struct sight_ruby_thread *thread, VALUE name);
// Context: any thread. False while the name is changing.
bool sight_given_name_get(struct sight_ruby_thread *thread, char name[SIGHT_THREAD_NAME_BYTES]);
