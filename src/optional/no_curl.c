// Stands in for the files that need libcurl. No uploader can be created, so the rest is never called.
#include "cli/command.h"
#include "cli/commands/doctor.h"
#include "push/pass.h"
#include "push/uploader.h"

const struct sight_command sight_command_push = { "push", .missing = SIGHT_PACKAGES_LIBCURL };

bool sight_doctor_check_push(struct sight_buffer *facts, struct sight_error *err)
{
    return sight_fail_unbuilt(err, "push", SIGHT_PACKAGES_LIBCURL);
}

bool sight_pass_run(char **arguments, struct sight_error *err)
{
    return sight_fail_unbuilt(err, "push", SIGHT_PACKAGES_LIBCURL);
}

struct sight_uploader *sight_uploader_create(const struct sight_uploader_options *options,
                                             struct sight_error *err)
{
    sight_fail_unbuilt(err, "push", SIGHT_PACKAGES_LIBCURL);
    return NULL;
}

uint64_t sight_uploader_cpu_ns(const struct sight_uploader *uploader)
{
    return 0;
}

// clang-format off
void sight_uploader_start(struct sight_uploader *uploader) {}
void sight_uploader_wake(struct sight_uploader *uploader) {}
void sight_uploader_count_trimmed(struct sight_uploader *uploader, size_t count) {}
void sight_uploader_finish(struct sight_uploader *uploader) {}
// clang-format on
