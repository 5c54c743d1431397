#include "check.h"

#include "export/encode.h"
#include "import/import.h"
#include "report/formats.h"

static const char stacks[] =
    "# unit: us\nmain (a.rb:1);work (a.rb:7);Array#each 30\r\nmain - a.rb:2;sleep [c function] 2.5\n";
static const enum sight_metric cpu = SIGHT_METRIC_CPU;

static bool load(struct sight_profile *profile, struct sight_cursor bytes)
{
    struct sight_import import = { .profile = profile, .title = "test" };
    struct sight_error err = { 0 };
    CHECK(sight_profile_init(profile));
    bool done = sight_pprof_recognize(bytes) ? sight_pprof_read(&import, bytes, &err)
                                             : sight_collapsed_read(&import, bytes, &err);
    CHECK(done || err.message[0]);
    sight_profile_finish(profile);
    return done;
}

static void encode_stacks(const struct sight_encoding *encoding, bool otlp, struct sight_buffer *out)
{
    struct sight_profile profile;
    struct sight_view view;
    CHECK(load(&profile, sight_cursor_over(stacks, strlen(stacks))));
    profile.events.items[0].labels = sight_intern_label_text(
        &profile.catalog, sight_intern_label_text(&profile.catalog, 0, "user-id", "7"), "state", "paid");
    CHECK(sight_view_init(&view, &profile, &(struct sight_view_options){ 0 }, NULL));
    CHECK((otlp ? sight_otlp_encode : sight_pprof_encode)(&view, encoding, out, NULL));
    sight_view_deinit(&view);
    sight_profile_deinit(&profile);
}

static bool encoding_has(struct sight_encoding encoding, bool otlp, const char *text)
{
    struct sight_buffer out = { 0 };
    encoding.metrics = &cpu;
    encoding.metric_count = 1;
    encode_stacks(&encoding, otlp, &out);
    bool found = out.bytes && memmem(out.bytes, out.size, text, strlen(text));
    sight_buffer_deinit(&out);
    return found;
}

TEST(an_encoding_chooses_labels_and_attributes)
{
    struct sight_encoding usual = { 0 };
    struct sight_encoding upload = { .attributes = &(struct sight_attribute){ "service.name", "shop" },
                                     .attribute_count = 1,
                                     .without_threads = true,
                                     .plain_keys = true };
    CHECK(encoding_has(usual, false, "thread") && !encoding_has(upload, false, "thread"));
    CHECK(encoding_has(usual, false, "user-id") && encoding_has(upload, false, "user_id"));
    CHECK(encoding_has(usual, false, "label.state"));
    CHECK(!encoding_has(usual, false, "wall"));
    CHECK(encoding_has(upload, false, "service.name=shop"));
    CHECK(encoding_has(usual, true, "unknown_service") && !encoding_has(upload, true, "unknown_service"));
    CHECK(encoding_has(upload, true, "shop"));
}

static void export_all(struct sight_profile *profile)
{
    static const char *const names[] = { "flamegraph", "collapsed",  "firefox",   "perfetto",
                                         "pprof",      "speedscope", "callgrind", "otlp" };
    struct sight_view view;
    CHECK(sight_view_init(&view, profile, &(struct sight_view_options){ .lines = true }, NULL));
    for (size_t i = 0; i < SIGHT_COUNT(names); i++) {
        struct sight_buffer out = { 0 };
        CHECK(sight_format_pick(names[i], NULL, NULL)->write(&view, &out, NULL));
        sight_buffer_deinit(&out);
    }
    sight_view_deinit(&view);
}

// Each byte in turn is changed in three ways, and is the end of the file. Sanitizers judge the rest.
static void damage(const void *original, size_t size)
{
    static const uint8_t flips[] = { 0x01, 0x12, 0x80, 0 };
    size_t refused = 0;
    for (size_t i = 0; i < size * SIGHT_COUNT(flips); i++) {
        size_t at = i / SIGHT_COUNT(flips);
        uint8_t flip = flips[i % SIGHT_COUNT(flips)];
        size_t kept = flip ? size : at + 1;
        uint8_t *bytes = malloc(kept);
        if (!bytes)
            abort();
        memcpy(bytes, original, kept);
        bytes[at] ^= flip;
        struct sight_profile profile;
        if (load(&profile, sight_cursor_over(bytes, kept)))
            export_all(&profile);
        else
            refused++;
        sight_profile_deinit(&profile);
        free(bytes);
    }
    CHECK(refused > 0 && refused < size * SIGHT_COUNT(flips));
}

TEST(damaged_imports_are_refused_or_can_be_exported)
{
    struct sight_buffer pprof = { 0 };
    encode_stacks(&(struct sight_encoding){ &cpu, 1, .sample_counts = true }, false, &pprof);
    damage(pprof.bytes, pprof.size);
    damage(stacks, strlen(stacks));
    sight_buffer_deinit(&pprof);
}
