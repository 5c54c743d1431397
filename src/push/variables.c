#include "push/variables.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "push/pass.h"

// Ours and OpenTelemetry's, and those of libcurl, its TLS libraries, the resolver and the loader.
static bool is_passed_on(const char *entry)
{
    static const char *const names[] = {
        "RBSIGHT_PUSH_*", "RBSIGHT_SERVICE", "OTEL_*",      "*_proxy",     "*_PROXY",     "SSL_CERT_*",
        "OPENSSL_*",      "GNUTLS_*",        "RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES", "LD_LIBRARY_PATH",
    };
    char name[128];
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(entry, "="), entry);
    for (size_t i = 0; i < SIGHT_COUNT(names); i++) {
        if (fnmatch(names[i], name, 0) == 0)
            return true;
    }
    return false;
}

static bool add(struct sight_push_variables *variables, const char *start, const char *rest)
{
    char *entry;
    if (!rest)
        return true;
    if (!SIGHT_RESERVE(variables, variables->count + 1) || asprintf(&entry, "%s%s", start, rest) < 0)
        return false;
    variables->items[variables->count++] = entry;
    return true;
}

bool sight_push_variables_init(struct sight_push_variables *variables, const char *text,
                               const struct sight_destination *destination)
{
    *variables = (struct sight_push_variables){ 0 };
    // The first of a name counts, and these paths hold when the program changes its directory.
    bool whole = add(variables, SIGHT_PASS_DESTINATION "=", text) &&
                 add(variables, SIGHT_PASS_SERVICE "=", destination->service) &&
                 add(variables, "RBSIGHT_PUSH_CERTIFICATE=", destination->ca_file) &&
                 add(variables, "RBSIGHT_PUSH_CLIENT_CERTIFICATE=", destination->client_certificate) &&
                 add(variables, "RBSIGHT_PUSH_CLIENT_KEY=", destination->client_key);
    for (char **entry = environ; whole && entry && *entry; entry++)
        whole = !is_passed_on(*entry) || add(variables, "", *entry);
    return whole && SIGHT_PUSH(variables, NULL);
}

void sight_push_variables_deinit(struct sight_push_variables *variables)
{
    SIGHT_EACH (entry, variables)
        free(*entry);
    SIGHT_FREE(variables);
}
