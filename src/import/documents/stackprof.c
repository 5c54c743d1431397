#include "import/documents/stackprof.h"

#include <stdio.h>

static bool read_methods(struct sight_stackprof *dump, const struct sight_node *frames)
{
    struct sight_catalog *catalog = &dump->import->profile->catalog;
    for (size_t i = 0; i < sight_node_pairs(frames); i++) {
        uint64_t address = sight_node_index(&frames->children[2 * i]);
        struct sight_stackprof_method *method = sight_table_upsert(&dump->methods, &address);
        if (!method)
            return false;
        const struct sight_node *facts = method->facts = &frames->children[2 * i + 1];
        method->function =
            sight_document_function(catalog, sight_node_get(facts, "name"), sight_node_get(facts, "file"),
                                    sight_node_get(facts, "line"));
    }
    return true;
}

// `raw` repeats a depth, that many methods from the root, and a count. `lines` is laid out alike.
static bool read_stacks(struct sight_stackprof *dump, const struct sight_node *raw,
                        const struct sight_node *lines, struct sight_error *err)
{
    for (size_t at = 0; at < sight_node_length(raw);) {
        uint64_t depth = sight_node_index(sight_node_at(raw, at++));
        if (depth >= sight_node_length(raw) - at)
            return sight_fail(err, SIGHT_INVALID, "the raw samples of the stackprof dump end within a stack");
        sight_id stack = 0;
        for (size_t i = 0; i < depth; i++, at++) {
            uint64_t address = sight_node_index(sight_node_at(raw, at));
            sight_id frame = sight_stackprof_frame(dump, sight_table_find(&dump->methods, &address),
                                                   sight_node_index(sight_node_at(lines, at)));
            if (!sight_document_push(dump->import, &stack, i, frame, err))
                return false;
        }
        if (!sight_stackprof_add(dump, stack, sight_node_number(sight_node_at(raw, at++)), err))
            return false;
    }
    return true;
}

static void describe(struct sight_profile *profile, const struct sight_node *root)
{
    char note[200];
    sight_id mode = sight_node_intern(sight_node_get(root, "mode"), &profile->catalog);
    snprintf(
        note, sizeof note,
        "stackprof counts samples, which are not shown as time. Its mode was %.10s, and its interval %.0f.",
        sight_string(&profile->catalog, mode), sight_node_number(sight_node_get(root, "interval")));
    uint64_t missed = sight_node_index(sight_node_get(root, "missed_samples"));
    if (missed && missed <= UINT32_MAX)
        sight_profile_add_loss(profile, "missed by stackprof", missed);
    sight_profile_add_note(profile, note);
}

bool sight_stackprof_read(const struct sight_import *import, const struct sight_node *root,
                          struct sight_error *err)
{
    struct sight_stackprof dump = { import, SIGHT_TABLE(struct sight_stackprof_method, sizeof(uint64_t)),
                                    .thread = sight_import_thread(import, 0, 0, 0, true) };
    const struct sight_node *raw = sight_node_get(root, "raw");
    describe(import->profile, root);
    bool done =
        ((dump.thread && read_methods(&dump, sight_node_get(root, "frames"))) || sight_fail_memory(err)) &&
        (sight_node_length(raw) ? read_stacks(&dump, raw, sight_node_get(root, "raw_lines"), err)
                                : sight_stackprof_estimate_stacks(&dump, err));
    // Those that had no frame are in the sum alone.
    double rest = sight_node_number(sight_node_get(root, "samples")) - dump.total;
    done = done && (rest <= 0 || sight_stackprof_add(&dump, 0, rest, err));
    sight_table_deinit(&dump.methods);
    return done;
}
