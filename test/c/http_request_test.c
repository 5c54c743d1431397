#include "base/http_request.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/table.h"
#include "check.h"

static const char good[] = "GET /abc/data?x=1 HTTP/1.1\r\nAccept: */*\r\nhOsT: \tlocalhost:9001 \r\n\r\n";
static struct sight_http_request request;

// From a block of exactly that size, so that a sanitizer sees any read past it.
static enum sight_http_parse parse(const char *text, size_t size)
{
    char *copy = malloc(size + !size);
    memcpy(copy, text, size);
    enum sight_http_parse result = sight_http_request_parse(copy, size, &request);
    free(copy);
    return result;
}

TEST(reads_the_method_the_path_and_the_host)
{
    CHECK_EQUAL(SIGHT_HTTP_COMPLETE, parse(good, strlen(good)));
    CHECK_TEXT("GET", request.method);
    CHECK_TEXT("/abc/data", request.path);
    CHECK_TEXT("localhost:9001", request.host);
}

TEST(waits_for_the_whole_head)
{
    for (size_t size = 0; size < strlen(good); size++)
        CHECK_EQUAL(SIGHT_HTTP_INCOMPLETE, parse(good, size));
}

TEST(takes_no_host_from_the_body)
{
    const char *text = "GET / HTTP/1.0\n\nHost: localhost\n\n";
    CHECK_EQUAL(SIGHT_HTTP_COMPLETE, parse(text, strlen(text)));
    CHECK_TEXT("", request.host);
}

TEST(refuses_what_could_be_read_in_two_ways)
{
    static const char *const texts[] = {
        "\r\n",
        "GET /\r\n\r\n",
        "GET / HTTP/2\r\n\r\n",
        "GET  / HTTP/1.1\r\n\r\n",
        "GET http://localhost/ HTTP/1.1\r\n\r\n",
        "GET /a\tb HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost:\r\nHost: b\r\n\r\n",
        "GET / HTTP/1.1\r\nHost : a\r\n\r\n",
        "GET / HTTP/1.1\r\nHost: a\r\n b\r\n\r\n",
    };
    for (size_t i = 0; i < SIGHT_COUNT(texts); i++)
        CHECK_THAT(parse(texts[i], strlen(texts[i])) == SIGHT_HTTP_MALFORMED, "accepted %s", texts[i]);
}

TEST(refuses_an_endless_head)
{
    static char text[SIGHT_HTTP_HEAD_MAX];
    memset(text, 'a', sizeof text);
    CHECK_EQUAL(SIGHT_HTTP_INCOMPLETE, parse(text, sizeof text - 1));
    CHECK_EQUAL(SIGHT_HTTP_TOO_LARGE, parse(text, sizeof text));
}

TEST(gives_only_printable_fields_whatever_is_damaged)
{
    unsigned complete = 0;
    for (uint64_t round = 0; round < 100000; round++) {
        char text[sizeof good];
        memcpy(text, good, sizeof good);
        for (uint64_t dice = sight_hash(&round, sizeof round); dice; dice >>= 24)
            text[dice % sizeof good] = (char)(dice >> 16);
        if (parse(text, sizeof good) != SIGHT_HTTP_COMPLETE)
            continue;
        complete++;
        CHECK(request.path[0] == '/');
        const char *fields[] = { request.method, request.path, request.host };
        for (size_t i = 0; i < SIGHT_COUNT(fields); i++) {
            for (const char *at = fields[i]; *at; at++)
                CHECK(*at > ' ' && *at <= '~');
        }
    }
    CHECK(complete > 0);
}
