#include "cli/serve/server.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/http_request.h"

enum {
    CONNECTIONS_MAX = 64,
    READ_BYTES = 8192,
    PREFIX_SIZE = 34, // a slash, 32 hex digits and a slash
    HTTP_PORT = 80,
};

static const char *const status_lines[] = {
    [SIGHT_STATUS_OK] = "200 OK",
    [SIGHT_STATUS_BAD_REQUEST] = "400 Bad Request",
    [SIGHT_STATUS_FORBIDDEN] = "403 Forbidden",
    [SIGHT_STATUS_NOT_FOUND] = "404 Not Found",
    [SIGHT_STATUS_BAD_METHOD] = "405 Method Not Allowed",
    [SIGHT_STATUS_TOO_LARGE] = "431 Request Header Fields Too Large",
    [SIGHT_STATUS_UNAVAILABLE] = "503 Service Unavailable",
};

// One request, one answer. What the client sends after that is read and dropped until it hangs up, because
// closing on unread bytes would reset the connection and lose the answer.
struct connection {
    int fd; // -1 when free
    struct sight_buffer in, out;
    size_t sent;
    uint64_t active_ns;
};

struct sight_server {
    int fd;
    uint16_t port;
    char prefix[PREFIX_SIZE + 1];
    char url[64];
    sight_responder *respond;
    void *context;
    struct connection connections[CONNECTIONS_MAX];
};

static int prepare_socket(int fd)
{
    if (fd >= 0) {
        fcntl(fd, F_SETFD, FD_CLOEXEC);
        fcntl(fd, F_SETFL, O_NONBLOCK);
    }
    return fd;
}

static bool listen_on(struct sight_server *server, uint16_t port, struct sight_error *err)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    socklen_t size = sizeof address;
    int on = 1;
    server->fd = prepare_socket(socket(AF_INET, SOCK_STREAM, 0));
    if (server->fd < 0 || setsockopt(server->fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(server->fd, (struct sockaddr *)&address, size) != 0 || listen(server->fd, SOMAXCONN) != 0 ||
        getsockname(server->fd, (struct sockaddr *)&address, &size) != 0) {
        sight_fail_errno(err, "cannot listen on 127.0.0.1:%u", port);
        return sight_advise(err, "Give --port another number, or 0 for any free port.");
    }
    server->port = ntohs(address.sin_port);
    return true;
}

static bool choose_url(struct sight_server *server, struct sight_error *err)
{
    uint64_t secret[2];
    if (getentropy(secret, sizeof secret) != 0)
        return sight_fail_errno(err, "cannot get random bytes for the URL");
    (void)snprintf(server->prefix, sizeof server->prefix, "/%016" PRIx64 "%016" PRIx64 "/", secret[0],
                   secret[1]);
    (void)snprintf(server->url, sizeof server->url, "http://127.0.0.1:%u%s", server->port, server->prefix);
    return true;
}

struct sight_server *sight_server_create(uint16_t port, sight_responder *respond, void *context,
                                         struct sight_error *err)
{
    struct sight_server *server = sight_allocate(sizeof *server, err);
    if (!server)
        return NULL;
    server->respond = respond;
    server->context = context;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        server->connections[i].fd = -1;
    if (listen_on(server, port, err) && choose_url(server, err))
        return server;
    sight_server_destroy(server);
    return NULL;
}

static void hang_up(struct connection *connection)
{
    if (connection->fd >= 0)
        close(connection->fd);
    sight_buffer_deinit(&connection->in);
    sight_buffer_deinit(&connection->out);
    *connection = (struct connection){ .fd = -1 };
}

void sight_server_destroy(struct sight_server *server)
{
    if (!server)
        return;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++)
        hang_up(&server->connections[i]);
    if (server->fd >= 0)
        close(server->fd);
    free(server);
}

const char *sight_server_url(const struct sight_server *server)
{
    return server->url;
}

static bool is_our_host(const struct sight_server *server, const char *host)
{
    static const char *const names[] = { "127.0.0.1", "localhost" };
    for (size_t i = 0; i < SIGHT_COUNT(names); i++) {
        char ours[32];
        (void)snprintf(ours, sizeof ours, "%s:%u", names[i], server->port);
        if (strcasecmp(host, ours) == 0 || (server->port == HTTP_PORT && strcasecmp(host, names[i]) == 0))
            return true;
    }
    return false;
}

// Takes the same time however much of a guess is right.
static bool has_secret(const struct sight_server *server, const struct sight_http_request *request)
{
    volatile int difference = 0;
    for (size_t i = 0; i < PREFIX_SIZE; i++)
        difference |= request->path[i] ^ server->prefix[i];
    return !difference;
}

static void refuse(struct sight_response *response, enum sight_status status, const char *reason)
{
    response->status = status;
    sight_buffer_printf(&response->body, "%s\n", reason);
}

static void route(struct sight_server *server, const struct sight_http_request *request,
                  struct sight_response *response)
{
    const char *method = request->method;
    if (!is_our_host(server, request->host))
        refuse(response, SIGHT_STATUS_FORBIDDEN, "Only 127.0.0.1 and localhost, with this port, are served.");
    else if (!has_secret(server, request))
        refuse(response, SIGHT_STATUS_NOT_FOUND, "Open the whole address that `rbsight serve` printed.");
    else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0 && strcmp(method, "OPTIONS") != 0)
        refuse(response, SIGHT_STATUS_BAD_METHOD, "This server is read-only.");
    else
        server->respond(server->context, request->path + PREFIX_SIZE, response);
}

static void write_head(const struct sight_response *response, size_t length, struct sight_buffer *out)
{
    sight_buffer_printf(
        out,
        "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\nConnection: close\r\n"
        "Allow: GET, HEAD, OPTIONS\r\nCache-Control: no-store\r\nReferrer-Policy: no-referrer\r\n"
        "X-Content-Type-Options: nosniff\r\nX-Frame-Options: DENY\r\n",
        status_lines[response->status],
        response->media_type ? response->media_type : "text/plain; charset=utf-8", length);
    if (response->allowed_origin)
        sight_buffer_printf(
            out, "Access-Control-Allow-Origin: %s\r\nAccess-Control-Allow-Private-Network: true\r\n",
            response->allowed_origin);
    if (response->download_suffix)
        sight_buffer_printf(out, "Content-Disposition: attachment; filename=\"profile%s\"\r\n",
                            response->download_suffix);
    sight_buffer_text(out, "\r\n");
}

// False when out of memory.
static bool answer(struct sight_server *server, struct connection *connection)
{
    struct sight_http_request request;
    struct sight_response response = { 0 };
    enum sight_http_parse parsed =
        sight_http_request_parse(connection->in.bytes, connection->in.size, &request);
    if (parsed == SIGHT_HTTP_INCOMPLETE)
        return true;
    if (parsed == SIGHT_HTTP_COMPLETE)
        route(server, &request, &response);
    else if (parsed == SIGHT_HTTP_TOO_LARGE)
        refuse(&response, SIGHT_STATUS_TOO_LARGE, "The request's headers are too large.");
    else
        refuse(&response, SIGHT_STATUS_BAD_REQUEST, "This is not an HTTP/1 request for a path.");
    size_t length = strcmp(request.method, "OPTIONS") == 0 ? 0 : response.body.size;
    write_head(&response, length, &connection->out);
    if (strcmp(request.method, "HEAD") != 0)
        sight_buffer_append(&connection->out, response.body.bytes, length);
    bool written = !response.body.failed && !connection->out.failed;
    sight_buffer_deinit(&response.body);
    return written;
}

static bool is_sending(const struct connection *connection)
{
    return connection->sent < connection->out.size;
}

static bool may_retry(void)
{
    return errno == EAGAIN || errno == EINTR;
}

// These two are false when the connection is over.
static bool send_more(struct connection *connection)
{
    ssize_t size = send(connection->fd, connection->out.bytes + connection->sent,
                        connection->out.size - connection->sent, MSG_NOSIGNAL);
    if (size < 0)
        return may_retry();
    connection->sent += (size_t)size;
    if (is_sending(connection))
        return true;
    sight_buffer_deinit(&connection->out);
    return shutdown(connection->fd, SHUT_WR) == 0;
}

static bool receive_more(struct sight_server *server, struct connection *connection)
{
    uint8_t *room = sight_buffer_room(&connection->in, READ_BYTES);
    ssize_t size = room ? recv(connection->fd, room, READ_BYTES, 0) : 0;
    if (size <= 0)
        return size < 0 && may_retry();
    if (connection->sent)
        return true;
    connection->in.size += (size_t)size;
    return answer(server, connection);
}

// When all places are taken, the connection that has been silent longest gives way.
static void welcome(struct sight_server *server)
{
    int fd = prepare_socket(accept(server->fd, NULL, NULL));
    if (fd < 0)
        return;
    struct connection *place = server->connections;
    for (size_t i = 1; i < CONNECTIONS_MAX; i++) {
        if (server->connections[i].active_ns < place->active_ns)
            place = &server->connections[i];
    }
    hang_up(place);
    *place = (struct connection){ .fd = fd, .active_ns = sight_now_ns() };
}

void sight_server_step(struct sight_server *server, int timeout_ms)
{
    struct pollfd watched[CONNECTIONS_MAX + 1];
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        const struct connection *connection = &server->connections[i];
        watched[i] =
            (struct pollfd){ .fd = connection->fd, .events = is_sending(connection) ? POLLOUT : POLLIN };
    }
    watched[CONNECTIONS_MAX] = (struct pollfd){ .fd = server->fd, .events = POLLIN };
    if (poll(watched, SIGHT_COUNT(watched), timeout_ms) <= 0)
        return;
    for (size_t i = 0; i < CONNECTIONS_MAX; i++) {
        struct connection *connection = &server->connections[i];
        if (!watched[i].revents)
            continue;
        if (is_sending(connection) ? send_more(connection) : receive_more(server, connection))
            connection->active_ns = sight_now_ns();
        else
            hang_up(connection);
    }
    if (watched[CONNECTIONS_MAX].revents)
        welcome(server);
}
