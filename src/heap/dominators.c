// Lengauer and Tarjan's algorithm, with simple path compression and no recursion. Semi-NCA would be shorter,
// but is quadratic on a linked list whose items are also in a Hash.
#include "heap/dominators.h"

// A vertex is an object's number in depth-first order, from 1.
struct vertex {
    uint32_t semi, least; // `least` has the lowest `semi` on the compressed path above
    uint32_t ancestor;    // its parent in the search, until a path is compressed
    uint32_t dominator;   // its parent in the search, then the next in its bucket, then what it says
};

struct search {
    const struct sight_graph *graph;
    uint32_t *numbers; // by object
    uint32_t count;
    struct vertex *vertices;
    uint32_t *source_ends, *sources; // the vertices that refer to each
    SIGHT_ARRAY(uint32_t) path;
};

static const sight_id *references_of(const struct sight_graph *graph, const struct sight_object *object)
{
    return graph->references.items + object->first_reference;
}

// Until it ends, `semi` is a vertex's object, and `least` the number of its references that were followed.
static void number_vertices(struct search *search)
{
    search->numbers[SIGHT_GRAPH_ROOT] = search->count = 1;
    search->vertices[1].semi = SIGHT_GRAPH_ROOT;
    for (uint32_t at = 1; at;) {
        struct vertex *vertex = &search->vertices[at];
        const struct sight_object *object = sight_graph_at(search->graph, vertex->semi);
        sight_id next = 0;
        while (vertex->least < object->reference_count && (!next || search->numbers[next]))
            next = references_of(search->graph, object)[vertex->least++];
        if (next && !search->numbers[next]) {
            search->vertices[++search->count] = (struct vertex){ next, 0, at, at };
            search->numbers[next] = at = search->count;
        } else {
            vertex->semi = vertex->least = at;
            at = vertex->ancestor;
        }
    }
}

// The first pass counts them, and the second fills them in. A vertex's parent is left out.
static void list_sources(struct search *search, bool filling)
{
    for (sight_id id = 1; id <= search->graph->last; id++) {
        const struct sight_object *object = sight_graph_at(search->graph, id);
        uint32_t from = search->numbers[id];
        for (uint32_t i = 0; from && i < object->reference_count; i++) {
            uint32_t to = search->numbers[references_of(search->graph, object)[i]];
            if (search->vertices[to].ancestor == from)
                continue;
            uint32_t place = search->source_ends[to]++;
            if (filling)
                search->sources[place] = from;
        }
    }
}

static bool find_sources(struct search *search)
{
    list_sources(search, false);
    uint32_t total = 0;
    for (uint32_t at = 1; at <= search->count; at++) {
        uint32_t count = search->source_ends[at];
        search->source_ends[at] = total;
        total += count;
    }
    search->sources = calloc((size_t)total + 1, sizeof *search->sources);
    if (search->sources)
        list_sources(search, true);
    return search->sources;
}

// Of the vertices from `at` up that come after `done`, the one with the lowest `semi`.
static uint32_t least_above(struct search *search, uint32_t at, uint32_t done)
{
    struct vertex *vertices = search->vertices;
    size_t depth = 0;
    for (uint32_t up = at; vertices[up].ancestor > done; up = vertices[up].ancestor)
        search->path.items[depth++] = up;
    while (depth) {
        struct vertex *vertex = &vertices[search->path.items[--depth]];
        const struct vertex *above = &vertices[vertex->ancestor];
        if (vertices[above->least].semi < vertices[vertex->least].semi)
            vertex->least = above->least;
        vertex->ancestor = above->ancestor;
    }
    return vertices[at].least;
}

static bool find_dominators(struct search *search)
{
    struct vertex *vertices = search->vertices;
    uint32_t *buckets = calloc((size_t)search->count + 1, sizeof *buckets);
    if (!buckets)
        return false;
    for (uint32_t at = search->count; at; at--) {
        for (uint32_t waiting = buckets[at], next; waiting; waiting = next) {
            next = vertices[waiting].dominator;
            uint32_t least = least_above(search, waiting, at);
            vertices[waiting].dominator = vertices[least].semi < at ? least : at;
        }
        uint32_t semi = vertices[at].dominator;
        for (uint32_t i = search->source_ends[at - 1]; i < search->source_ends[at]; i++) {
            uint32_t source = search->sources[i];
            uint32_t candidate = source <= at ? source : vertices[least_above(search, source, at)].semi;
            semi = SIGHT_MIN(semi, candidate);
        }
        vertices[at].semi = semi;
        vertices[at].dominator = buckets[semi];
        buckets[semi] = at;
    }
    free(buckets);
    for (uint32_t at = 2; at <= search->count; at++) {
        if (vertices[at].dominator != vertices[at].semi)
            vertices[at].dominator = vertices[vertices[at].dominator].dominator;
    }
    return true;
}

static uint64_t *add_up(const struct search *search)
{
    const struct sight_graph *graph = search->graph;
    uint64_t *retained = calloc((size_t)graph->last + 1, sizeof *retained);
    uint32_t *objects = search->path.items; // by vertex
    if (!retained)
        return NULL;
    for (sight_id id = 1; id <= graph->last; id++) {
        objects[search->numbers[id]] = id;
        retained[id] = search->numbers[id] ? sight_graph_at(graph, id)->bytes : 0;
    }
    for (uint32_t at = search->count; at > 1; at--)
        retained[objects[search->vertices[at].dominator]] += retained[objects[at]];
    return retained;
}

uint64_t *sight_retained_bytes(const struct sight_graph *graph)
{
    size_t count = (size_t)graph->last + 1;
    struct search search = { .graph = graph,
                             .numbers = calloc(count, sizeof *search.numbers),
                             .vertices = calloc(count, sizeof *search.vertices),
                             .source_ends = calloc(count, sizeof *search.source_ends) };
    bool whole =
        search.numbers && search.vertices && search.source_ends && SIGHT_RESERVE(&search.path, count);
    if (whole)
        number_vertices(&search);
    whole = whole && find_sources(&search) && find_dominators(&search);
    free(search.sources);
    free(search.source_ends);
    uint64_t *retained = whole ? add_up(&search) : NULL;
    free(search.numbers);
    free(search.vertices);
    SIGHT_FREE(&search.path);
    return retained;
}
