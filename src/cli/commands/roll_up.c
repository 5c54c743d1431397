#include "history/roll_up.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#include "analysis/phrases.h"
#include "cli/command.h"
#include "record/spool.h"

enum {
    NICENESS = 5 // it shares its CPUs with the program, but must keep up on a saturated host too
};

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    uint64_t max_bytes = SIGHT_SPOOL_DEFAULT_BYTES;
    struct sight_roll_up_outcome outcome;
    setpriority(PRIO_PROCESS, 0, SIGHT_MAX(getpriority(PRIO_PROCESS, 0), NICENESS));
    (void)signal(SIGXFSZ, SIG_IGN);
    if (!(arguments->operands.count == 1 || sight_fail(err, SIGHT_USAGE, "roll-up takes one directory")) ||
        !sight_option_size(arguments, "max-size", &max_bytes, err) ||
        !sight_directory_roll_up(arguments->operands.items[0], max_bytes, &outcome, err))
        return -1;
    if (outcome.periods || outcome.roll_ups)
        (void)printf("Rolled up %s and merged %s: %s are now %s.\n",
                     sight_phrase_count(outcome.periods, "period", "periods").text,
                     sight_phrase_count(outcome.roll_ups, "roll-up", "roll-ups").text,
                     sight_amount_bytes((double)outcome.bytes_before).text,
                     sight_amount_bytes((double)outcome.bytes_after).text);
    else
        (void)printf("Nothing to roll up: the recordings take %s of %s.\n",
                     sight_amount_bytes((double)outcome.bytes_after).text,
                     sight_amount_bytes((double)max_bytes).text);
    return 0;
}

const struct sight_command sight_command_roll_up = {
    .name = "roll-up",
    .usage = "DIR [OPTIONS]",
    .summary = "Sum a directory's old periods, to make room",
    .description = "Continuous mode and the agent run this themselves. Once the periods take three quarters "
                   "of the size, it "
                   "replaces the oldest with a roll-up, which has their totals and less of their detail.\n\n"
                   "It may run beside processes that record, upload or report, and be killed at any point.",
    .options =
        (const struct sight_option[]){
            { "max-size", 0, "SIZE", .help = "The directory's bound (default: 100MB)" }, { 0 } },
    .examples = (const struct sight_example[]){ { "rbsight roll-up /var/tmp/rbsight --max-size 20MB",
                                                  "Shrink a directory before you copy it" },
                                                { 0 } },
    .run = run,
};
