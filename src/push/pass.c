#include "push/pass.h"

#include <stdio.h>
#include <string.h>

#include "os/helper/helper.h"
#include "push/send.h"
#include "record/spool.h"

struct pass {
    struct sight_destination destination;
    const char *directory;
    struct sight_pass_outcome outcome;
};

// A recording on its way.
struct upload {
    struct pass *pass;
    const char *name;
    struct sight_parts parts;
    uint32_t sent; // parts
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

static void drop(struct upload *upload, const struct sight_error *cause)
{
    struct sight_pass_outcome *outcome = &upload->pass->outcome;
    if (note_sent(upload, SIGHT_SPOOL_ALL_PARTS, &outcome->delay) && !outcome->dropped++)
        outcome->refusal = *cause;
}

static void send_parts(struct upload *upload)
{
    struct sight_pass_outcome *outcome = &upload->pass->outcome;
    struct sight_error err;
    for (; upload->sent < upload->parts.count; upload->sent++) {
        struct sight_attempt attempt = { .before_end = note_part, .context = upload };
        enum sight_delivery delivery =
            sight_part_send(&upload->pass->destination, &upload->parts.items[upload->sent], &attempt, &err);
        if (delivery == SIGHT_DELIVERED)
            continue;
        if (delivery == SIGHT_TRY_LATER) {
            note_sent(upload, upload->sent, NULL);
            outcome->delay = err;
            outcome->retry_after_ns = attempt.retry_after_ns;
        } else {
            drop(upload, &err);
            outcome->unanswered = delivery == SIGHT_UNCONFIRMED;
        }
        return;
    }
    note_sent(upload, SIGHT_SPOOL_ALL_PARTS, NULL);
    outcome->sent++;
}

static void send_recording(struct pass *pass, const char *name)
{
    int claim = sight_spool_claim(pass->directory, name);
    if (claim < 0)
        return;
    struct upload upload = { pass, name,
                             .sent = sight_spool_parts_sent(pass->directory, name, pass->destination.id) };
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", pass->directory, name);
    struct sight_error err;
    // Nothing is sent unless that can be noted.
    if (upload.sent != SIGHT_SPOOL_ALL_PARTS && note_sent(&upload, upload.sent, &pass->outcome.delay)) {
        if (sight_parts_init(&upload.parts, &pass->destination, path, &err))
            send_parts(&upload);
        else
            drop(&upload, &err);
        sight_parts_deinit(&upload.parts);
        sight_helper_reply(&pass->outcome, sizeof pass->outcome);
    }
    sight_spool_release(claim);
}

static void send_from(struct pass *pass, const char *first)
{
    struct sight_spool_names names;
    sight_spool_list(pass->directory, &names, &pass->outcome.delay);
    for (size_t i = 0; i < names.count && !pass->outcome.delay.code && !pass->outcome.unanswered; i++) {
        if (strcmp(names.items[i], first) >= 0)
            send_recording(pass, names.items[i]);
    }
    sight_spool_names_deinit(&names);
}

bool sight_pass_run(char **arguments, struct sight_error *err)
{
    const char *destination = getenv(SIGHT_PASS_DESTINATION);
    if (!destination || !arguments[0] || !arguments[1] || !arguments[2])
        return sight_fail(err, SIGHT_USAGE, SIGHT_PASS_ARGUMENT " is only for rbsight's uploader");
    struct pass pass = { .directory = arguments[0] };
    if (sight_destination_init(&pass.destination, destination, getenv(SIGHT_PASS_SERVICE),
                               &pass.outcome.delay))
        send_from(&pass, arguments[1]);
    sight_helper_reply(&pass.outcome, sizeof pass.outcome);
    sight_destination_deinit(&pass.destination);
    return true;
}
