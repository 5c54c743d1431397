// Takes pairs such as `prog 12`, and prints those that the kernel still has.
// With `time` instead, the kernel times BPF programs until the end of the input.
// With `filled` and ids of maps, prints those that have an entry.
#include <errno.h>
#include <linux/bpf.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int time_programs(void)
{
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.enable_stats.type = BPF_STATS_RUN_TIME;
    if (syscall(SYS_bpf, BPF_ENABLE_STATS, &request, sizeof request) < 0 || puts("on") < 0 || fflush(stdout))
        return 1;
    return getchar() != EOF;
}

static int print_filled(char **ids)
{
    for (; *ids; ids++) {
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.start_id = (unsigned)strtoul(*ids, NULL, 10);
        long fd = syscall(SYS_bpf, BPF_MAP_GET_FD_BY_ID, &request, sizeof request);
        char key[512];
        memset(&request, 0, sizeof request);
        request.map_fd = (unsigned)fd;
        request.next_key = (uintptr_t)key;
        if (fd >= 0 && syscall(SYS_bpf, BPF_MAP_GET_NEXT_KEY, &request, sizeof request) == 0) {
            puts(*ids);
        } else if (fd < 0 || errno != ENOENT) {
            perror("bpf");
            return 1;
        }
    }
    return 0;
}

int main(int count, char **words)
{
    if (count > 2 && strcmp(words[1], "filled") == 0)
        return print_filled(words + 2);
    if (count == 2 && strcmp(words[1], "time") == 0)
        return time_programs();
    for (int i = 1; i + 1 < count; i += 2) {
        int command = strcmp(words[i], "prog") == 0  ? BPF_PROG_GET_FD_BY_ID
                      : strcmp(words[i], "map") == 0 ? BPF_MAP_GET_FD_BY_ID
                                                     : BPF_LINK_GET_FD_BY_ID;
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.start_id = (unsigned)strtoul(words[i + 1], NULL, 10);
        if (syscall(SYS_bpf, command, &request, sizeof request) >= 0) {
            printf("%s %s\n", words[i], words[i + 1]);
        } else if (errno != ENOENT) {
            perror("bpf");
            return 1;
        }
    }
    return 0;
}
