#include "native/code.h"

#include <string.h>

#include "base/clock.h"
#include "native/machine.h"
#include "native/site.h"

enum {
    RESERVE_BYTES_MIN = 1 << 20,
    ARENA_BYTES = 64 << 20,
    HEADER_BYTES = 1024, // with the program headers and the build id
    READING_SHARE = 20,  // reading the mappings takes at most one part in this many of the time
};

static const uint64_t CHECK_INTERVAL_NS = 10 * SIGHT_MS;
static const uint64_t READING_CREDIT_NS = 2 * SIGHT_SECOND;

struct learned_role {
    sight_addr function;
    enum sight_role role;
};

bool sight_code_map_init(struct sight_code_map *map, struct sight_memory *memory,
                         const struct sight_mappings *mappings, struct sight_catalog *catalog)
{
    *map = (struct sight_code_map){
        .memory = memory,
        .catalog = catalog,
        .mappings.pid = mappings->pid,
        .mappings_fresh = !mappings->pid,
        .sites = SIGHT_TABLE(struct sight_code_site, sizeof(sight_addr)),
        .learned_roles = SIGHT_TABLE(struct learned_role, sizeof(sight_addr)),
    };
    SIGHT_EACH (mapping, &mappings->list) {
        if (!sight_mappings_add(&map->mappings, *mapping, mapping->path, strlen(mapping->path)))
            return false;
        map->mappings.list.items[map->mappings.list.count - 1].deleted = mapping->deleted;
    }
    return true;
}

static void module_deinit(struct sight_module *module)
{
    sight_binary_destroy(module->binary);
    free(module->path);
}

void sight_code_map_deinit(struct sight_code_map *map)
{
    SIGHT_EACH (module, &map->modules)
        module_deinit(module);
    SIGHT_FREE(&map->modules);
    sight_mappings_deinit(&map->mappings);
    sight_table_deinit(&map->sites);
    sight_table_deinit(&map->learned_roles);
}

// 0 when it cannot be read.
static uint64_t hash_header(struct sight_code_map *map, sight_addr header)
{
    uint8_t bytes[HEADER_BYTES];
    return sight_memory_read(map->memory, header, bytes, sizeof bytes) ? sight_hash(bytes, sizeof bytes) : 0;
}

static void drop_module(struct sight_code_map *map, struct sight_module *module)
{
    for (sight_id id = 1; id <= map->sites.last; id++) {
        struct sight_code_site *site = sight_code_site_at(map, id);
        if (site->address >= module->start && site->address < module->end)
            site->valid = false;
    }
    module_deinit(module);
    *module = map->modules.items[--map->modules.count];
}

static bool is_anonymous(const struct sight_mapping *mapping)
{
    return !mapping->path[0] || strncmp(mapping->path, "[anon:", 6) == 0;
}

// Generated code has no header to check, but a library may have taken its place.
static void drop_overlaid_regions(struct sight_code_map *map)
{
    for (size_t i = map->modules.count; i--;) {
        struct sight_module *module = &map->modules.items[i];
        bool overlaid = false;
        SIGHT_EACH (mapping, &map->mappings.list)
            overlaid |= !module->header && mapping->start < module->end && mapping->end > module->start &&
                        !is_anonymous(mapping);
        if (overlaid)
            drop_module(map, module);
    }
}

static bool read_mappings(struct sight_code_map *map)
{
    uint64_t now_ns = sight_now_ns();
    if (map->mappings_fresh || now_ns < map->read_after_ns)
        return map->mappings_fresh;
    uint64_t cpu_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    map->mappings_fresh = sight_mappings_read(&map->mappings, map->mappings.pid, NULL);
    drop_overlaid_regions(map);
    map->mappings_stale = false;
    map->read_ns = now_ns;
    map->read_after_ns = SIGHT_MAX(map->read_after_ns, SIGHT_EXCESS(now_ns, READING_CREDIT_NS)) +
                         (sight_clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * READING_SHARE;
    return map->mappings_fresh;
}

void sight_code_map_refresh(struct sight_code_map *map)
{
    map->mappings_fresh = !map->mappings.pid;
    uint64_t now_ns = sight_now_ns();
    if (!map->mappings.pid || now_ns - map->checked_ns < CHECK_INTERVAL_NS)
        return;
    map->checked_ns = now_ns;
    if (map->mappings_stale && now_ns - map->read_ns > SIGHT_SECOND)
        read_mappings(map);
    for (size_t i = map->modules.count; i--;) {
        struct sight_module *module = &map->modules.items[i];
        // Ruby never unloads its own VM.
        if (module->header && !(module->binary && sight_binary_holds_vm(module->binary)) &&
            hash_header(map, module->header) != module->header_hash)
            drop_module(map, module);
    }
}

static struct sight_module *known_module(const struct sight_code_map *map, sight_addr address)
{
    SIGHT_EACH (module, &map->modules) {
        if (address >= module->start && address < module->end)
            return module;
    }
    return NULL;
}

static bool continues_region(const struct sight_mapping *low, const struct sight_mapping *high)
{
    return low->end == high->start && strcmp(low->path, high->path) == 0;
}

// A JIT reserves one region and grows into it, and makes pages writable instead of executable while it adds
// to them. So its code is a run of anonymous mappings, up to the part that nothing may touch yet.
static bool find_generated(const struct sight_mappings *mappings, const struct sight_mapping *mapping,
                           struct sight_module *module)
{
    const struct sight_mapping *first = mapping;
    const struct sight_mapping *last = mapping;
    const struct sight_mapping *end = mappings->list.items + mappings->list.count;
    while (first > mappings->list.items && continues_region(first - 1, first) && first[-1].executable)
        first--;
    while (last + 1 < end && continues_region(last, last + 1) && (last[1].executable || !last[1].readable) &&
           last->readable)
        last++;
    module->start = first->start;
    module->end = last->end;
    // All of it may be writable just now. An arena of malloc's looks the same, but for its alignment.
    return first->executable || strstr(mapping->path, "jit_reserve_addr_space") ||
           (mapping->writable && !last->readable && last->end - last->start >= RESERVE_BYTES_MIN &&
            mapping->start % ARENA_BYTES);
}

static struct sight_module *add_module(struct sight_code_map *map, sight_addr address)
{
    // Another library may stand where the last reading saw one, so nothing is opened on its word.
    const struct sight_mapping *mapping =
        read_mappings(map) ? sight_mappings_find(&map->mappings, address) : NULL;
    if (!mapping)
        return NULL;
    struct sight_module module = { .start = mapping->start, .end = mapping->end, .offset = mapping->offset };
    if (is_anonymous(mapping) ? !find_generated(&map->mappings, mapping, &module) : !mapping->executable)
        return NULL;
    if (!is_anonymous(mapping)) {
        const struct sight_mapping *base = sight_mappings_base(&map->mappings, mapping);
        module.header = (base ? base : mapping)->start;
        module.header_hash = hash_header(map, module.header);
        module.binary = sight_binary_open(&map->mappings, mapping, map->memory);
    }
    module.path = strdup(module.header ? mapping->path : "");
    if (module.path && SIGHT_PUSH(&map->modules, module))
        return &map->modules.items[map->modules.count - 1];
    module_deinit(&module);
    return NULL;
}

void sight_code_map_preload(struct sight_code_map *map, sight_addr address)
{
    if (!known_module(map, address))
        add_module(map, address);
}

sight_id sight_code_map_site(struct sight_code_map *map, sight_addr address)
{
    sight_id id = sight_table_find(&map->sites, &address);
    if (id && sight_code_site_at(map, id)->valid)
        return id;
    const struct sight_module *module = known_module(map, address);
    if (!module)
        module = add_module(map, address);
    if (!module || !(id = sight_table_intern(&map->sites, &address)))
        return 0;

    struct sight_code_site *site = sight_code_site_at(map, id);
    *site = (struct sight_code_site){ .address = address, .valid = true };
    sight_code_site_describe(site, module, map->catalog, map->all_frames);
    map->lookups++;
    uint8_t first_code[4];
    site->links_frames = !module->header &&
                         sight_memory_read(map->memory, module->start, first_code, sizeof first_code) &&
                         sight_code_links_frames(first_code);
    sight_id learned = sight_table_find(&map->learned_roles, &site->function);
    if (learned)
        site->role = ((struct learned_role *)sight_table_row(&map->learned_roles, learned))->role;
    return id;
}

bool sight_code_map_may_hold(const struct sight_code_map *map, sight_addr address)
{
    const struct sight_mapping *mapping = sight_mappings_find(&map->mappings, address);
    return (mapping && mapping->executable) || known_module(map, address);
}

bool sight_code_map_is_stub(struct sight_code_map *map, sight_addr address, sight_addr function)
{
    uint8_t code[SIGHT_STUB_BYTES];
    return known_module(map, address) != known_module(map, function) &&
           sight_memory_read(map->memory, address, code, sizeof code) && sight_code_is_stub(code);
}

uint64_t sight_code_map_function_size(const struct sight_code_map *map, const struct sight_code_site *site)
{
    const struct sight_module *module = known_module(map, site->address);
    uint64_t address;
    if (!module || !module->binary ||
        !sight_binary_address(module->binary, site->address - module->start + module->offset, &address))
        return 0;
    struct sight_range function = sight_binary_function(module->binary, address);
    return SIGHT_EXCESS(function.end, function.start);
}

void sight_code_map_assign_role(struct sight_code_map *map, sight_addr function, enum sight_role role)
{
    struct learned_role *learned = function ? sight_table_upsert(&map->learned_roles, &function) : NULL;
    if (!learned)
        return;
    learned->role = role;
    for (sight_id id = 1; id <= map->sites.last; id++) {
        if (sight_code_site_at(map, id)->function == function)
            sight_code_site_at(map, id)->role = role;
    }
}
