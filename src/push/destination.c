#include "push/destination.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/table.h"

static const char otlp_path[] = "/v1development/profiles";

const char *sight_pairs_get(const struct sight_pairs *pairs, const char *key)
{
    SIGHT_EACH (pair, pairs) {
        if (strcmp(pair->key, key) == 0)
            return pair->value;
    }
    return NULL;
}

bool sight_pairs_set(struct sight_pairs *pairs, const char *key, const char *value)
{
    char *copy = strdup(value);
    if (!copy)
        return false;
    SIGHT_EACH (pair, pairs) {
        if (strcmp(pair->key, key) == 0) {
            free(pair->value);
            pair->value = copy;
            return true;
        }
    }
    char *name = strdup(key);
    if (name && SIGHT_PUSH(pairs, (struct sight_pair){ name, copy }))
        return true;
    free(name);
    free(copy);
    return false;
}

// Trims and decodes in place.
static char *decode(char *text)
{
    text += strspn(text, " \t");
    for (size_t size = strlen(text); size && isspace((unsigned char)text[size - 1]);)
        text[--size] = '\0';
    char *out = text;
    for (const char *at = text; *at; at++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *out++ = (char)strtol((char[]){ at[1], at[2], '\0' }, NULL, 16);
            at += 2;
        } else {
            *out++ = *at;
        }
    }
    *out = '\0';
    return text;
}

bool sight_pairs_parse(struct sight_pairs *pairs, const char *text)
{
    char *copy = strdup(text ? text : "");
    bool valid = copy != NULL;
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        char *key = decode(strsep(&value, "="));
        valid &= value ? *key && sight_pairs_set(pairs, key, decode(value)) : !*key;
    }
    free(copy);
    return valid;
}

void sight_pairs_deinit(struct sight_pairs *pairs)
{
    SIGHT_EACH (pair, pairs) {
        free(pair->key);
        free(pair->value);
    }
    SIGHT_FREE(pairs);
}

struct setting {
    char name[64];
    const char *value; // NULL when unset or empty
};

static struct setting variable(const char *prefix, const char *suffix)
{
    struct setting setting;
    (void)snprintf(setting.name, sizeof setting.name, "%s%s", prefix, suffix);
    const char *value = getenv(setting.name);
    setting.value = value && *value ? value : NULL;
    return setting;
}

// OpenTelemetry's are for its own servers alone.
static struct setting setting_for(const struct sight_destination *destination, const char *suffix)
{
    struct setting setting = variable("RBSIGHT_PUSH_", suffix);
    if (!setting.value && destination->backend == SIGHT_BACKEND_OTLP)
        setting = variable("OTEL_EXPORTER_OTLP_PROFILES_", suffix);
    if (!setting.value && destination->backend == SIGHT_BACKEND_OTLP)
        setting = variable("OTEL_EXPORTER_OTLP_", suffix);
    return setting;
}

static bool copy(char **to, const char *text, struct sight_error *err)
{
    *to = text ? strdup(text) : NULL;
    return !text || *to || sight_fail_memory(err);
}

static bool has_control(const char *text)
{
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return *text;
}

// `path` is added unless the URL ends in it; NULL takes the URL as it is.
static bool set_url(struct sight_destination *destination, const char *url, const char *path,
                    struct sight_error *err)
{
    size_t scheme = strncasecmp(url, "https://", 8) == 0 ? 8 : strncasecmp(url, "http://", 7) == 0 ? 7 : 0;
    size_t size = strcspn(url, "?");
    size_t authority = scheme + strcspn(url + scheme, "/?");
    const char *user_end = memrchr(url, '@', authority);
    size_t host = user_end ? (size_t)(user_end + 1 - url) : scheme;
    if (!scheme || host == authority || url[host] == ':' || has_control(url) || strpbrk(url, " #"))
        return sight_fail(err, SIGHT_USAGE,
                          "the URL to push to must be like http://HOST:PORT or https://HOST");
    if (strchr(url + authority, '@'))
        return sight_fail(err, SIGHT_USAGE,
                          "the URL to push to has an @ after its host; write a / in a password as %%2F");
    const char *query = url + size;
    while (path && url[size - 1] == '/')
        size--;
    if (!path || (size > strlen(path) && strncmp(url + size - strlen(path), path, strlen(path)) == 0))
        path = "";
    struct sight_buffer text = { 0 };
    sight_buffer_printf(&text, "%.*s%s%s", (int)size, url, path, query);
    bool copied = copy(&destination->url, sight_buffer_string(&text), err);
    text.size = 0;
    sight_buffer_printf(&text, "%.*s%.*s%s", (int)scheme, url, (int)(size - host), url + host, path);
    copied = copied && copy(&destination->shown, sight_buffer_string(&text), err);
    destination->id = sight_hash(text.bytes, text.size) | 1;
    sight_buffer_deinit(&text);
    return copied;
}

static bool find_otlp_url(struct sight_destination *destination, struct sight_error *err)
{
    struct setting protocol = setting_for(destination, "PROTOCOL");
    if (protocol.value && strcmp(protocol.value, "grpc") == 0)
        return sight_fail(err, SIGHT_USAGE,
                          "%s is grpc, and rbsight sends http/protobuf; name the HTTP port as otlp=URL",
                          protocol.name);
    const char *exact = variable("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", "").value;
    const char *base = variable("OTEL_EXPORTER_OTLP_ENDPOINT", "").value;
    return exact ? set_url(destination, exact, NULL, err)
                 : set_url(destination, base ? base : "http://localhost:4318", otlp_path, err);
}

static bool read_url(struct sight_destination *destination, const char *text, struct sight_error *err)
{
    if (strncmp(text, "pyroscope=", 10) == 0)
        return set_url(destination, text + 10, "/ingest", err);
    destination->backend = SIGHT_BACKEND_OTLP;
    if (strncmp(text, "otlp=", 5) == 0)
        return set_url(destination, text + 5, otlp_path, err);
    if (strcmp(text, "otlp") != 0)
        return sight_fail(err, SIGHT_USAGE, "the place to push to must be pyroscope=URL, otlp=URL or otlp");
    const char *disabled = variable("OTEL_SDK_DISABLED", "").value;
    destination->disabled = disabled && strcasecmp(disabled, "true") == 0;
    return find_otlp_url(destination, err);
}

static bool read_headers(struct sight_destination *destination, struct sight_error *err)
{
    static const char token[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~";
    struct setting setting = setting_for(destination, "HEADERS");
    bool valid = sight_pairs_parse(&destination->headers, setting.value);
    SIGHT_EACH (header, &destination->headers)
        valid = valid && !header->key[strspn(header->key, token)] && !has_control(header->value);
    return valid ||
           sight_fail(err, SIGHT_USAGE, "%s must be like Name=value,Name=value, without control characters",
                      setting.name);
}

static bool read_file_name(const struct sight_destination *destination, const char *suffix, char **path,
                           struct sight_error *err)
{
    struct setting setting = setting_for(destination, suffix);
    // Not realpath: a mounted secret is renewed by changing a link.
    char directory[4096] = "";
    if (!setting.value)
        return true;
    if (access(setting.value, R_OK) != 0 || (*setting.value != '/' && !getcwd(directory, sizeof directory)))
        return sight_fail_errno(err, "cannot read the file that %s names", setting.name);
    if (asprintf(path, "%s%s%s", directory, *directory ? "/" : "", setting.value) >= 0)
        return true;
    *path = NULL;
    return sight_fail_memory(err);
}

// OpenTelemetry's specification has milliseconds, but Ruby's own exporter reads the same variable as seconds.
// Nobody means less than a second by it.
static bool read_timeout(struct sight_destination *destination, struct sight_error *err)
{
    struct setting timeout = setting_for(destination, "TIMEOUT");
    char *end = "";
    double ms = timeout.value ? strtod(timeout.value, &end) : 10000;
    if (*end || !(ms >= 0 && ms <= INT32_MAX))
        return sight_fail(err, SIGHT_USAGE, "%s takes milliseconds, not \"%s\"", timeout.name, timeout.value);
    bool in_seconds = strncmp(timeout.name, "OTEL_", strlen("OTEL_")) == 0 && ms < 1000;
    destination->timeout_ms = (long)ceil(in_seconds ? 1000 * ms : ms);
    return true;
}

static bool read_transport(struct sight_destination *destination, struct sight_error *err)
{
    struct setting compression = setting_for(destination, "COMPRESSION");
    bool plain = compression.value && strcmp(compression.value, "none") == 0;
    if (compression.value && !plain && strcmp(compression.value, "gzip") != 0)
        return sight_fail(err, SIGHT_USAGE, "%s takes gzip or none, not \"%s\"", compression.name,
                          compression.value);
    destination->compress = !plain || destination->backend == SIGHT_BACKEND_PYROSCOPE;
    return read_timeout(destination, err) &&
           read_file_name(destination, "CERTIFICATE", &destination->ca_file, err) &&
           read_file_name(destination, "CLIENT_CERTIFICATE", &destination->client_certificate, err) &&
           read_file_name(destination, "CLIENT_KEY", &destination->client_key, err);
}

static bool read_identity(struct sight_destination *destination, const char *service, struct sight_error *err)
{
    const char *resource = variable("OTEL_RESOURCE_ATTRIBUTES", "").value;
    const char *named = variable("RBSIGHT_SERVICE", "").value;
    return copy(&destination->service, service, err) && copy(&destination->resource, resource, err) &&
           copy(&destination->default_service, named ? named : variable("OTEL_SERVICE_NAME", "").value, err);
}

bool sight_destination_init(struct sight_destination *destination, const char *text, const char *service,
                            struct sight_error *err)
{
    *destination = (struct sight_destination){ 0 };
    return read_url(destination, text, err) && read_headers(destination, err) &&
           read_transport(destination, err) && read_identity(destination, service, err);
}

void sight_destination_deinit(struct sight_destination *destination)
{
    char *texts[] = { destination->url,
                      destination->shown,
                      destination->service,
                      destination->default_service,
                      destination->resource,
                      destination->ca_file,
                      destination->client_certificate,
                      destination->client_key };
    for (size_t i = 0; i < SIGHT_COUNT(texts); i++)
        free(texts[i]);
    sight_pairs_deinit(&destination->headers);
    *destination = (struct sight_destination){ 0 };
}

bool sight_destination_leaks_in(const struct sight_destination *destination, const char *text)
{
    // A server may echo a URL's password or query in any encoding.
    bool leaks = strcmp(destination->url, destination->shown) != 0;
    SIGHT_EACH (header, &destination->headers) {
        const char *space = strrchr(header->value, ' ');
        char start[9];
        (void)snprintf(start, sizeof start, "%s", space ? space + 1 : header->value);
        leaks |= *start && strstr(text, start);
    }
    return leaks;
}
