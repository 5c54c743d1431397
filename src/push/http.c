#include "push/http.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/version.h"

enum {
    REPLY_BYTES_MAX = 4096,
    POLL_MS = 100,
};

// clang-format off
#define CURL_FUNCTIONS(X) \
    X(global_init) X(version_info) X(easy_init) X(easy_setopt) X(easy_getinfo) \
    X(easy_strerror) X(easy_cleanup) X(slist_append) X(slist_free_all) X(multi_init) \
    X(multi_add_handle) X(multi_perform) X(multi_poll) X(multi_info_read) X(multi_remove_handle) \
    X(multi_cleanup)
// clang-format on

static struct {
#define DECLARE(name) __typeof__(curl_##name) *(name);
    CURL_FUNCTIONS(DECLARE)
} curl;

// A fork must not copy the locks of the loader or of OpenSSL while they are taken, since the child's own code
// needs them. So it waits for `inside`, which is held in every call of libcurl but the one that sleeps.
static pthread_mutex_t inside = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool locked_for_fork;

static void before_fork(void)
{
    struct timespec deadline = sight_timespec(sight_clock_ns(CLOCK_REALTIME) + SIGHT_SECOND);
    locked_for_fork = pthread_mutex_timedlock(&inside, &deadline) == 0;
}

static void after_fork_in_parent(void)
{
    if (locked_for_fork)
        pthread_mutex_unlock(&inside);
}

static void after_fork_in_child(void)
{
    pthread_mutex_init(&inside, NULL);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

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
    return loaded || sight_fail(err, SIGHT_UNSUPPORTED, "libcurl 7.66 or later cannot be loaded") ||
           sight_advise(err, "apt-get install libcurl4");
}

const char *sight_http_library(struct sight_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&inside);
    const char *version = load(err) ? curl.version_info(CURLVERSION_NOW)->version : NULL;
    pthread_mutex_unlock(&inside);
    return version;
}

static size_t keep_reply(const char *bytes, size_t one, size_t size, void *data)
{
    struct sight_buffer *body = data;
    sight_buffer_append(body, bytes, SIGHT_MIN(size, REPLY_BYTES_MAX - body->size));
    return one * size;
}

static curl_socket_t open_socket(void *unused, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)unused, (void)purpose;
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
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

// libcurl's defaults verify the server's certificate and name, and follow no redirect.
static void set_options(CURL *easy, const struct sight_destination *destination,
                        const struct sight_buffer *body)
{
    curl.easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(easy, CURLOPT_USERAGENT, "rbsight/" SIGHT_VERSION);
    curl.easy_setopt(easy, CURLOPT_TIMEOUT_MS, destination->timeout_ms);
    curl.easy_setopt(easy, CURLOPT_POSTFIELDS, body->bytes);
    curl.easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->size);
    curl.easy_setopt(easy, CURLOPT_WRITEFUNCTION, keep_reply);
    curl.easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl.easy_setopt(easy, CURLOPT_PROXY, destination->proxy);
    curl.easy_setopt(easy, CURLOPT_NOPROXY, destination->no_proxy);
    curl.easy_setopt(easy, CURLOPT_SSLCERT, destination->client_certificate);
    curl.easy_setopt(easy, CURLOPT_SSLKEY, destination->client_key);
    if (destination->ca_file)
        curl.easy_setopt(easy, CURLOPT_CAINFO, destination->ca_file);
}

static CURLcode transfer(CURLM *multi, const _Atomic uint64_t *deadline_ns)
{
    for (int running = 0; curl.multi_perform(multi, &running) == CURLM_OK && running;) {
        if (*deadline_ns && sight_now_ns() > *deadline_ns)
            return CURLE_OPERATION_TIMEDOUT;
        pthread_mutex_unlock(&inside);
        curl.multi_poll(multi, NULL, 0, POLL_MS, NULL);
        pthread_mutex_lock(&inside);
    }
    const CURLMsg *message = curl.multi_info_read(multi, &(int){ 0 });
    return message && message->msg == CURLMSG_DONE ? message->data.result : CURLE_FAILED_INIT;
}

static void read_outcome(CURL *easy, CURLcode code, size_t size, struct sight_reply *reply)
{
    curl_off_t seconds = 0;
    curl_off_t sent = 0;
    curl.easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &reply->status);
    curl.easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
    curl.easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &sent);
    reply->status = reply->status < 200 ? 0 : reply->status;
    reply->retry_after_ns = (uint64_t)SIGHT_MIN(SIGHT_MAX(seconds, 0), 3600) * SIGHT_SECOND;
    reply->unconfirmed = !reply->status && code == CURLE_OPERATION_TIMEDOUT && (size_t)sent >= size;
}

bool sight_http_post(const struct sight_destination *destination, const char *url,
                     const struct sight_buffer *body, const _Atomic uint64_t *deadline_ns,
                     struct sight_reply *reply, struct sight_error *err)
{
    *reply = (struct sight_reply){ 0 };
    if (!sight_http_library(err))
        return false;
    pthread_mutex_lock(&inside);
    struct curl_slist *headers = NULL;
    CURLM *multi = curl.multi_init();
    CURL *easy = curl.easy_init();
    CURLcode code = CURLE_OUT_OF_MEMORY;
    if (multi && easy && list_headers(destination, &headers)) {
        set_options(easy, destination, body);
        curl.easy_setopt(easy, CURLOPT_URL, url);
        curl.easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
        curl.easy_setopt(easy, CURLOPT_WRITEDATA, &reply->body);
        curl.multi_add_handle(multi, easy);
        code = transfer(multi, deadline_ns);
        read_outcome(easy, code, body->size, reply);
        curl.multi_remove_handle(multi, easy);
    }
    curl.easy_cleanup(easy);
    curl.multi_cleanup(multi);
    curl.slist_free_all(headers);
    pthread_mutex_unlock(&inside);
    if (reply->status)
        return true;
    sight_fail(err, SIGHT_SYSTEM, "no reply from %s: %s", destination->shown, curl.easy_strerror(code));
    return code == CURLE_PEER_FAILED_VERIFICATION &&
           sight_advise(err, "For a private authority, name its certificate in RBSIGHT_PUSH_CERTIFICATE.");
}
