#include "attach/bpf/object.h"

#include <errno.h>
#include <linux/capability.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "os/process.h"
#include "os/procfs.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"
#define WITHOUT_BPF "`rbsight record` without --engine bpf needs none of this."
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU

static const char *missing_capabilities(void)
{
    bool bpf = sight_has_capability(CAP_BPF);
    bool perfmon = sight_has_capability(CAP_PERFMON);
    if (sight_has_capability(CAP_SYS_ADMIN) || (bpf && perfmon))
        return NULL;
    return bpf ? "CAP_PERFMON" : perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
}

bool sight_bpf_fail(struct sight_error *err, const char *what)
{
    int cause = errno;
    const char *missing = missing_capabilities();
    if (cause == ENOSYS) {
        sight_fail(err, SIGHT_UNSUPPORTED, "cannot %s: this kernel or sandbox has no BPF or perf events",
                   what);
        return sight_advise(err, WITHOUT_BPF);
    }
    if (missing) {
        sight_fail(err, SIGHT_DENIED, "cannot %s without %s", what, missing);
        return sight_advise(err, "Run rbsight with sudo. " WITHOUT_BPF);
    }
    if (cause == EPERM) {
        sight_fail(err, SIGHT_DENIED,
                   "cannot %s: a user namespace, a seccomp filter or the kernel's lockdown forbids it", what);
        return sight_advise(err, "Run rbsight on the host. " WITHOUT_BPF);
    }
    if (access(KERNEL_TYPES, R_OK) != 0) {
        sight_fail(err, SIGHT_UNSUPPORTED, "cannot %s: the kernel's BTF is missing (" KERNEL_TYPES ")", what);
        return sight_advise(err,
                            "Use a kernel built with CONFIG_DEBUG_INFO_BTF, and mount /sys. " WITHOUT_BPF);
    }
    sight_fail(err, SIGHT_UNSUPPORTED, "cannot %s: %s", what, strerror(cause));
    return sight_advise(
        err, "It needs Linux 5.15 or later; RBSIGHT_BPF_LOG=1 shows the kernel's reasons. " WITHOUT_BPF);
}

struct bpf_map *sight_bpf_map(const struct sight_bpf_object *object, const char *name)
{
    return bpf_object__find_map_by_name(object->object, name);
}

bool sight_bpf_open(struct sight_bpf_object *object, const void *bytes, size_t size,
                    struct sight_bpf_settings settings, struct sight_error *err)
{
    if (!getenv("RBSIGHT_BPF_LOG"))
        libbpf_set_print(NULL);
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) != 0) {
        sight_fail_errno(err, "cannot find this process in /proc");
        return sight_advise(err, "Mount the /proc of rbsight's own pid namespace.");
    }
    settings.pid_namespace = space.st_ino == INITIAL_PID_NAMESPACE ? 0 : (uint32_t)space.st_ino;
    LIBBPF_OPTS(bpf_object_open_opts, options, .object_name = "rbsight");
    object->object = bpf_object__open_mem(bytes, size, &options);
    return (object->object &&
            bpf_map__set_initial_value(sight_bpf_map(object, ".rodata"), &settings, sizeof settings) == 0) ||
           sight_fail_errno(err, "cannot read the embedded BPF program");
}

bool sight_bpf_may_allocate(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.1") >= 0;
}

bool sight_bpf_load(struct sight_bpf_object *object, struct sight_error *err)
{
    return bpf_object__load(object->object) == 0 || sight_bpf_fail(err, "load the BPF sampler");
}

static bool keep_link(struct sight_bpf_object *object, struct bpf_link *link, struct sight_error *err)
{
    if (!link)
        return sight_bpf_fail(err, "attach the BPF sampler");
    if (SIGHT_PUSH(&object->links, link))
        return true;
    bpf_link__destroy(link);
    return sight_fail_memory(err);
}

bool sight_bpf_attach(struct sight_bpf_object *object, const char *program, struct sight_error *err)
{
    return keep_link(object, bpf_program__attach(bpf_object__find_program_by_name(object->object, program)),
                     err);
}

// Debian's and Ubuntu's kernels have a level above the highest of others, and it is their default.
static bool fail_to_open_clock(struct sight_error *err)
{
    int cause = errno;
    int level = (int)sight_procfs_number(sight_procfs_open("sys/kernel/perf_event_paranoid"), "", 10);
    errno = cause;
    if (cause != EACCES || level <= 2 || sight_has_capability(CAP_SYS_ADMIN))
        return sight_bpf_fail(err, "open a CPU's clock");
    sight_fail(err, SIGHT_DENIED,
               "cannot open a CPU's clock without CAP_SYS_ADMIN, since kernel.perf_event_paranoid is %d",
               level);
    return sight_advise(err, "Give rbsight that capability, or set the level to 2. " WITHOUT_BPF);
}

bool sight_bpf_attach_clocks(struct sight_bpf_object *object, const char *program, uint64_t interval_ns,
                             struct sight_error *err)
{
    struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
                                     .size = sizeof clock,
                                     .config = PERF_COUNT_SW_CPU_CLOCK,
                                     .sample_period = interval_ns,
                                     .exclude_idle = true };
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &clock, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0 && errno == ENODEV)
            continue;
        if (fd < 0)
            return fail_to_open_clock(err);
        // The link takes the descriptor.
        struct bpf_link *link =
            bpf_program__attach_perf_event(bpf_object__find_program_by_name(object->object, program), fd);
        bool kept = keep_link(object, link, err);
        if (!link)
            close(fd);
        if (!kept)
            return false;
    }
    return true;
}

void sight_bpf_close(struct sight_bpf_object *object)
{
    SIGHT_EACH (link, &object->links)
        bpf_link__destroy(*link);
    SIGHT_FREE(&object->links);
    bpf_object__close(object->object);
    object->object = NULL;
}
