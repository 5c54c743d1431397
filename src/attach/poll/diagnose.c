#include "attach/poll/diagnose.h"

#include "attach/poll/snapshot.h"
#include "base/text.h"
#include "os/task.h"

static void write_line(struct sight_buffer *out, const char *heading, const char *text)
{
    if (!text[0])
        return;
    sight_buffer_printf(out, "  %-11s", heading);
    sight_text_printable(out, text);
    sight_buffer_byte(out, '\n');
}

static void describe_process(pid_t pid, struct sight_buffer *out)
{
    struct sight_process_facts facts;
    if (!sight_process_facts(pid, &facts))
        return;
    sight_buffer_printf(out, "Process %d, of uid %u", pid, (unsigned)facts.user);
    if (facts.inner_pid != pid)
        sight_buffer_printf(out, ", pid %d in its own namespace", facts.inner_pid);
    sight_buffer_byte(out, '\n');
    char text[PATH_MAX];
    sight_process_title(pid, text, sizeof text / 16);
    write_line(out, "command", text);
    sight_process_link(pid, "exe", text, sizeof text);
    write_line(out, "executable", text);
    sight_process_container(pid, text);
    write_line(out, "container", text);
}

static bool describe_ruby(struct sight_target *target, struct sight_buffer *out, struct sight_error *err)
{
    write_line(out, "Ruby", sight_vm_version(target->vm));
    write_line(out, "VM in", target->image_path);
    struct sight_profile profile;
    bool ok = (sight_profile_init(&profile) || sight_fail_memory(err)) &&
              sight_snapshot_take(target, (struct sight_stack_options){ 0 }, &profile, err);
    if (ok)
        sight_buffer_printf(out,
                            "It is readable, with %u Ruby thread%s: record, snapshot and top will work.\n",
                            profile.threads.last, profile.threads.last == 1 ? "" : "s");
    sight_profile_deinit(&profile);
    return ok;
}

bool sight_diagnose_process(pid_t pid, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_target *target = sight_target_await(pid, NULL, err);
    describe_process(pid, out);
    bool ok = target && describe_ruby(target, out, err);
    sight_target_destroy(target);
    return ok;
}
