// Where uploads go, from KIND=URL and the environment.
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

enum sight_backend {
    SIGHT_BACKEND_PYROSCOPE,
    SIGHT_BACKEND_OTLP,
};

struct sight_pair {
    char *key, *value;
};

struct sight_pairs {
    struct sight_pair *items;
    size_t count, capacity;
};

struct sight_destination {
    enum sight_backend backend;
    char *url;   // may hold a password, as `headers` may: neither is ever shown
    char *shown; // the URL without its user and query
    uint64_t id; // not 0
    struct sight_pairs headers;
    char *service, *default_service, *resource;      // each may be NULL
    char *ca_file, *client_certificate, *client_key; // likewise
    long timeout_ms;
    bool compress;
    bool disabled; // by OTEL_SDK_DISABLED
};

// `service` may be NULL. Deinit is due either way.
bool sight_destination_init(struct sight_destination *destination, const char *text, const char *service,
                            struct sight_error *err);
void sight_destination_deinit(struct sight_destination *destination);
// Whether `text` repeats a credential.
bool sight_destination_leaks_in(const struct sight_destination *destination, const char *text);

// Adds those of "key=value,key=value", percent-decoded; a later key replaces an earlier. Accepts NULL.
// False when it has had to leave an entry out.
bool sight_pairs_parse(struct sight_pairs *pairs, const char *text);
bool sight_pairs_set(struct sight_pairs *pairs, const char *key, const char *value);
// NULL when absent.
const char *sight_pairs_get(const struct sight_pairs *pairs, const char *key);
void sight_pairs_deinit(struct sight_pairs *pairs);
