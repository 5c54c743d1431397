// Stands in for the files that need elfutils.
#include "attach/crash.h"
#include "attach/poll/diagnose.h"
#include "cli/command.h"
#include "cli/commands/doctor.h"

const struct sight_command sight_command_record = { "record", .missing = SIGHT_PACKAGES_ELFUTILS };
const struct sight_command sight_command_snapshot = { "snapshot", .missing = SIGHT_PACKAGES_ELFUTILS };
const struct sight_command sight_command_top = { "top", .missing = SIGHT_PACKAGES_ELFUTILS };

bool sight_doctor_check_outside(struct sight_buffer *facts, struct sight_error *err)
{
    return sight_fail_unbuilt(err, "record", SIGHT_PACKAGES_ELFUTILS);
}

bool sight_diagnose_process(pid_t pid, struct sight_buffer *out, struct sight_error *err)
{
    return sight_fail_unbuilt(err, "doctor -p", SIGHT_PACKAGES_ELFUTILS);
}

bool sight_crash_add_native_frames(struct sight_frozen *frozen, struct sight_catalog *catalog,
                                   const struct sight_landmarks *ruby, sight_id *stack)
{
    return false;
}
