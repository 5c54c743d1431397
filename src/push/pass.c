#include "push/pass.h"

#include <stdio.h>
#include <string.h>

#include "os/helper/helper.h"
#include "push/send.h"
#include "record/spool.h"

struct pass {
    struct sight_destination destination;
    const char *directory;
    enum sight_pass_plan plan;
    bool delivered; // any part
    struct sight_pass_outcome outcome;
};

// A recording on its way.
struct upload {
    struct pass *pass;
    const char *name;
    struct sight_parts parts;
    uint32_t sent; // parts
    bool overtaken, incomplete;
};

static bool note_sent(const struct upload *upload, uint32_t parts, struct sight_error *err)
{
    return sight_spool_note_sent(upload->pass->directory, upload->name, upload->pass->destination.id, parts,
                                 err);
}

// From here on the server may have the part, so a pass that is killed must not leave it to be sent again.
static void note_part(void *data)
{
    const struct upload *upload = data;
    note_sent(upload, upload->sent + 1, NULL);
}

static void count_loss(struct upload *upload, const struct sight_error *cause)
{
    struct sight_pass_outcome *outcome = &upload->pass->outcome;
    if (!upload->incomplete && !outcome->dropped++)
        outcome->refusal = *cause;
    upload->incomplete = true;
}

static bool is_over(const struct pass *pass)
{
    return pass->outcome.delay.code || pass->outcome.unanswered;
}

static void send_part(struct upload *upload)
{
    struct pass *pass = upload->pass;
    struct sight_attempt attempt = { .before_end = note_part, .context = upload };
    struct sight_error err;
    enum sight_delivery delivery =
        sight_part_send(&pass->destination, &upload->parts.items[upload->sent], &attempt, &err);
    bool singled_out = delivery == SIGHT_TRY_LATER && attempt.answered && upload->overtaken;
    upload->overtaken = false;
    pass->delivered |= delivery == SIGHT_DELIVERED;
    if (delivery == SIGHT_TRY_LATER && !(singled_out && pass->plan == SIGHT_PASS_LAST_CHANCE)) {
        pass->outcome.delay = err;
        pass->outcome.answered = attempt.answered;
        pass->outcome.overtaken = singled_out;
        pass->outcome.retry_after_ns = attempt.retry_after_ns;
        return;
    }
    if (delivery != SIGHT_DELIVERED)
        count_loss(upload, &err);
    pass->outcome.unanswered = delivery == SIGHT_UNCONFIRMED;
    upload->sent++;
}

static void send_parts(struct upload *upload)
{
    while (upload->sent < upload->parts.count && !is_over(upload->pass))
        send_part(upload);
    bool finished = upload->sent >= upload->parts.count;
    note_sent(upload, finished ? SIGHT_SPOOL_ALL_PARTS : upload->sent, NULL);
    upload->pass->outcome.sent += finished && !upload->incomplete;
}

// False when it was not waiting.
static bool send_recording(struct pass *pass, const char *name, bool overtaken)
{
    int claim = sight_spool_claim(pass->directory, name);
    if (claim < 0)
        return false;
    struct upload upload = { pass, name,
                             .sent = sight_spool_parts_sent(pass->directory, name, pass->destination.id),
                             .overtaken = overtaken };
    bool waiting = upload.sent != SIGHT_SPOOL_ALL_PARTS;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", pass->directory, name);
    struct sight_error err;
    // Nothing is sent unless that can be noted.
    if (waiting && note_sent(&upload, upload.sent, &pass->outcome.delay)) {
        if (sight_parts_init(&upload.parts, &pass->destination, path, &err))
            send_parts(&upload);
        else if (note_sent(&upload, SIGHT_SPOOL_ALL_PARTS, &pass->outcome.delay))
            count_loss(&upload, &err);
        sight_parts_deinit(&upload.parts);
        sight_helper_reply(&pass->outcome, sizeof pass->outcome);
    }
    sight_spool_release(claim);
    return waiting;
}

static void send_from(struct pass *pass, const char *first_name)
{
    struct sight_spool_names names;
    sight_spool_list(pass->directory, &names, &pass->outcome.delay);
    size_t first = 0;
    while (first < names.count && strcmp(names.items[first], first_name) < 0)
        first++;
    for (size_t end = names.count; pass->plan != SIGHT_PASS_IN_ORDER && end > first + 1; end--) {
        if (send_recording(pass, names.items[end - 1], false))
            break;
    }
    bool overtaken = pass->delivered;
    for (size_t i = first; i < names.count && !is_over(pass); i++)
        send_recording(pass, names.items[i], overtaken && i == first);
    sight_spool_names_deinit(&names);
}

bool sight_pass_run(char **arguments, struct sight_error *err)
{
    const char *destination = getenv(SIGHT_PASS_DESTINATION);
    if (!destination || !arguments[0] || !arguments[1] || !arguments[2])
        return sight_fail(err, SIGHT_USAGE, SIGHT_PASS_ARGUMENT " is only for rbsight's uploader");
    struct pass pass = { .directory = arguments[0],
                         .plan = (enum sight_pass_plan)strtol(arguments[2], NULL, 10) };
    if (sight_destination_init(&pass.destination, destination, getenv(SIGHT_PASS_SERVICE),
                               &pass.outcome.delay))
        send_from(&pass, arguments[1]);
    sight_helper_reply(&pass.outcome, sizeof pass.outcome);
    sight_destination_deinit(&pass.destination);
    return true;
}
