#include "features/rss/reading.h"

#include <unistd.h>

#include "collector/sessions.h"
#include "features/gc_pauses.h"
#include "features/holders/holders.h"

void sight_rss_reader_init(struct sight_rss_reader *reader, pid_t parent)
{
    // The parent's collector may have been in the middle of a survey, whose memory is then left alone.
    enum sight_allocator allocator = parent ? reader->allocator : sight_allocator_find();
    struct sight_rss_status status = { 0 };
    if (parent)
        sight_rss_status_read(&status);
    memset(reader, 0, offsetof(struct sight_rss_reader, survey.pages));
    reader->allocator = allocator;
    reader->parent = parent;
    reader->inherited_bytes = status.anonymous_bytes;
}

void sight_rss_reader_cancel(struct sight_rss_reader *reader)
{
    sight_survey_deinit(&reader->survey);
    reader->surveying = false;
}

static bool are_alike(uint64_t bytes, uint64_t other)
{
    return SIGHT_MAX(bytes, other) - SIGHT_MIN(bytes, other) <= other / 50 + (1 << 20);
}

bool sight_rss_reader_is_fresh(const struct sight_rss_reader *reader)
{
    struct sight_rss_status status;
    return reader->figures.known && sight_rss_status_read(&status) &&
           are_alike(status.anonymous_bytes, reader->anonymous_bytes);
}

void sight_rss_reader_begin(struct sight_rss_reader *reader, struct sight_survey_depth depth)
{
    sight_rss_reader_cancel(reader);
    if (!sight_rss_status_read(&reader->at_start))
        return;
    struct sight_survey_plan plan = {
        .has_glibc = reader->allocator == SIGHT_ALLOCATOR_GLIBC,
        .slot_page_bytes = sight_gc_page_bytes(),
        .rss_bytes = reader->at_start.anonymous_bytes + reader->at_start.file_bytes,
        .depth = depth,
    };
    reader->met_walk = false;
    reader->surveying = sight_survey_init(&reader->survey, plan);
    if (!reader->surveying)
        return;
    sight_survey_claim(&reader->survey, sight_shared.ring.bytes);
    for (uint32_t i = 0; i < sight_shared.threads_used; i++)
        sight_survey_claim(&reader->survey, sight_shared.threads[i].frames);
}

static void move_bytes(struct sight_rss_figures *figures, enum sight_rss_figure from,
                       enum sight_rss_figure to, uint64_t bytes)
{
    bytes = SIGHT_MIN(bytes, figures->bytes[from]);
    figures->bytes[from] -= bytes;
    sight_rss_set(figures, to, figures->bytes[to] + bytes);
}

static uint64_t table_bytes(const struct sight_table *table)
{
    return (uint64_t)table->last * table->row_size + (table->slots ? table->slot_mask * sizeof(uint64_t) : 0);
}

static uint64_t catalog_bytes(const struct sight_catalog *catalog)
{
    enum {
        USUAL_STRING_BYTES = 64
    };
    return table_bytes(&catalog->strings) + (uint64_t)catalog->strings.last * USUAL_STRING_BYTES +
           table_bytes(&catalog->functions) + table_bytes(&catalog->frames) + table_bytes(&catalog->stacks) +
           table_bytes(&catalog->labels);
}

// The profiler's larger tables come from malloc.
static uint64_t own_malloc_bytes(const struct sight_collector *collector)
{
    return catalog_bytes(&collector->names->catalog) + catalog_bytes(&collector->names->previous);
}

static void split_off_free_memory(struct sight_rss_reader *reader, bool ending)
{
    const struct sight_survey *survey = &reader->survey;
    bool walked = survey->plan.depth.walks_chunks;
    // A program that is ending has no thread left that could be held up.
    uint64_t used_bytes = ending && !walked ? sight_glibc_used_bytes() : 0;
    if (walked || used_bytes) {
        reader->known_free_bytes =
            walked ? survey->parts[SIGHT_RSS_MALLOC_FREE] : SIGHT_EXCESS(survey->arena_bytes, used_bytes);
        reader->known_arena_bytes = survey->arena_bytes;
    }
    if (reader->known_arena_bytes && are_alike(survey->arena_bytes, reader->known_arena_bytes))
        move_bytes(&reader->figures, SIGHT_RSS_MALLOC_USED, SIGHT_RSS_MALLOC_FREE, reader->known_free_bytes);
}

// One buffer can be larger than all others together, so a sample of the pages tells only of the slots.
static void add_objects(const struct sight_survey *survey, struct sight_rss_figures *figures)
{
    if (!survey->plan.depth.stride || !survey->objects.slot_bytes)
        return;
    sight_rss_set(figures, SIGHT_RSS_OBJECT_SLOTS,
                  survey->objects.slot_bytes / survey->slot_pages_read * survey->slot_pages);
    if (survey->slot_pages_read == survey->slot_pages)
        sight_rss_set(figures, SIGHT_RSS_OBJECT_BUFFERS, survey->objects.buffer_bytes);
}

// A walk of the heap runs in a fork, which shares every page. The last figures from without one then stand.
static void add_sharing(struct sight_rss_reader *reader)
{
    struct sight_rss_figures *figures = &reader->figures;
    if (!reader->met_walk)
        reader->sharing = (struct sight_sharing){ true, reader->survey.shared_bytes,
                                                  reader->survey.shared_anonymous_bytes };
    if (!reader->sharing.is_known)
        return;
    sight_rss_set(figures, SIGHT_RSS_SHARED, SIGHT_MIN(reader->sharing.bytes, sight_rss_total(figures)));
    if (!reader->parent || reader->parent != getppid())
        return;
    sight_rss_set(figures, SIGHT_RSS_INHERITED, reader->inherited_bytes);
    sight_rss_set(figures, SIGHT_RSS_STILL_INHERITED,
                  SIGHT_MIN(reader->sharing.anonymous_bytes, reader->inherited_bytes));
}

static void finish_survey(struct sight_rss_reader *reader, const struct sight_collector *collector)
{
    const struct sight_survey *survey = &reader->survey;
    const uint64_t *parts = survey->parts;
    struct sight_rss_figures *figures = &reader->figures;
    struct sight_rss_status status = reader->at_start;
    sight_rss_status_read(&status);
    // The kernel's total also has the pages that the survey has passed over, but is no use if it has moved.
    uint64_t anonymous_bytes = status.anonymous_bytes;
    if (!are_alike(anonymous_bytes, reader->at_start.anonymous_bytes)) {
        anonymous_bytes = 0;
        for (enum sight_rss_figure part = 0; part < SIGHT_RSS_PARTS; part++)
            anonymous_bytes += part == SIGHT_RSS_FILES ? 0 : parts[part];
    }
    reader->anonymous_bytes = anonymous_bytes;
    reader->arenas = survey->arenas;
    *figures = (struct sight_rss_figures){ 0 };
    sight_rss_set(figures, SIGHT_RSS_FILES, status.file_bytes);
    sight_rss_set(figures, SIGHT_RSS_OTHER, anonymous_bytes);
    move_bytes(figures, SIGHT_RSS_OTHER, SIGHT_RSS_JIT, parts[SIGHT_RSS_JIT]);
    move_bytes(figures, SIGHT_RSS_OTHER, SIGHT_RSS_PROFILER, parts[SIGHT_RSS_PROFILER]);
    if (parts[SIGHT_RSS_RUBY_HEAP])
        move_bytes(figures, SIGHT_RSS_OTHER, SIGHT_RSS_RUBY_HEAP, parts[SIGHT_RSS_RUBY_HEAP]);
    if (reader->allocator == SIGHT_ALLOCATOR_GLIBC) {
        move_bytes(figures, SIGHT_RSS_OTHER, SIGHT_RSS_MALLOC_USED,
                   parts[SIGHT_RSS_MALLOC_USED] + parts[SIGHT_RSS_MALLOC_FREE]);
        split_off_free_memory(reader, collector->ending);
    } else if (reader->allocator == SIGHT_ALLOCATOR_JEMALLOC) {
        sight_jemalloc_claim(figures);
    }
    move_bytes(figures,
               sight_rss_knows(figures, SIGHT_RSS_MALLOC_USED) ? SIGHT_RSS_MALLOC_USED : SIGHT_RSS_OTHER,
               SIGHT_RSS_PROFILER, own_malloc_bytes(collector));
    add_objects(survey, figures);
    add_sharing(reader);
}

bool sight_rss_reader_guess(struct sight_rss_reader *reader)
{
    struct sight_rss_status status;
    if (!sight_rss_status_read(&status))
        return false;
    reader->anonymous_bytes = status.anonymous_bytes;
    reader->arenas = 0;
    reader->figures = (struct sight_rss_figures){ 0 };
    sight_rss_set(&reader->figures, SIGHT_RSS_FILES, status.file_bytes);
    sight_rss_set(&reader->figures, SIGHT_RSS_OTHER, status.anonymous_bytes);
    if (sight_gc_heap_bytes())
        move_bytes(&reader->figures, SIGHT_RSS_OTHER, SIGHT_RSS_RUBY_HEAP, sight_gc_heap_bytes());
    if (reader->allocator == SIGHT_ALLOCATOR_JEMALLOC)
        sight_jemalloc_claim(&reader->figures);
    return true;
}

bool sight_rss_reader_step(struct sight_rss_reader *reader, struct sight_collector *collector,
                           uint64_t cpu_ns)
{
    reader->met_walk |= sight_holders_are_walking();
    enum sight_survey_state state =
        reader->surveying ? sight_survey_step(&reader->survey, cpu_ns) : SIGHT_SURVEY_FORBIDDEN;
    if (state == SIGHT_SURVEY_UNFINISHED)
        return false;
    if (state == SIGHT_SURVEY_FINISHED)
        finish_survey(reader, collector);
    sight_rss_reader_cancel(reader);
    return state == SIGHT_SURVEY_FINISHED || sight_rss_reader_guess(reader);
}

static sight_id describe_allocator(const struct sight_rss_reader *reader, struct sight_catalog *catalog)
{
    const char *name = sight_allocator_name(reader->allocator);
    char arenas[16];
    snprintf(arenas, sizeof arenas, "%u", reader->arenas);
    sight_id attributes = name ? sight_intern_label_text(catalog, 0, SIGHT_RSS_ALLOCATOR, name) : 0;
    return reader->arenas ? sight_intern_label_text(catalog, attributes, SIGHT_RSS_ARENAS, arenas)
                          : attributes;
}

void sight_rss_reader_write(const struct sight_rss_reader *reader, struct sight_collector *collector,
                            uint64_t now_ns)
{
    struct sight_catalog *catalog = &collector->names->catalog;
    for (enum sight_rss_figure figure = 0; figure < SIGHT_RSS_FIGURES; figure++) {
        if (!sight_rss_knows(&reader->figures, figure))
            continue;
        struct sight_event event = {
            .kind = SIGHT_EVENT_COUNTER,
            .time_ns = now_ns,
            .name = sight_intern_string(catalog, sight_rss_counter_name(figure)),
            .weight = reader->figures.bytes[figure],
            .count = (uint32_t)__builtin_popcount(reader->figures.known),
            .attributes = figure == SIGHT_RSS_OTHER ? describe_allocator(reader, catalog) : 0,
        };
        sight_sessions_write(collector, NULL, &event, 0, 0);
    }
}
