#include "history/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/words.h"
#include "record/spool.h"

enum {
    MOST_LISTINGS = 10
};

struct listing {
    struct dirent **entries;
    int count;
};

static int is_recording(const struct dirent *entry)
{
    const char *suffix = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && suffix && strcmp(suffix, ".rbsight") == 0 && entry->d_type != DT_DIR;
}

static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void forget(struct listing *listing)
{
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free((void *)listing->entries);
    *listing = (struct listing){ 0 };
}

static uint64_t hash_roll_ups(const struct listing *listing)
{
    uint64_t hash = 0;
    for (int i = 0; i < listing->count; i++) {
        const char *name = listing->entries[i]->d_name;
        hash += sight_spool_is_rolled(name) ? sight_hash(name, strlen(name)) : 0;
    }
    return hash;
}

// A listing that a roll-up overtakes may miss both the new file and those that it replaces. The next has the
// new one.
static bool list(const char *directory, struct listing *listing, struct sight_error *err)
{
    for (size_t listings = 0; listings < MOST_LISTINGS; listings++) {
        struct listing next = { 0 };
        next.count = scandir(directory, &next.entries, is_recording, by_name);
        if (next.count < 0)
            return sight_fail_errno(err, "cannot read the directory %s", directory);
        bool settled = listings && hash_roll_ups(listing) == hash_roll_ups(&next);
        forget(settled ? &next : listing);
        if (settled)
            return true;
        *listing = next;
    }
    return true;
}

static bool add(struct sight_inputs *inputs, const char *directory, const char *name)
{
    struct sight_input input = { .listed = directory != NULL };
    const char *slash = directory && directory[strlen(directory) - 1] != '/' ? "/" : "";
    if (asprintf(&input.path, "%s%s%s", directory ? directory : "", slash, name) < 0)
        return false;
    if (SIGHT_PUSH(&inputs->files, input))
        return true;
    free(input.path);
    return false;
}

static bool add_directory(struct sight_inputs *inputs, const char *directory, struct sight_error *err)
{
    struct listing listing = { 0 };
    bool whole = list(directory, &listing, err);
    if (whole && !listing.count) {
        sight_fail(err, SIGHT_NOT_FOUND, "the directory %s has no recordings", directory);
        whole = sight_advise(err, "Only the files directly in it that end in .rbsight are read.");
    }
    for (int i = 0; whole && i < listing.count; i++)
        whole = add(inputs, directory, listing.entries[i]->d_name) || sight_fail_memory(err);
    forget(&listing);
    return whole;
}

bool sight_inputs_init(struct sight_inputs *inputs, char *const *operands, size_t count,
                       struct sight_error *err)
{
    *inputs = (struct sight_inputs){ 0 };
    bool whole = true;
    for (size_t i = 0; whole && i < count; i++) {
        struct stat status;
        if (strcmp(operands[i], "-") != 0 && stat(operands[i], &status) == 0 && S_ISDIR(status.st_mode))
            whole = add_directory(inputs, operands[i], err);
        else
            whole = add(inputs, NULL, operands[i]) || sight_fail_memory(err);
    }
    return whole;
}

void sight_inputs_deinit(struct sight_inputs *inputs)
{
    SIGHT_EACH (input, &inputs->files)
        free(input->path);
    SIGHT_FREE(&inputs->files);
}

struct series {
    uint64_t writer; // a hash of its periods' directory, host and pid
    struct sight_input *last;
    uint64_t last_made_ns;
};

// A period's file is made some time after it begins, so it lies between the making of the one before and of
// the one after. A roll-up's name has its span.
static void place_by_names(struct sight_inputs *inputs)
{
    struct sight_table all_series = SIGHT_TABLE(struct series, sizeof(uint64_t));
    SIGHT_EACH (input, &inputs->files) {
        const char *name = sight_base_name(input->path);
        struct sight_spool_name facts;
        input->survey.span = SIGHT_ALL_TIME;
        if (!input->listed || !sight_spool_read_name(name, &facts))
            continue;
        if (facts.until_ns) {
            input->survey.span = (struct sight_span){ facts.made_ns, facts.until_ns };
            continue;
        }
        struct series *series = sight_table_upsert(
            &all_series, &(uint64_t){ sight_hash(input->path, (size_t)(name - input->path)) ^ facts.writer });
        if (!series)
            continue;
        if (series->last && series->last_made_ns <= facts.made_ns) {
            series->last->survey.span.to_ns = facts.made_ns + SIGHT_SECOND;
            input->survey.span.from_ns = series->last_made_ns;
        }
        series->last = input;
        series->last_made_ns = facts.made_ns;
    }
    sight_table_deinit(&all_series);
}

void sight_inputs_survey(struct sight_inputs *inputs, struct sight_input *input)
{
    if (input->surveyed)
        return;
    input->surveyed = true;
    input->survey = (struct sight_survey){ 0 };
    if (strcmp(input->path, "-") == 0 || sight_survey_file(&input->survey, input->path, false, NULL))
        return;
    inputs->vanished |= input->listed && errno == ENOENT && lstat(input->path, &(struct stat){ 0 }) != 0;
    // To read it says why it cannot be.
    input->unreadable = true;
}

bool sight_inputs_cover(struct sight_inputs *inputs, struct sight_span *covered)
{
    place_by_names(inputs);
    *covered = (struct sight_span){ UINT64_MAX, 0 };
    SIGHT_EACH (input, &inputs->files) {
        const struct sight_span *span = &input->survey.span;
        if (span->from_ns < covered->from_ns || span->to_ns == UINT64_MAX)
            sight_inputs_survey(inputs, input);
        if (input->unreadable || (!span->to_ns && !input->listed))
            return false;
        if (span->to_ns && (input->surveyed || sight_spool_is_rolled(input->path)))
            *covered = (struct sight_span){ SIGHT_MIN(covered->from_ns, span->from_ns),
                                            SIGHT_MAX(covered->to_ns, span->to_ns) };
    }
    return covered->to_ns != 0;
}

uint64_t sight_inputs_version(char *const *operands, size_t count)
{
    struct sight_inputs inputs;
    uint64_t version = sight_inputs_init(&inputs, operands, count, NULL);
    for (size_t i = 0; version && i < inputs.files.count; i++) {
        const struct sight_input *input = &inputs.files.items[i];
        struct stat status;
        if (strcmp(input->path, "-") == 0 || stat(input->path, &status) != 0 || !S_ISREG(status.st_mode)) {
            version = input->listed ? version : 0;
            continue;
        }
        uint64_t facts[] = { version, status.st_ino, (uint64_t)status.st_size,
                             (uint64_t)status.st_mtim.tv_sec, (uint64_t)status.st_mtim.tv_nsec };
        version = sight_hash(facts, sizeof facts) | 1;
    }
    sight_inputs_deinit(&inputs);
    return version;
}
