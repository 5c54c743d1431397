#include "cli/serve/served.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/notes.h"
#include "base/calendar.h"
#include "base/clock.h"
#include "base/text.h"
#include "history/inputs.h"
#include "report/diff.h"
#include "report/formats.h"
#include "report/html/page.h"

enum {
    // A directory changes each second. One that is slow to read is read for a tenth of the time at most.
    SLOW_LOAD_MS = 500,
    REST_PER_LOAD = 9,
    MOST_TIMES = 3,
    TIME_DIGITS = 10,
};

// What the page links to. Each is named after its format.
static const struct {
    const char *format, *allowed_origin;
} exports[] = {
    { "firefox", "https://profiler.firefox.com" },
    { "perfetto", "https://ui.perfetto.dev" },
    { "html", NULL },
};

struct sight_loaded {
    struct sight_profile profile;
    struct sight_view view;
    struct sight_buffer data; // for the page; empty until it asks
    uint64_t version, fresh_until_ns;
};

// "data" for all of the input, "data/FROM/TO" for a window, and "data/FROM/TO/AT" to compare its two parts.
// The times are seconds since the epoch.
struct address {
    char name[16];
    struct sight_date times[MOST_TIMES];
    size_t time_count;
};

// Changes whenever one of the files does. Pipes can be read only once, so with one it never changes.
static uint64_t version_of(const struct sight_served *served)
{
    const struct sight_loaded *loaded = served->loaded;
    uint64_t version = loaded && sight_now_ns() < loaded->fresh_until_ns
                           ? 0
                           : sight_inputs_version(served->selection.operands, served->selection.count);
    return version || !loaded ? version : loaded->version;
}

static void unload(struct sight_loaded *loaded)
{
    if (!loaded)
        return;
    sight_buffer_deinit(&loaded->data);
    sight_view_deinit(&loaded->view);
    sight_profile_deinit(&loaded->profile);
    free(loaded);
}

static struct sight_loaded *load(struct sight_selection selection, struct sight_view_options options,
                                 struct sight_error *err)
{
    struct sight_loaded *loaded = sight_allocate(sizeof *loaded, err);
    selection.for_timeline = true;
    if (loaded && sight_history_load(&loaded->profile, &selection, &options, err) &&
        sight_view_init(&loaded->view, &loaded->profile, &options, err))
        return loaded;
    unload(loaded);
    return NULL;
}

const struct sight_view *sight_served_refresh(struct sight_served *served, struct sight_error *err)
{
    uint64_t version = version_of(served);
    if (served->loaded && served->loaded->version == version)
        return &served->loaded->view;
    uint64_t began_ns = sight_now_ns();
    struct sight_loaded *fresh = load(served->selection, served->options, err);
    if (!fresh)
        return NULL;
    uint64_t took_ns = sight_now_ns() - began_ns;
    fresh->version = version;
    fresh->fresh_until_ns = took_ns > SLOW_LOAD_MS * SIGHT_MS ? sight_now_ns() + REST_PER_LOAD * took_ns : 0;
    unload(served->loaded);
    served->loaded = fresh;
    return &fresh->view;
}

void sight_served_deinit(struct sight_served *served)
{
    unload(served->loaded);
    served->loaded = NULL;
}

static bool parse_address(const char *text, struct address *address)
{
    size_t size = strcspn(text, "/");
    *address = (struct address){ 0 };
    if (size >= sizeof address->name)
        return false;
    memcpy(address->name, text, size);
    for (text += size; *text == '/' && address->time_count < MOST_TIMES; text += size) {
        size = strspn(++text, "0123456789");
        if (!size || size > TIME_DIGITS)
            return false;
        address->times[address->time_count++] = sight_date_iso(strtoull(text, NULL, 10) * SIGHT_SECOND);
    }
    return !*text && address->time_count != 1;
}

static bool select_window(const struct sight_served *served, const struct address *address,
                          struct sight_selection *selection, struct sight_error *err)
{
    *selection = served->selection;
    selection->times =
        (struct sight_times_asked){ address->times[0].text, address->times[1].text,
                                    address->time_count == MOST_TIMES ? address->times[2].text : NULL };
    return sight_inputs_version(selection->operands, selection->count) ||
           sight_fail(err, SIGHT_USAGE, "the input is a pipe, which cannot be read again");
}

static bool send_data(struct sight_loaded *loaded, struct sight_response *response, struct sight_error *err)
{
    struct sight_view with_source = loaded->view;
    with_source.options.source = true;
    if (!loaded->data.size && !sight_html_data(&with_source, NULL, &loaded->data, err)) {
        sight_buffer_deinit(&loaded->data);
        return false;
    }
    response->media_type = "application/gzip";
    sight_buffer_append(&response->body, loaded->data.bytes, loaded->data.size);
    return true;
}

// By wall time, as `diff --at` compares requests.
static bool send_change(const struct sight_served *served, const struct address *address,
                        struct sight_response *response, struct sight_error *err)
{
    struct sight_selection selection;
    struct sight_profile profiles[SIGHT_SIDES] = { 0 };
    struct sight_diff_side sides[SIGHT_SIDES];
    struct sight_diff diff = { 0 };
    struct sight_buffer json = { 0 };
    bool sent = select_window(served, address, &selection, err);
    for (enum sight_side side = 0; sent && side < SIGHT_SIDES; side++) {
        sides[side] = (struct sight_diff_side){ &profiles[side], served->options };
        sides[side].options.metric = SIGHT_METRIC_WALL;
        sides[side].options.source = true;
        selection.part = side == SIGHT_BEFORE ? SIGHT_PART_BEFORE_AT : SIGHT_PART_AFTER_AT;
        sent = sight_history_load(&profiles[side], &selection, &sides[side].options, err);
    }
    sent = sent && sight_diff_init(&diff, sides, false, err) &&
           ((!sight_window_is_empty(&diff.before) && !sight_window_is_empty(&diff.after)) ||
            sight_fail(err, SIGHT_NOT_FOUND, "one of the two sides has nothing in it")) &&
           sight_diff_write_json(&diff, &json, err) &&
           sight_html_data(&diff.after, &(struct sight_page_change){ &diff, sight_buffer_string(&json) },
                           &response->body, err);
    response->media_type = "application/gzip";
    sight_buffer_deinit(&json);
    sight_diff_deinit(&diff);
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++)
        sight_profile_deinit(&profiles[side]);
    return sent;
}

static bool send_export(const struct sight_view *view, size_t row, struct sight_response *response,
                        struct sight_error *err)
{
    const struct sight_format *format = sight_format_pick(exports[row].format, NULL, err);
    if (!format || !format->write(view, &response->body, err))
        return false;
    response->media_type = format->media_type;
    response->download_suffix = format->suffixes[0];
    response->allowed_origin = exports[row].allowed_origin;
    return true;
}

static bool send_profile(struct sight_served *served, const char *path, struct sight_response *response,
                         struct sight_error *err)
{
    struct address address;
    bool parsed = parse_address(path, &address);
    bool data = strcmp(address.name, "data") == 0;
    size_t row = 0;
    while (row < SIGHT_COUNT(exports) && strcmp(address.name, exports[row].format) != 0)
        row++;
    if (!parsed || (!data && (row == SIGHT_COUNT(exports) || address.time_count == MOST_TIMES))) {
        response->status = SIGHT_STATUS_NOT_FOUND;
        sight_buffer_text(&response->body, "There is no such page.\n");
        return true;
    }
    if (address.time_count == MOST_TIMES)
        return send_change(served, &address, response, err);
    struct sight_selection selection;
    struct sight_loaded *loaded = NULL;
    if (!address.time_count && sight_served_refresh(served, err))
        loaded = served->loaded;
    else if (address.time_count && select_window(served, &address, &selection, err))
        loaded = load(selection, served->options, err);
    bool sent =
        loaded && (data ? send_data(loaded, response, err) : send_export(&loaded->view, row, response, err));
    if (address.time_count)
        unload(loaded);
    return sent;
}

void sight_served_respond(void *context, const char *name, struct sight_response *response)
{
    struct sight_served *served = context;
    struct sight_error err;
    if (!*name) {
        response->media_type = "text/html; charset=utf-8";
        sight_html_page(NULL, &response->body);
    } else if (strcmp(name, "status") == 0) {
        response->media_type = "application/json";
        sight_buffer_printf(&response->body, "{\"version\": \"%" PRIx64 "\", \"running\": %s}\n",
                            version_of(served), served->running ? "true" : "false");
    } else if (!send_profile(served, name, response, &err)) {
        sight_buffer_deinit(&response->body);
        *response = (struct sight_response){ .status = SIGHT_STATUS_UNAVAILABLE };
        sight_text_printable(&response->body, err.message);
    }
}
