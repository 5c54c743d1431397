// Stands in for the files that need libbpf.
#include "attach/engine.h"
#include "cli/command.h"
#include "cli/commands/doctor.h"

const struct sight_command sight_command_agent = { "agent", .missing = SIGHT_PACKAGES_LIBBPF };
const struct sight_engine sight_engine_bpf = { .name = "bpf" };

bool sight_doctor_check_bpf(struct sight_buffer *facts, struct sight_error *err)
{
    return sight_fail_unbuilt(err, "agent", SIGHT_PACKAGES_LIBBPF);
}
