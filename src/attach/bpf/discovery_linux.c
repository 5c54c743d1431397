#include "attach/bpf/discovery.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "attach/bpf/object.h"
#include "base/clock.h"
#include "base/table.h"
#include "os/procfs.h"
#include "os/task.h"

enum {
    CGROUP_DEPTH_MAX = 64,
    FIRST_LOOK_MS = 20,      // most children of a Ruby have called exec by then
    SCAN_INTERVAL_MS = 2000, // for processes that were moved into the cgroup, or whose birth found no room
};

static const _Alignas(8) unsigned char BIRTHS[] = {
#include "attach/bpf/births.bpf.o.inc"
};

// One that is no Ruby is looked at ever more rarely, since it may yet load libruby.
struct candidate {
    uint64_t pid;
    uint64_t since_ns, due_ns;
};

struct sight_discovery {
    const struct sight_scope *scope;
    struct sight_bpf_object object;
    struct ring_buffer *ring;
    struct sight_table candidates;
    struct sight_buffer text;
    uint64_t due_ns, scan_ns;
    int cgroup_fd, family_fd;
};

static void expect(struct sight_discovery *discovery, struct candidate *candidate, uint64_t delay_ns)
{
    candidate->since_ns = sight_now_ns();
    candidate->due_ns = candidate->since_ns + delay_ns;
    discovery->due_ns = SIGHT_MIN(discovery->due_ns, candidate->due_ns);
}

static int take_birth(void *context, void *pid, size_t size)
{
    (void)size;
    struct sight_discovery *discovery = context;
    struct candidate *candidate = sight_table_upsert(&discovery->candidates, &(uint64_t){ *(uint32_t *)pid });
    if (candidate)
        expect(discovery, candidate, FIRST_LOOK_MS * SIGHT_MS);
    return 0;
}

// ---- Listing the scope

static bool is_of_family(const struct sight_discovery *discovery, pid_t pid)
{
    return bpf_map_lookup_elem(discovery->family_fd, &pid, &(uint8_t){ 0 }) == 0;
}

static bool join_family(const struct sight_discovery *discovery, pid_t pid)
{
    return bpf_map_update_elem(discovery->family_fd, &pid, &(uint8_t){ 1 }, BPF_NOEXIST) == 0;
}

static void list_family(const struct sight_discovery *discovery, sight_pids *pids)
{
    for (pid_t pid = 0; bpf_map_get_next_key(discovery->family_fd, pid ? &pid : NULL, &pid) == 0 &&
                        pids->count < SIGHT_BPF_THREADS && SIGHT_PUSH(pids, pid);)
        continue;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by `depth`
static void list_cgroup(int parent, const char *name, int depth, sight_pids *pids, struct sight_buffer *text)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory) {
        if (fd >= 0)
            close(fd);
        return;
    }
    if (sight_procfs_take(openat(fd, "cgroup.procs", O_RDONLY | O_CLOEXEC), text)) {
        for (const char *at = sight_buffer_string(text); at; at = strchr(at + 1, '\n')) {
            pid_t pid = (pid_t)strtol(at, NULL, 10);
            if (!*at || (pid && !SIGHT_PUSH(pids, pid)))
                break;
        }
    }
    for (const struct dirent *entry; depth < CGROUP_DEPTH_MAX && (entry = readdir(directory));) {
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            list_cgroup(fd, entry->d_name, depth + 1, pids, text);
    }
    closedir(directory);
}

// Keeps only the candidates that are still in the scope, so the table is as small as that is.
static void scan(struct sight_discovery *discovery)
{
    bool by_family = discovery->scope->pids.count;
    sight_pids pids = { 0 };
    if (discovery->scope->cgroup)
        list_cgroup(discovery->cgroup_fd, ".", 0, &pids, &discovery->text);
    else if (by_family)
        list_family(discovery, &pids);
    else
        sight_processes_list(&pids);
    struct sight_table listed = SIGHT_TABLE(struct candidate, sizeof(uint64_t));
    SIGHT_EACH (pid, &pids) {
        uint64_t key = (uint64_t)*pid;
        struct candidate *candidate = *pid == getpid() || (by_family && !is_of_family(discovery, *pid))
                                          ? NULL
                                          : sight_table_upsert(&listed, &key);
        sight_id known = sight_table_find(&discovery->candidates, &key);
        if (candidate && known)
            *candidate = *(const struct candidate *)sight_table_row(&discovery->candidates, known);
        else if (candidate)
            expect(discovery, candidate, 0);
    }
    sight_table_deinit(&discovery->candidates);
    discovery->candidates = listed;
    SIGHT_FREE(&pids);
}

// ---- Telling a Ruby

// Its own file has the word in its name or, failing that, the directory of its encodings does.
static bool maps_ruby(const char *maps)
{
    for (const char *word = strstr(maps, "ruby"); word; word = strstr(word + 1, "ruby")) {
        const char *line = word;
        while (line > maps && line[-1] != '\n')
            line--;
        const char *rights = strchr(line, ' ');
        if (rights && rights < word && rights[3] == 'x')
            return true;
    }
    return false;
}

static void look(struct sight_discovery *discovery, struct candidate *candidate, uint64_t now_ns,
                 sight_pids *found)
{
    pid_t pid = (pid_t)candidate->pid;
    bool read = sight_procfs_take(sight_procfs_open("%d/maps", pid), &discovery->text);
    bool denied = !read && (errno == EACCES || errno == EPERM);
    candidate->due_ns = UINT64_MAX;
    if (denied) {
        char title[256];
        sight_process_title(pid, title, sizeof title);
        if (strstr(title, "ruby") || discovery->scope->pids.count)
            (void)SIGHT_PUSH(found, pid);
    } else if (read && maps_ruby(sight_buffer_string(&discovery->text))) {
        (void)SIGHT_PUSH(found, pid);
    } else if (read) {
        candidate->due_ns =
            now_ns + SIGHT_MAX(SIGHT_EXCESS(now_ns, candidate->since_ns), FIRST_LOOK_MS * SIGHT_MS);
    }
}

void sight_discovery_step(struct sight_discovery *discovery, uint64_t now_ns, sight_pids *found)
{
    found->count = 0;
    ring_buffer__consume(discovery->ring);
    if (now_ns >= discovery->scan_ns) {
        scan(discovery);
        now_ns = sight_now_ns();
        discovery->scan_ns = now_ns + SCAN_INTERVAL_MS * SIGHT_MS;
    }
    if (now_ns < discovery->due_ns)
        return;
    discovery->due_ns = UINT64_MAX;
    for (sight_id id = 1; id <= discovery->candidates.last; id++) {
        struct candidate *candidate = sight_table_row(&discovery->candidates, id);
        if (now_ns >= candidate->due_ns)
            look(discovery, candidate, now_ns, found);
        discovery->due_ns = SIGHT_MIN(discovery->due_ns, candidate->due_ns);
    }
}

bool sight_discovery_is_over(const struct sight_discovery *discovery)
{
    return discovery->scope->pids.count &&
           bpf_map_get_next_key(discovery->family_fd, NULL, &(pid_t){ 0 }) != 0;
}

// ---- Starting

static bool open_cgroup(struct sight_discovery *discovery, struct sight_error *err)
{
    const char *path = discovery->scope->cgroup;
    struct statfs system;
    discovery->cgroup_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (discovery->cgroup_fd < 0)
        sight_fail_errno(err, "cannot open the cgroup %s", path);
    else if (fstatfs(discovery->cgroup_fd, &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC)
        sight_fail(err, SIGHT_USAGE, "%s is not a cgroup of version 2", path);
    else
        return true;
    return sight_advise(err, "Give a directory such as /sys/fs/cgroup/system.slice/puma.service; `findmnt -t "
                             "cgroup2` shows where they are.");
}

// The kernel keeps the family from now on, so a process that ends meanwhile is taken out again.
static void gather_family(struct sight_discovery *discovery, const sight_pids *roots)
{
    SIGHT_EACH (pid, roots)
        join_family(discovery, *pid);
    struct sight_births all = { 0 };
    sight_births_update(&all);
    for (bool grew = true; grew;) {
        grew = false;
        SIGHT_EACH (process, &all.found)
            grew |= process->pid != getpid() && is_of_family(discovery, process->parent) &&
                    join_family(discovery, process->pid);
    }
    sight_births_deinit(&all);
    sight_pids family = { 0 };
    list_family(discovery, &family);
    SIGHT_EACH (pid, &family) {
        struct sight_process_facts facts;
        if (!sight_process_facts(*pid, &facts) || facts.ended)
            bpf_map_delete_elem(discovery->family_fd, pid);
    }
    SIGHT_FREE(&family);
}

static bool load(struct sight_discovery *discovery, struct sight_error *err)
{
    const struct sight_scope *scope = discovery->scope;
    struct sight_bpf_object *object = &discovery->object;
    struct sight_bpf_settings settings = { .by_cgroup = scope->cgroup != NULL,
                                           .by_family = scope->pids.count > 0 };
    if ((scope->cgroup && !open_cgroup(discovery, err)) ||
        !sight_bpf_open(object, BIRTHS, sizeof BIRTHS, settings, err) || !sight_bpf_load(object, err))
        return false;
    discovery->family_fd = bpf_map__fd(sight_bpf_map(object, "family"));
    if (scope->cgroup && bpf_map_update_elem(bpf_map__fd(sight_bpf_map(object, "cgroup")), &(uint32_t){ 0 },
                                             &discovery->cgroup_fd, BPF_ANY) != 0)
        return sight_bpf_fail(err, "watch the cgroup");
    discovery->ring =
        ring_buffer__new(bpf_map__fd(sight_bpf_map(object, "births")), take_birth, discovery, NULL);
    return (discovery->ring || sight_bpf_fail(err, "map the BPF sampler's ring")) &&
           (!settings.by_family || sight_bpf_attach(object, "rbsight_leave", err)) &&
           sight_bpf_attach(object, "rbsight_fork", err) && sight_bpf_attach(object, "rbsight_exec", err);
}

struct sight_discovery *sight_discovery_create(const struct sight_scope *scope, struct sight_error *err)
{
    struct sight_discovery *discovery = sight_allocate(sizeof *discovery, err);
    if (!discovery)
        return NULL;
    *discovery = (struct sight_discovery){ .scope = scope,
                                           .candidates = SIGHT_TABLE(struct candidate, sizeof(uint64_t)),
                                           .cgroup_fd = -1 };
    if (!load(discovery, err)) {
        sight_discovery_destroy(discovery);
        return NULL;
    }
    if (scope->pids.count)
        gather_family(discovery, &scope->pids);
    return discovery;
}

void sight_discovery_destroy(struct sight_discovery *discovery)
{
    if (!discovery)
        return;
    ring_buffer__free(discovery->ring);
    sight_bpf_close(&discovery->object);
    sight_table_deinit(&discovery->candidates);
    sight_buffer_deinit(&discovery->text);
    if (discovery->cgroup_fd >= 0)
        close(discovery->cgroup_fd);
    free(discovery);
}
