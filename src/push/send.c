#include "push/send.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/protobuf.h"
#include "base/table.h"
#include "push/http.h"

// ExportProfilesServiceResponse, its partial success, and google.rpc.Status.
enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED = 1,
    MESSAGE = 2,
};

static struct sight_protobuf_field field_of(struct sight_cursor message, uint32_t number)
{
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);) {
        if (field.number == number)
            return field;
    }
    return (struct sight_protobuf_field){ 0 };
}

static void explain(const struct sight_destination *destination, const char *verdict,
                    struct sight_cursor reason, struct sight_error *err)
{
    char text[200];
    (void)snprintf(text, sizeof text, "%.*s", (int)reason.left, reason.left ? (const char *)reason.at : "");
    text[strcspn(text, "\r\n")] = '\0';
    if (sight_destination_leaks_in(destination, text))
        *text = '\0';
    sight_fail(err, SIGHT_SYSTEM, "%s %s%s%s", destination->shown, verdict, *text ? ": " : "", text);
}

// Pyroscope answers 422 both to a profile that it finds invalid and when its own storage is away.
static bool names_invalid_profile(const struct sight_buffer *body)
{
    static const char *const phrases[] = { "invalid_argument", "profile with labels", "profile series",
                                           "invalid labels" };
    for (size_t i = 0; body->size && i < SIGHT_COUNT(phrases); i++) {
        if (memmem(body->bytes, body->size, phrases[i], strlen(phrases[i])))
            return true;
    }
    return false;
}

static bool will_pass(enum sight_backend backend, const struct sight_reply *reply)
{
    long status = reply->status;
    if (backend == SIGHT_BACKEND_PYROSCOPE)
        return status >= 500 || status == 408 || status == 429 ||
               (status == 422 && !names_invalid_profile(&reply->body));
    // A collector's 500, which has a body in protobuf, is final. One in plain text is Pyroscope's outage.
    return status == 429 || (status >= 502 && status <= 504) || (status == 500 && reply->plain_text);
}

static enum sight_delivery judge(const struct sight_destination *destination, const struct sight_reply *reply,
                                 struct sight_error *err)
{
    bool otlp = destination->backend == SIGHT_BACKEND_OTLP;
    struct sight_cursor body = sight_cursor_over(reply->body.bytes, reply->body.size);
    long status = reply->status;
    if (status < 300) {
        struct sight_cursor partial = field_of(body, RESPONSE_PARTIAL_SUCCESS).bytes;
        if (!otlp || !field_of(partial, PARTIAL_REJECTED).value)
            return SIGHT_DELIVERED;
        explain(destination, "rejected some profiles", field_of(partial, MESSAGE).bytes, err);
        return SIGHT_REFUSED;
    }
    char verdict[32];
    (void)snprintf(verdict, sizeof verdict, "answered %ld", status);
    struct sight_cursor message = field_of(body, MESSAGE).bytes;
    explain(destination, verdict, otlp && !reply->plain_text && message.left ? message : body, err);
    if (status == 401 || status == 403)
        sight_advise(err, "Credentials go in RBSIGHT_PUSH_HEADERS, as Authorization=VALUE.");
    return will_pass(destination->backend, reply) ? SIGHT_TRY_LATER : SIGHT_REFUSED;
}

enum sight_delivery sight_part_send(const struct sight_destination *destination, struct sight_part *part,
                                    struct sight_attempt *attempt, struct sight_error *err)
{
    struct sight_post post = { sight_buffer_string(&part->url), &part->body, attempt->before_end,
                               attempt->context };
    struct sight_reply reply;
    enum sight_delivery delivery = SIGHT_TRY_LATER;
    if (sight_http_post(destination, &post, &reply, err))
        delivery = judge(destination, &reply, err);
    else if (reply.unconfirmed)
        delivery = SIGHT_UNCONFIRMED;
    attempt->retry_after_ns = reply.retry_after_ns;
    attempt->answered = reply.status != 0;
    sight_buffer_deinit(&reply.body);
    return delivery;
}

uint64_t sight_backoff_ns(unsigned failures, uint64_t retry_after_ns)
{
    uint64_t longest_ns = SIGHT_SECOND << SIGHT_MIN(failures - 1, 8U);
    // Spread out, so that a fleet does not come back all at once.
    uint64_t now_ns = sight_now_ns();
    uint64_t spread_ns = sight_hash(&now_ns, sizeof now_ns) % (longest_ns / 2);
    return (retry_after_ns ? retry_after_ns : longest_ns / 2) + spread_ns;
}
