#include "analysis/naming/shifts.h"

enum {
    MOST_EDITS = 32,
    MOST_COMPARED = 20000000,
};

struct vote {
    int64_t shift;
    uint32_t alike, unlike; // pairs
};

void sight_pairing_init(struct sight_pairing *pairing, const struct sight_sightings *sightings)
{
    *pairing =
        (struct sight_pairing){ .sightings = sightings, .votes = SIGHT_TABLE(struct vote, sizeof(int64_t)) };
}

bool sight_pairing_deinit(struct sight_pairing *pairing)
{
    bool failed = pairing->votes.failed;
    sight_table_deinit(&pairing->votes);
    return !failed;
}

// Forks run different blocks of one file, but hardly different methods of one name.
static bool may_be_one(const struct sight_pairing *pairing, const struct sight_namesake *a,
                       const struct sight_namesake *b)
{
    if (a->paired || b->paired)
        return false;
    return a->line == b->line || !(pairing->blocks ? sight_met_in_era(pairing->sightings, a->seen, b->seen)
                                                   : sight_met_in_process(a->seen, b->seen));
}

// Two thirds of what one of them calls, the other calls too.
static bool are_alike(const struct sight_pairing *pairing, const struct sight_namesake *a,
                      const struct sight_namesake *b)
{
    int fewer = SIGHT_MIN(__builtin_popcountll(a->callees), __builtin_popcountll(b->callees));
    return !pairing->blocks || a->callees == b->callees ||
           (fewer && 3 * __builtin_popcountll(a->callees & b->callees) >= 2 * fewer);
}

// A part of the file in both versions.
struct stretch {
    struct sight_namesakes known, fresh;
    int64_t shift; // of its neighbour
};

// A diff is made because code changed: with as many blocks on each side, they need not call alike.
static bool is_lenient(const struct sight_pairing *pairing, struct stretch stretch)
{
    return stretch.known.count == stretch.fresh.count &&
           sight_sides_of(pairing->sightings, stretch.known.items->seen) == SIGHT_SEEN_EARLIER &&
           sight_sides_of(pairing->sightings, stretch.fresh.items->seen) == SIGHT_SEEN_LATER;
}

static bool beats(struct vote a, struct vote b, int64_t expected)
{
    if (a.alike != b.alike || a.unlike != b.unlike)
        return a.alike != b.alike ? a.alike > b.alike : a.unlike > b.unlike;
    return llabs(a.shift - expected) < llabs(b.shift - expected);
}

static struct vote elect(struct sight_pairing *pairing, struct stretch stretch, bool lenient)
{
    struct vote best = { .shift = stretch.shift };
    sight_table_clear(&pairing->votes);
    SIGHT_EACH (old, &stretch.known) {
        SIGHT_EACH (new, &stretch.fresh) {
            int64_t shift = (int64_t) new->line - old->line;
            bool alike = are_alike(pairing, old, new);
            bool counts = alike || shift == stretch.shift ||
                          (lenient && old - stretch.known.items == new - stretch.fresh.items);
            struct vote *vote =
                counts && may_be_one(pairing, old, new) ? sight_table_upsert(&pairing->votes, &shift) : NULL;
            if (!vote)
                continue;
            ++*(alike ? &vote->alike : &vote->unlike);
            best = beats(*vote, best, stretch.shift) ? *vote : best;
        }
    }
    return best;
}

// The first and the last pair that were made, as indexes; empty for none.
struct extent {
    size_t known_from, known_to, fresh_from, fresh_to;
};

static struct extent pair_at(const struct sight_pairing *pairing, struct stretch stretch, int64_t shift,
                             bool only_alike)
{
    struct extent extent = { 0 };
    for (size_t i = 0, j = 0; i < stretch.known.count && j < stretch.fresh.count;) {
        struct sight_namesake *old = &stretch.known.items[i];
        struct sight_namesake *new = &stretch.fresh.items[j];
        int64_t gap = (int64_t) new->line - old->line - shift;
        if (!gap && may_be_one(pairing, old, new) && (!only_alike || are_alike(pairing, old, new))) {
            new->definition = old->definition;
            old->paired = new->paired = true;
            extent = extent.known_to ? (struct extent){ extent.known_from, i + 1, extent.fresh_from, j + 1 }
                                     : (struct extent){ i, i + 1, j, j + 1 };
        }
        i += gap >= 0;
        j += gap < 0;
    }
    return extent;
}

static struct stretch part_of(struct stretch whole, struct extent extent, int64_t shift)
{
    return (struct stretch){ { whole.known.items + extent.known_from, extent.known_to - extent.known_from },
                             { whole.fresh.items + extent.fresh_from, extent.fresh_to - extent.fresh_from },
                             shift };
}

void sight_pair_namesakes(struct sight_pairing *pairing, struct sight_namesakes known,
                          struct sight_namesakes fresh)
{
    struct stretch pending[MOST_EDITS + 2] = { { known, fresh, 0 } };
    for (size_t next = 0, count = 1; next < count; next++) {
        struct stretch stretch = pending[next];
        uint64_t pairs = (uint64_t)stretch.known.count * stretch.fresh.count;
        if (!pairs || count > MOST_EDITS || pairing->compared + pairs > MOST_COMPARED) {
            pair_at(pairing, stretch, stretch.shift, false);
            continue;
        }
        pairing->compared += pairs;
        struct vote vote = elect(pairing, stretch, !next && is_lenient(pairing, stretch));
        struct extent run = pair_at(pairing, stretch, vote.shift, vote.alike);
        if (!run.known_to)
            continue;
        pair_at(pairing, part_of(stretch, run, vote.shift), vote.shift, false);
        struct stretch above =
            part_of(stretch, (struct extent){ 0, run.known_from, 0, run.fresh_from }, vote.shift);
        // Above code that has not moved, nothing has.
        if (vote.shift)
            pending[count++] = above;
        else
            pair_at(pairing, above, 0, false);
        pending[count++] = part_of(
            stretch, (struct extent){ run.known_to, stretch.known.count, run.fresh_to, stretch.fresh.count },
            vote.shift);
    }
    pair_at(pairing, pending[0], 0, true);
}
