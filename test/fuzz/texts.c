// The small parsers of text. The first byte picks one.
#include <string.h>

#include "base/http_request.h"
#include "base/text.h"
#include "fuzz.h"
#include "native/demangle.h"
#include "os/mapping.h"
#include "os/procfs.h"
#include "os/title.h"
#include "push/destination.h"
#include "record/sql.h"

static bool is_visible_ascii(const char *text)
{
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

static void parse_request(const uint8_t *bytes, size_t size)
{
    struct sight_http_request request;
    if (sight_http_request_parse(bytes, size, &request) != SIGHT_HTTP_COMPLETE)
        return;
    REQUIRE(request.path[0] == '/' && !strchr(request.path, '?'));
    REQUIRE(is_visible_ascii(request.method) && is_visible_ascii(request.path) &&
            is_visible_ascii(request.host));
}

static void strip_sql(const uint8_t *bytes, size_t size)
{
    size_t room = size % 2 ? size : size / 3;
    char *copy = malloc(room);
    size_t used =
        sight_sql_without_values((const char *)bytes, size, size / 2 % SIGHT_SQL_DIALECTS, copy, room);
    // Only a quoted name may hold an apostrophe.
    bool has_names = memchr(bytes, '"', size) || memchr(bytes, '`', size);
    REQUIRE(used <= room && (has_names || !memchr(copy, '\'', used)));
    free(copy);
}

static void strip_title(const uint8_t *bytes, size_t size)
{
    char name[24];
    sight_title_without_arguments((const char *)bytes, size, name, sizeof name);
    REQUIRE(strlen(name) < sizeof name);
}

static void parse_proc(const char *text)
{
    struct sight_mappings mappings = { 0 };
    REQUIRE(sight_mappings_parse(&mappings, text));
    SIGHT_EACH (mapping, &mappings.list) {
        const struct sight_mapping *found = sight_mappings_find(&mappings, mapping->start);
        const struct sight_mapping *base = sight_mappings_base(&mappings, mapping);
        REQUIRE(!found || (found->start <= mapping->start && mapping->start < found->end));
        REQUIRE(!base || strcmp(base->path, mapping->path) == 0);
    }
    sight_mappings_deinit(&mappings);
    REQUIRE(strlen(sight_procfs_stat_field(text, 22)) <= strlen(text));
    REQUIRE(strlen(sight_procfs_after(text, "\nState:\t")) <= strlen(text));
}

static void demangle(const char *text)
{
    // The C++ library's own demangler is not under test, and some symbols take it minutes.
    if (strncmp(text, "_Z", 2) == 0 && strlen(text) > 80)
        return;
    struct sight_buffer name = { 0 };
    sight_demangle(&name, text);
    sight_buffer_deinit(&name);
}

// Nothing is sent.
static void parse_destination(const char *text)
{
    struct sight_destination destination;
    struct sight_error err;
    if (sight_destination_init(&destination, text, NULL, &err)) {
        REQUIRE(!strpbrk(destination.shown, "@?\r\n"));
        (void)sight_destination_leaks_in(&destination, text);
    }
    sight_destination_deinit(&destination);
    struct sight_pairs pairs = { 0 };
    (void)sight_pairs_parse(&pairs, text);
    sight_pairs_deinit(&pairs);
}

static void require_clean(void (*write)(struct sight_buffer *, const char *), const char *text,
                          const char *forbidden)
{
    struct sight_buffer out = { 0 };
    write(&out, text);
    const char *at = sight_buffer_string(&out);
    REQUIRE(strlen(at) == out.size && !strpbrk(at, forbidden));
    uint32_t code_point;
    for (size_t size; (size = sight_text_decode(at, &code_point));)
        at += size;
    REQUIRE(!*at);
    sight_buffer_deinit(&out);
}

static void escape(const char *text)
{
    require_clean(sight_text_utf8, text, "");
    require_clean(sight_text_printable, text, "\033\r\n");
    require_clean(sight_text_json, text, "\033\r\n<");
    require_clean(sight_text_xml, text, "\033\r\n<>\"");
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    if (!size)
        return 0;
    char *text = strndup((const char *)bytes + 1, size - 1);
    switch (bytes[0]) {
    case 'h':
        parse_request(bytes + 1, size - 1);
        break;
    case 's':
        strip_sql(bytes + 1, size - 1);
        break;
    case 't':
        strip_title(bytes + 1, size - 1);
        break;
    case 'p':
        parse_proc(text);
        break;
    case 'm':
        demangle(text);
        break;
    case 'd':
        parse_destination(text);
        break;
    default:
        escape(text);
    }
    free(text);
    return 0;
}
