// Builds where libbpf and the BPF compiler have the newest of what src/attach/bpf uses. It is never run.
#ifdef __bpf__
#include "attach/bpf/kernel.bpf.h"

__noinline long probe(void)
{
    return bpf_task_pt_regs(bpf_get_current_task_btf()) + visible_tid(bpf_get_current_task_btf());
}
#else
#include <bpf/libbpf.h>

int main(void)
{
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "");
    return !bpf_object__open_mem(NULL, 0, &options) + bpf_map__set_initial_value(NULL, NULL, 0) +
           ring_buffer__epoll_fd(NULL);
}
#endif
