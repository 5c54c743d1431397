#include "features/rss/survey.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    LONGEST_MOVE = 4 << 20,
    LONGEST_DEEP_MOVE = 256 << 10,
    PAGES_LOOKED_AT_SINGLY = 4,
    LEAST_ARENA_BYTES = 4 << 20, // to be counted: the profiler's own threads have small ones
    LONGEST_SKIP = 256 << 10,
};

bool sight_survey_init(struct sight_survey *survey, struct sight_survey_plan plan)
{
    memset(survey, 0, offsetof(struct sight_survey, pages));
    survey->plan = plan;
    if (!sight_mappings_read(&survey->mappings, getpid(), NULL))
        return false;
    survey->are_own = calloc(survey->mappings.list.count + 1, sizeof *survey->are_own);
    return survey->are_own;
}

void sight_survey_deinit(struct sight_survey *survey)
{
    sight_mappings_deinit(&survey->mappings);
    free(survey->are_own);
    survey->are_own = NULL;
}

void sight_survey_claim(struct sight_survey *survey, const void *address)
{
    const struct sight_mapping *mapping = sight_mappings_find(&survey->mappings, (uintptr_t)address);
    if (mapping)
        survey->are_own[mapping - survey->mappings.list.items] = true;
}

static void count_up_to(struct sight_survey *survey, sight_addr end, enum sight_rss_figure part)
{
    struct sight_residence residence = sight_pages_count(&survey->pages, survey->at, end);
    uint64_t shared_bytes = residence.bytes - residence.private_bytes;
    survey->parts[part] += residence.bytes;
    survey->arena_bytes += survey->stretch.is_arena ? residence.bytes : 0;
    survey->shared_bytes += shared_bytes;
    survey->shared_anonymous_bytes += part == SIGHT_RSS_FILES ? 0 : shared_bytes;
    survey->at = SIGHT_MAX(survey->at, end);
}

static void move_through_stretch(struct sight_survey *survey)
{
    bool walks = survey->plan.depth.walks_chunks && survey->stretch.is_arena;
    sight_addr limit =
        SIGHT_MIN(survey->at + (walks ? LONGEST_DEEP_MOVE : LONGEST_MOVE), survey->stretch.end);
    for (struct sight_free_chunk chunk;
         walks && sight_chunk_walk_next_free(&survey->walk, &survey->pages, limit, &chunk);) {
        count_up_to(survey, chunk.from, SIGHT_RSS_MALLOC_USED);
        count_up_to(survey, chunk.to, SIGHT_RSS_MALLOC_FREE);
    }
    count_up_to(survey, limit, survey->stretch.part);
}

static struct sight_stretch enter_arena(struct sight_survey *survey, bool is_new)
{
    survey->arenas += is_new && survey->walk.end - survey->at >= LEAST_ARENA_BYTES;
    return (struct sight_stretch){ SIGHT_RSS_MALLOC_USED, survey->walk.end, true };
}

static bool is_main_arena(const struct sight_survey *survey, size_t index)
{
    return survey->plan.has_glibc && index < survey->mappings.list.count &&
           strcmp(survey->mappings.list.items[index].path, "[heap]") == 0;
}

static bool add_slot_page(struct sight_survey *survey, uint64_t head, sight_addr end)
{
    uint64_t size = survey->plan.slot_page_bytes;
    if (!size || survey->at % size || survey->at + size > end)
        return false;
    uint64_t stride = survey->plan.depth.stride;
    bool reads = stride && survey->slot_pages % stride == 0;
    bool follows_one = survey->stretch.part == SIGHT_RSS_RUBY_HEAP && survey->stretch.end == survey->at;
    struct sight_slot_page page = { 0 };
    if (follows_one && !reads ? !sight_slot_page_is_likely(head)
                              : !sight_slot_page_find(&survey->pages, survey->at, head, &page))
        return false;
    if (reads)
        sight_slot_page_add(&survey->pages, page, survey->at + size, &survey->objects);
    survey->slot_pages++;
    survey->slot_pages_read += reads;
    return true;
}

// The kernel merges neighbouring mappings, so each owner's memory is recognized by how it begins.
static struct sight_stretch recognize(struct sight_survey *survey, sight_addr end)
{
    struct sight_pages *pages = &survey->pages;
    sight_addr at = survey->at;
    uint64_t head[SIGHT_CHUNK_HEAD_BYTES / sizeof(uint64_t)] = { 0 };
    sight_pages_read(pages, at, head, sizeof head);
    unsigned unknown_pages = survey->unknown_pages;
    survey->unknown_pages = 0;
    if (survey->plan.has_glibc) {
        bool begins_arena;
        if (sight_chunk_walk_of_heap(at, head, pages->page_bytes, &survey->walk, &begins_arena))
            return enter_arena(survey, begins_arena);
        uint64_t size = sight_mapped_chunk_size(head, pages->page_bytes);
        // One that realloc has moved lies in several mappings.
        if (size && sight_mappings_find(&survey->mappings, at + size - 1))
            return (struct sight_stretch){ SIGHT_RSS_MALLOC_USED, at + size, false };
    }
    if (add_slot_page(survey, head[0], end))
        return (struct sight_stretch){ SIGHT_RSS_RUBY_HEAP, at + survey->plan.slot_page_bytes, false };
    survey->unknown_pages = unknown_pages + 1;
    uint64_t skip = pages->page_bytes << SIGHT_MIN(unknown_pages / PAGES_LOOKED_AT_SINGLY, 8U);
    skip = SIGHT_MIN(skip, (uint64_t)LONGEST_SKIP);
    return (struct sight_stretch){ SIGHT_RSS_OTHER, SIGHT_MIN((at / skip + 1) * skip, end), false };
}

// Such as a sanitizer's shadow, or a database's file. Looking at its pages would take long and find few.
static bool is_vast(const struct sight_survey *survey, const struct sight_mapping *mapping)
{
    return mapping->end - mapping->start > 8 * survey->plan.rss_bytes + (UINT64_C(1) << 30);
}

static void enter_stretch(struct sight_survey *survey, const struct sight_mapping *mapping)
{
    struct sight_stretch whole = { SIGHT_RSS_OTHER, mapping->end, false };
    if (!mapping->readable || is_vast(survey, mapping)) {
        survey->at = mapping->end;
    } else if (is_main_arena(survey, survey->mapping)) {
        size_t last = survey->mapping;
        while (is_main_arena(survey, last + 1))
            last++;
        survey->walk =
            (struct sight_chunk_walk){ survey->at, survey->mappings.list.items[last].end, false, 0 };
        whole = enter_arena(survey, true);
    } else if (mapping->inode) {
        whole.part = SIGHT_RSS_FILES;
    } else if (survey->are_own[survey->mapping]) {
        whole.part = SIGHT_RSS_PROFILER;
    } else if (mapping->executable) {
        whole.part = strcmp(mapping->path, "[vdso]") == 0 ? SIGHT_RSS_FILES : SIGHT_RSS_JIT;
    } else if (mapping->writable) {
        sight_addr limit = SIGHT_MIN(survey->at + LONGEST_MOVE, mapping->end);
        sight_addr resident = sight_pages_next_resident(&survey->pages, survey->at, limit);
        survey->unknown_pages = resident == survey->at ? survey->unknown_pages : 0;
        survey->at = whole.end = resident;
        whole = resident < limit ? recognize(survey, mapping->end) : whole;
    }
    survey->stretch = whole;
}

// False at the end.
static bool move(struct sight_survey *survey)
{
    for (; survey->at >= survey->stretch.end; survey->mapping++, survey->unknown_pages = 0) {
        if (survey->mapping == survey->mappings.list.count)
            return false;
        const struct sight_mapping *mapping = &survey->mappings.list.items[survey->mapping];
        survey->at = SIGHT_MAX(survey->at, mapping->start);
        if (survey->at < mapping->end) {
            enter_stretch(survey, mapping);
            break;
        }
    }
    move_through_stretch(survey);
    return true;
}

enum sight_survey_state sight_survey_step(struct sight_survey *survey, uint64_t cpu_ns)
{
    // No descriptor is kept between steps: the program may close them all, or fork.
    if (!sight_pages_open(&survey->pages))
        return SIGHT_SURVEY_FORBIDDEN;
    uint64_t until_cpu_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns;
    bool more = true;
    // The CPU clock is a system call, and cannot run faster than the other.
    for (uint64_t left_ns = cpu_ns; more && left_ns;
         left_ns = SIGHT_EXCESS(until_cpu_ns, sight_clock_ns(CLOCK_THREAD_CPUTIME_ID))) {
        for (uint64_t until_ns = sight_now_ns() + left_ns;
             (more = move(survey)) && sight_now_ns() < until_ns;)
            continue;
    }
    sight_pages_close(&survey->pages);
    return more ? SIGHT_SURVEY_UNFINISHED : SIGHT_SURVEY_FINISHED;
}
