#include "history/roll_up.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "history/rolled_file.h"
#include "history/survey.h"
#include "record/spool.h"
#include "record/succession.h"

enum {
    // In 64ths of the directory's bound, each of which is a roll-up's size.
    SHARES = 64,
    SHARES_LEFT = 40,   // once it is done
    SHARES_ROLLED = 24, // that roll-ups may take
    MOST_AT_ONCE = 256, // recordings; each holds a descriptor
};

static const double DAY_NS = 86400e9;

struct recording {
    char *name, *path;
    struct sight_spool_name facts;
    uint64_t bytes;
    bool rolled;
    bool passed_over; // it cannot be rolled up now
};

// Recordings that have been claimed, and are alike in who may read them and who has had them.
struct group {
    char *names[MOST_AT_ONCE], *paths[MOST_AT_ONCE];
    int claims[MOST_AT_ONCE];
    size_t count;
    uint64_t bytes, receipts;
    uid_t owner;
    gid_t group;
};

struct spool {
    const char *directory;
    int fd;
    uint64_t share_bytes;
    struct sight_spool_names names;
    SIGHT_ARRAY(struct recording) recordings; // the oldest first
    uint64_t bytes, rolled_bytes;
};

static void forget(struct spool *spool)
{
    SIGHT_EACH (recording, &spool->recordings)
        free(recording->path);
    SIGHT_FREE(&spool->recordings);
    sight_spool_names_deinit(&spool->names);
    spool->bytes = spool->rolled_bytes = 0;
}

static bool look(struct spool *spool, struct sight_error *err)
{
    forget(spool);
    if (!sight_spool_list(spool->directory, &spool->names, err))
        return false;
    SIGHT_EACH (name, &spool->names) {
        struct recording recording = { .name = *name, .rolled = sight_spool_is_rolled(*name) };
        if (!SIGHT_RESERVE(&spool->recordings, spool->recordings.count + 1) ||
            asprintf(&recording.path, "%s/%s", spool->directory, *name) < 0)
            return sight_fail_memory(err);
        // A slow request's file has a tag, and is worth something only as it is.
        recording.passed_over = !sight_spool_read_name(*name, &recording.facts);
        recording.bytes = sight_spool_bytes_taken(recording.path);
        spool->bytes += recording.bytes;
        spool->rolled_bytes += recording.rolled ? recording.bytes : 0;
        spool->recordings.items[spool->recordings.count++] = recording;
    }
    return true;
}

static bool join(struct group *group, const struct spool *spool, const struct recording *recording)
{
    int claim = recording->passed_over || group->count == MOST_AT_ONCE
                    ? -1
                    : sight_spool_claim(spool->directory, recording->name);
    if (claim < 0)
        return false;
    struct stat status;
    struct sight_survey survey;
    uint64_t receipts;
    if (fstat(claim, &status) != 0 || (status.st_uid != geteuid() && geteuid() != 0) ||
        !sight_spool_receipts(spool->directory, recording->name, &receipts) ||
        (group->count && (receipts != group->receipts || status.st_uid != group->owner)) ||
        !sight_survey_file(&survey, recording->path, false, NULL) || !survey.readable) {
        sight_spool_release(claim);
        return false;
    }
    group->names[group->count] = recording->name;
    group->paths[group->count] = recording->path;
    group->claims[group->count++] = claim;
    group->bytes += recording->bytes;
    group->receipts = receipts;
    group->owner = status.st_uid;
    group->group = status.st_gid;
    return true;
}

static void release(struct group *group)
{
    while (group->count)
        sight_spool_release(group->claims[--group->count]);
    group->bytes = 0;
}

static void gather_periods(struct group *group, const struct spool *spool)
{
    uint64_t excess_bytes = SIGHT_EXCESS(spool->bytes, SHARES_LEFT * spool->share_bytes);
    SIGHT_EACH (recording, &spool->recordings) {
        if (excess_bytes && !recording->rolled && group->bytes < excess_bytes + spool->share_bytes)
            join(group, spool, recording);
    }
}

// What is lost in merging two neighbours: their span, against one that grows with age. The first day keeps
// most of the roll-ups, however far back the rest reach.
static double loss_of(const struct recording *older, const struct recording *newer, uint64_t now_ns)
{
    uint64_t until_ns = SIGHT_MAX(older->facts.until_ns, newer->facts.until_ns);
    double days = (double)SIGHT_EXCESS(now_ns, until_ns) / DAY_NS;
    return (double)SIGHT_EXCESS(until_ns, older->facts.made_ns) / ((0.25 + days) * (1 + days * days));
}

// The one that is least lost in with its next; NULL when no two are left. `*next` gets that.
static struct recording *find_cheapest(const struct spool *spool, struct recording **next)
{
    uint64_t now_ns = spool->recordings.items[spool->recordings.count - 1].facts.made_ns;
    struct recording *cheapest = NULL;
    struct recording *older = NULL;
    double least = INFINITY;
    SIGHT_EACH (newer, &spool->recordings) {
        if (!newer->rolled || newer->passed_over)
            continue;
        if (older && loss_of(older, newer, now_ns) < least) {
            least = loss_of(older, newer, now_ns);
            cheapest = older;
            *next = newer;
        }
        older = newer;
    }
    return cheapest;
}

static void gather_roll_ups(struct group *group, struct spool *spool)
{
    struct recording *next = NULL;
    for (struct recording *older;
         spool->rolled_bytes > SHARES_ROLLED * spool->share_bytes && (older = find_cheapest(spool, &next));) {
        if (join(group, spool, older) && join(group, spool, next))
            return;
        (group->count ? next : older)->passed_over = true;
        release(group);
    }
}

static bool replace(const struct spool *spool, const struct group *group, struct sight_error *err)
{
    struct sight_buffer contents = { 0 };
    struct sight_buffer name = { 0 };
    struct sight_span span;
    bool done = sight_rolled_file_make(group->paths, group->count, spool->share_bytes, &contents, &span, err);
    if (done) {
        sight_spool_name_rolled(&name, span.from_ns, span.to_ns,
                                (uint32_t)sight_hash(contents.bytes, contents.size));
        struct sight_succession succession = {
            sight_buffer_string(&name), &contents, group->names, group->count, group->owner, group->group
        };
        done = (!name.failed || sight_fail_memory(err)) &&
               sight_succession_commit(spool->fd, spool->directory, &succession, err);
    }
    sight_buffer_deinit(&contents);
    sight_buffer_deinit(&name);
    return done;
}

// Each round leaves fewer periods, or as many and fewer roll-ups.
static bool make_room(struct spool *spool, struct sight_roll_up_outcome *outcome, struct sight_error *err)
{
    for (struct group group = { 0 };;) {
        gather_roll_ups(&group, spool);
        bool merges = group.count != 0;
        if (!merges)
            gather_periods(&group, spool);
        size_t count = group.count;
        bool done = !count || replace(spool, &group, err);
        release(&group);
        if (!count || !done || !look(spool, err))
            return !count;
        *(merges ? &outcome->roll_ups : &outcome->periods) += count;
    }
}

bool sight_directory_roll_up(const char *directory, uint64_t max_bytes, struct sight_roll_up_outcome *outcome,
                             struct sight_error *err)
{
    struct spool spool = { directory, sight_succession_begin(directory, err),
                           .share_bytes = max_bytes / SHARES };
    bool done = spool.fd >= 0 && look(&spool, err);
    *outcome = (struct sight_roll_up_outcome){ .bytes_before = spool.bytes };
    done = done && (spool.bytes <= sight_roll_up_due_bytes(max_bytes) || make_room(&spool, outcome, err));
    outcome->bytes_after = spool.bytes;
    forget(&spool);
    if (spool.fd >= 0)
        close(spool.fd);
    return done;
}
