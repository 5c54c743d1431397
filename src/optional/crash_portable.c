#include "attach/crash.h"

#include "base/optional.h"

bool sight_crash_report(struct sight_error *err)
{
    return sight_fail_unbuilt(err, "--crash-report", NULL);
}
