// Real Rubies' memory, from the cores that seeds.rb makes, as it reads after an input has damaged it.
// An input is three bytes (core, thread, manner), and then blows of 12 bytes each.
#pragma once

#include <glob.h>
#include <string.h>

#include "attach/target.h"
#include "base/cursor.h"
#include "fuzz.h"

enum {
    CORES_MAX = 32,
    PAGE_BYTES = 4096,
    PAGES_MAX = 1 << 14,
    READ_BYTES_MAX = 512 << 10, // the walker's own limit, a million frames, takes seconds under ASan
    SCARS_MAX = 32,
    POINTERS = 256,
    WORD = 8,
};

enum blow_kind {
    BLOW_FLIP,
    BLOW_SET,
    BLOW_SET_SMALL,
    BLOW_SET_HALF,
    BLOW_ADD,
    BLOW_POINTER, // one that was read a little earlier, or near it
    BLOW_CYCLE,   // the address of what is being read
    BLOW_REFUSE,
    BLOW_KINDS,
};

struct blow {
    uint8_t delay; // in reads, since the blow before
    uint8_t kind;
    bool lasts; // as in a corrupt heap; otherwise it is as in a torn read
    uint16_t word;
    uint64_t value;
};

struct page {
    sight_addr address;
    bool present;
    uint8_t bytes[PAGE_BYTES];
};

struct specimen {
    struct sight_memory memory;
    struct sight_target *target;
    struct sight_vm_threads threads;
    struct sight_table pages;
};

static struct specimen specimens[CORES_MAX];
static size_t specimen_count;

static struct {
    struct sight_cursor input;
    struct blow next;
    bool pending;
    struct scar {
        sight_addr address;
        uint64_t word;
    } scars[SCARS_MAX];
    size_t scar_count;
    sight_addr pointers[POINTERS];
    uint8_t last_pointer;
} damage;

static void aim(void)
{
    damage.pending = damage.input.left > 0;
    damage.next.delay = (uint8_t)sight_cursor_fixed(&damage.input, 1);
    uint64_t kind = sight_cursor_fixed(&damage.input, 1);
    damage.next.kind = (uint8_t)(kind / 2 % BLOW_KINDS);
    damage.next.lasts = kind % 2;
    damage.next.word = (uint16_t)sight_cursor_fixed(&damage.input, 2);
    damage.next.value = sight_cursor_fixed(&damage.input, WORD);
}

static sight_addr recent_pointer(uint64_t age)
{
    return damage.pointers[(uint8_t)(damage.last_pointer - age)];
}

static uint64_t damaged_word(struct blow blow, uint64_t word, sight_addr read_address)
{
    uint64_t distance = (uint64_t)(int16_t)(blow.value >> 8);
    switch (blow.kind) {
    case BLOW_FLIP:
        return word ^ blow.value;
    case BLOW_SET_SMALL:
        return (uint64_t)(int8_t)blow.value;
    case BLOW_SET_HALF:
        return blow.value >> 32 & 1 ? (uint32_t)word | blow.value << 32
                                    : word >> 32 << 32 | (uint32_t)blow.value;
    case BLOW_ADD:
        return word + (uint64_t)(int32_t)blow.value;
    case BLOW_POINTER:
        return recent_pointer(blow.value) + distance;
    case BLOW_CYCLE:
        return read_address + distance;
    default:
        return blow.value;
    }
}

// Words count from the end of a read too, which is where the root of a VM stack is.
static void strike(struct blow blow, const struct sight_read *read)
{
    size_t words = (read->size + WORD - 1) / WORD;
    size_t index = blow.word / 2U % words;
    size_t offset = (blow.word % 2 ? words - 1 - index : index) * WORD;
    size_t size = SIGHT_MIN(read->size - offset, (size_t)WORD);
    uint64_t word = 0;
    memcpy(&word, (uint8_t *)read->into + offset, size);
    word = damaged_word(blow, word, read->address);
    memcpy((uint8_t *)read->into + offset, &word, size);
    if (blow.lasts && damage.scar_count < SCARS_MAX)
        damage.scars[damage.scar_count++] = (struct scar){ read->address + offset, word };
}

__attribute__((no_sanitize("coverage"))) static void note_pointers(const struct sight_read *read)
{
    for (size_t offset = 0; offset + WORD <= SIGHT_MIN(read->size, (size_t)POINTERS * WORD); offset += WORD) {
        uint64_t word;
        memcpy(&word, (uint8_t *)read->into + offset, WORD);
        if (word >> 20 && !(word >> 47))
            damage.pointers[++damage.last_pointer] = word;
    }
}

// False when the read is to fail.
static bool apply_damage(const struct sight_read *read)
{
    for (size_t i = 0; i < damage.scar_count; i++) {
        uint64_t offset = damage.scars[i].address - read->address;
        if (offset < read->size)
            memcpy((uint8_t *)read->into + offset, &damage.scars[i].word,
                   SIGHT_MIN(read->size - offset, (size_t)WORD));
    }
    if (!damage.pending || !read->size)
        return true;
    note_pointers(read);
    while (damage.pending && !damage.next.delay--) {
        struct blow blow = damage.next;
        aim();
        if (blow.kind == BLOW_REFUSE)
            return false;
        strike(blow, read);
    }
    return true;
}

// A system call for each read would take most of the time.
static bool read_pages(struct specimen *specimen, const struct sight_read *read)
{
    if (read->size > READ_BYTES_MAX)
        return false;
    for (size_t done = 0, size; done < read->size; done += size) {
        sight_addr address = read->address + done;
        sight_addr start = address / PAGE_BYTES * PAGE_BYTES;
        if (!sight_mappings_find(specimen->target->mappings, start))
            return false;
        sight_id id = sight_table_find(&specimen->pages, &start);
        if (!id && specimen->pages.last == PAGES_MAX / specimen_count)
            sight_table_clear(&specimen->pages);
        struct page *page =
            id ? sight_table_row(&specimen->pages, id) : sight_table_upsert(&specimen->pages, &start);
        if (!id)
            page->present =
                sight_memory_read(&specimen->target->core->memory, start, page->bytes, PAGE_BYTES);
        if (!page->present)
            return false;
        size = SIGHT_MIN(read->size - done, start + PAGE_BYTES - address);
        memcpy((uint8_t *)read->into + done, page->bytes + (address - start), size);
    }
    return true;
}

static size_t read_damaged(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    struct specimen *specimen = (struct specimen *)memory;
    const uint8_t *description = (const uint8_t *)specimen->target->vm;
    for (size_t i = 0; i < count; i++) {
        // A crashed process holds the profiler's description of its VM, which is then as suspect as the rest.
        uint64_t offset = reads[i].address - (uintptr_t)description;
        if (offset == sizeof memory)
            memcpy(reads[i].into, description + offset, reads[i].size);
        else if (!read_pages(specimen, &reads[i]))
            return i;
        if (!apply_damage(&reads[i]))
            return i;
    }
    return count;
}

static void open_specimens(void)
{
    glob_t cores;
    REQUIRE(glob("build/fuzz/cores/*", 0, NULL, &cores) == 0 && cores.gl_pathc <= CORES_MAX);
    for (; specimen_count < cores.gl_pathc; specimen_count++) {
        struct specimen *specimen = &specimens[specimen_count];
        struct sight_error err;
        *specimen = (struct specimen){
            .memory.read_many = read_damaged,
            .target = sight_target_open_core(cores.gl_pathv[specimen_count], NULL, &err),
            .pages = SIGHT_TABLE(struct page, sizeof(sight_addr)),
        };
        if (!specimen->target)
            fprintf(stderr, "%s\n", err.message);
        REQUIRE(specimen->target && sight_vm_list_threads(specimen->target->vm, &specimen->threads));
    }
    globfree(&cores);
}

struct trial {
    struct specimen *specimen;
    const struct sight_vm_thread *thread;
    unsigned manner;
};

// No blow falls until `aim` is called.
static struct trial begin_trial(const uint8_t *bytes, size_t size)
{
    memset(&damage, 0, sizeof damage);
    if (!specimen_count)
        open_specimens();
    damage.input = sight_cursor_over(bytes, size);
    struct trial trial = { .specimen = &specimens[sight_cursor_fixed(&damage.input, 1) % specimen_count] };
    const struct sight_vm_threads *list = &trial.specimen->threads;
    trial.thread = &list->threads.items[sight_cursor_fixed(&damage.input, 1) % list->threads.count];
    trial.manner = (unsigned)sight_cursor_fixed(&damage.input, 1);
    return trial;
}

// A reader that remembers nothing yet, so that an input does the same each time. NULL when damage forbids it.
static struct sight_vm *copy_vm(struct specimen *specimen)
{
    struct sight_error err;
    return sight_vm_open_copy(&specimen->memory, (uintptr_t)specimen->target->vm, &err);
}
