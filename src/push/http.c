#include "push/http.h"

#include <dlfcn.h>
#include <string.h>

#include "base/clock.h"
#include "base/version.h"
#include "push/libcurl.h"

enum {
    REPLY_BYTES_MAX = 4096
};

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(global_init) X(version_info) X(easy_init) X(easy_setopt) X(easy_getinfo) \
    X(easy_strerror) X(easy_cleanup) X(slist_append) X(slist_free_all) X(easy_perform)
// clang-format on

static struct curl_functions curl;

static bool load(struct sight_error *err)
{
    static bool loaded;
    if (loaded)
        return true;
    void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    library = library ? library : dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
    bool whole = library != NULL;
#define LOOK_UP(name) whole = whole && (curl.name = (__typeof__(curl.name))dlsym(library, "curl_" #name));
    CURL_FUNCTIONS(LOOK_UP)
    loaded = whole && curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    return loaded || sight_fail(err, SIGHT_UNSUPPORTED, "libcurl cannot be loaded") ||
           sight_advise(err, "apt-get install libcurl4");
}

const char *sight_http_library(struct sight_error *err)
{
    return load(err) ? curl.version_info(CURLVERSION_FIRST)->version : NULL;
}

static size_t keep_reply(const char *bytes, size_t one, size_t size, void *data)
{
    struct sight_buffer *body = data;
    sight_buffer_append(body, bytes, SIGHT_MIN(size, REPLY_BYTES_MAX - body->size));
    return one * size;
}

struct body_reader {
    const struct sight_post *post;
    size_t done;
};

static size_t read_body(char *into, size_t one, size_t room, void *data)
{
    struct body_reader *reader = data;
    const struct sight_post *post = reader->post;
    size_t size = SIGHT_MIN(one * room, post->body->size - reader->done);
    memcpy(into, post->body->bytes + reader->done, size);
    reader->done += size;
    if (size && reader->done == post->body->size && post->before_end)
        post->before_end(post->context);
    return size;
}

static bool add_header(struct curl_slist **list, const char *name, const char *value)
{
    struct sight_buffer line = { 0 };
    sight_buffer_printf(&line, "%s: %s", name, value);
    struct curl_slist *longer = line.failed ? NULL : curl.slist_append(*list, sight_buffer_string(&line));
    sight_buffer_deinit(&line);
    *list = longer ? longer : *list;
    return longer != NULL;
}

static bool list_headers(const struct sight_destination *destination, struct curl_slist **list)
{
    bool otlp = destination->backend == SIGHT_BACKEND_OTLP;
    bool whole =
        add_header(list, "Content-Type", otlp ? "application/x-protobuf" : "application/octet-stream") &&
        add_header(list, "Expect", "") &&
        (!otlp || !destination->compress || add_header(list, "Content-Encoding", "gzip"));
    SIGHT_EACH (header, &destination->headers)
        whole = whole && add_header(list, header->key, header->value);
    return whole;
}

// libcurl's defaults verify the server's certificate and name, follow no redirect, and obey the proxy
// variables.
static void set_options(CURL *easy, const struct sight_destination *destination,
                        const struct sight_buffer *body)
{
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "rbsight/" SIGHT_VERSION);
    curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, destination->timeout_ms);
    curl.easy_setopt(easy, CURLOPT_POST, 1L);
    curl.easy_setopt(easy, CURLOPT_READFUNCTION, read_body);
    curl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (int64_t)body->size);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep_reply);
    curl.easy_setopt(easy, CURLOPT_SSLCERT, destination->client_certificate);
    curl.easy_setopt(easy, CURLOPT_SSLKEY, destination->client_key);
    if (destination->ca_file)
        curl.easy_setopt(easy, CURLOPT_CAINFO, destination->ca_file);
}

static void read_outcome(CURL *easy, enum curl_code code, bool sent_whole, struct sight_reply *reply)
{
    int64_t seconds = 0;
    curl.easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &reply->status);
    curl.easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
    const char *type = NULL;
    curl.easy_getinfo(easy, CURLINFO_CONTENT_TYPE, &type);
    reply->plain_text = type && strncmp(type, "text/plain", strlen("text/plain")) == 0;
    reply->status = reply->status < 200 ? 0 : reply->status;
    reply->retry_after_ns = (uint64_t)SIGHT_MIN(SIGHT_MAX(seconds, 0), 3600) * SIGHT_SECOND;
    reply->unconfirmed = !reply->status && code == CURLE_OPERATION_TIMEDOUT && sent_whole;
}

bool sight_http_post(const struct sight_destination *destination, const struct sight_post *post,
                     struct sight_reply *reply, struct sight_error *err)
{
    *reply = (struct sight_reply){ 0 };
    if (!sight_http_library(err))
        return false;
    struct body_reader reader = { post, 0 };
    struct curl_slist *headers = NULL;
    CURL *easy = curl.easy_init();
    enum curl_code code = CURLE_OUT_OF_MEMORY;
    if (easy && list_headers(destination, &headers)) {
        set_options(easy, destination, post->body);
        curl.easy_setopt(easy, CURLOPT_URL, post->url);
        curl.easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
        curl.easy_setopt(easy, CURLOPT_WRITEDATA, &reply->body);
        curl.easy_setopt(easy, CURLOPT_READDATA, &reader);
        code = curl.easy_perform(easy);
        read_outcome(easy, code, reader.done == post->body->size, reply);
    }
    curl.easy_cleanup(easy);
    curl.slist_free_all(headers);
    if (reply->status)
        return true;
    sight_fail(err, SIGHT_SYSTEM, "no reply from %s: %s", destination->shown, curl.easy_strerror(code));
    return code == CURLE_PEER_FAILED_VERIFICATION &&
           sight_advise(err, "For a private authority, name its certificate in RBSIGHT_PUSH_CERTIFICATE.");
}
