#include "record/rotation.h"

#include "record/upkeep.h"

enum {
    FILES_AT_LEAST = 8,
    FILE_BYTES_MAX = 8 << 20,         // still quick to open
    LEAST_ROLLED_BYTES = 1000 * 1000, // a smaller spool has no room for roll-ups beside its periods
};

bool sight_period_is_full(uint64_t bytes, uint64_t max_bytes)
{
    return bytes >= SIGHT_MIN(max_bytes / FILES_AT_LEAST, (uint64_t)FILE_BYTES_MAX);
}

bool sight_rotation_check(const struct sight_rotation *rotation, struct sight_error *err)
{
    struct sight_appender file;
    sight_upkeep_prepare();
    if (!sight_spool_begin(rotation->directory, NULL, &file, err))
        return false;
    sight_spool_end(&file);
    return true;
}

static void finish_file(struct sight_rotation *rotation)
{
    if (rotation->period == SIGHT_PERIOD_WRITTEN)
        sight_spool_end(&rotation->file);
}

bool sight_rotation_write(struct sight_rotation *rotation, const char *tag, struct sight_buffer *chunks,
                          struct sight_error *err)
{
    rotation->has_tags |= tag != NULL;
    if (rotation->period == SIGHT_PERIOD_EMPTY &&
        sight_spool_begin(rotation->directory, tag, &rotation->file, err))
        rotation->period = SIGHT_PERIOD_WRITTEN;
    if (rotation->period == SIGHT_PERIOD_WRITTEN && sight_appender_write(&rotation->file, chunks, err))
        return true;
    finish_file(rotation);
    rotation->period = SIGHT_PERIOD_LOST;
    return false;
}

uint64_t sight_rotation_kept_bytes(const struct sight_rotation *rotation)
{
    return rotation->max_bytes - rotation->max_bytes / FILES_AT_LEAST;
}

size_t sight_rotation_end_period(struct sight_rotation *rotation)
{
    finish_file(rotation);
    rotation->period = SIGHT_PERIOD_EMPTY;
    if (rotation->has_tags || rotation->max_bytes < LEAST_ROLLED_BYTES)
        return sight_spool_trim(rotation->directory, sight_rotation_kept_bytes(rotation));
    return sight_upkeep_make_room(rotation->directory, rotation->max_bytes,
                                  sight_rotation_kept_bytes(rotation));
}

void sight_rotation_forked(struct sight_rotation *rotation)
{
    rotation->file.path = NULL;
    if (rotation->period == SIGHT_PERIOD_WRITTEN)
        sight_appender_close(&rotation->file);
    rotation->period = SIGHT_PERIOD_EMPTY;
}
