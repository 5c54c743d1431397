#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "cli/command.h"
#include "cli/commands/doctor.h"
#include "cli/terminal.h"
#include "push/http.h"
#include "push/send.h"
#include "push/uploader.h"
#include "record/spool.h"

enum {
    TRIES = 4
};

bool sight_doctor_check_push(struct sight_buffer *facts, struct sight_error *err)
{
    const char *version = sight_http_library(err);
    if (version)
        sight_buffer_printf(facts, "libcurl %s", version);
    return version != NULL;
}

static enum sight_delivery send_part(const struct sight_destination *destination, struct sight_part *part,
                                     struct sight_error *err)
{
    for (unsigned tries = 1;; tries++) {
        struct sight_attempt attempt = { 0 };
        enum sight_delivery delivery = sight_part_send(destination, part, &attempt, err);
        if (delivery != SIGHT_TRY_LATER || tries == TRIES || *err->advice ||
            attempt.retry_after_ns > 60 * SIGHT_SECOND)
            return delivery;
        sight_sleep_ns(sight_backoff_ns(tries, attempt.retry_after_ns));
    }
}

static enum sight_delivery send_file(const struct sight_destination *destination, const char *path)
{
    struct sight_parts parts;
    struct sight_error err;
    enum sight_delivery delivery =
        sight_parts_init(&parts, destination, path, &err) ? SIGHT_DELIVERED : SIGHT_REFUSED;
    size_t sent = 0;
    while (delivery == SIGHT_DELIVERED && sent < parts.count) {
        delivery = send_part(destination, &parts.items[sent], &err);
        sent += delivery == SIGHT_DELIVERED;
    }
    if (delivery != SIGHT_DELIVERED)
        sight_warn("%s was %s pushed: %s%s%s", path, sent ? "only partly" : "not", err.message,
                   *err.advice ? ". " : "", err.advice);
    else if (!parts.count)
        sight_warn("%s has no samples to push", path);
    sight_parts_deinit(&parts);
    return delivery;
}

static bool send_files(const struct sight_arguments *arguments, const struct sight_destination *destination,
                       struct sight_error *err)
{
    size_t sent = 0;
    SIGHT_EACH (path, &arguments->operands) {
        enum sight_delivery delivery = send_file(destination, *path);
        sent += delivery == SIGHT_DELIVERED;
        if (delivery == SIGHT_TRY_LATER)
            break;
    }
    if (sent < arguments->operands.count)
        return sight_fail(err, SIGHT_SYSTEM, "pushed %zu of %zu", sent, arguments->operands.count);
    sight_warn("pushed %zu to %s", sent, destination->shown);
    return true;
}

static bool watch(const struct sight_arguments *arguments, const char *directory, struct sight_error *err)
{
    static struct sight_push_tally tally;
    struct sight_spool_names names;
    bool readable = sight_spool_list(directory, &names, err);
    sight_spool_names_deinit(&names);
    struct sight_uploader_options options = { sight_option_text(arguments, "to"),
                                              sight_option_text(arguments, "service"),
                                              directory,
                                              2 * SIGHT_SECOND,
                                              &tally,
                                              sight_warn_line };
    struct sight_uploader *uploader = readable ? sight_uploader_create(&options, err) : NULL;
    if (!uploader)
        return false;
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
    sight_uploader_wake(uploader);
    sigwait(&endings, &(int){ 0 });
    sight_uploader_finish(uploader);
    sight_warn("pushed %" PRIu64 ", dropped %" PRIu64, (uint64_t)tally.sent, (uint64_t)tally.dropped);
    return true;
}

static bool check_usage(const struct sight_arguments *arguments, struct sight_error *err)
{
    if (!sight_option_text(arguments, "to"))
        return sight_fail(err, SIGHT_USAGE, "say where to push with --to pyroscope=URL or --to otlp=URL");
    if (sight_option_given(arguments, "watch") == (arguments->operands.count > 0))
        return sight_fail(err, SIGHT_USAGE, "give either recordings or --watch DIR");
    return true;
}

static int push(const struct sight_arguments *arguments, struct sight_error *err)
{
    const char *directory = sight_option_text(arguments, "watch");
    struct sight_destination destination = { 0 };
    (void)signal(SIGPIPE, SIG_IGN);
    bool done = check_usage(arguments, err) &&
                sight_destination_init(&destination, sight_option_text(arguments, "to"),
                                       sight_option_text(arguments, "service"), err) &&
                (!destination.disabled ||
                 sight_fail(err, SIGHT_USAGE, "OTEL_SDK_DISABLED is true; unset it, or give otlp=URL")) &&
                sight_http_library(err) &&
                (directory ? watch(arguments, directory, err) : send_files(arguments, &destination, err));
    sight_destination_deinit(&destination);
    return done ? 0 : -1;
}

const struct sight_command sight_command_push = {
    .name = "push",
    .usage = "(FILE... | --watch DIR) --to KIND=URL",
    .summary = "Send recordings to Pyroscope or an OpenTelemetry collector",
    .description =
        "KIND is pyroscope or otlp. A bare otlp takes its URL from the `OTEL_EXPORTER_OTLP_*` variables. "
        "Credentials come from RBSIGHT_PUSH_HEADERS, as Name=value,Name=value. TLS is always verified.\n\n"
        "With --watch it runs until interrupted, and sends each finished recording in DIR once, also across "
        "restarts. It removes none.",
    .options =
        (const struct sight_option[]){
            { .name = "to", .value = "KIND=URL", .help = "Where to send them" },
            { .name = "watch", .value = "DIR", .help = "Keep sending what continuous mode writes there" },
            { .name = "service",
              .value = "NAME",
              .help = "File them under this name (default: the recording's)" },
            { 0 },
        },
    .examples =
        (const struct sight_example[]){
            { "rbsight push app.rbsight --to pyroscope=http://localhost:4040", "Send one recording" },
            { "rbsight push --watch tmp/rbsight --to otlp", "Run beside an application" },
            { 0 },
        },
    .run = push,
};
