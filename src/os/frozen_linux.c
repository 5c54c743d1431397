#include "os/frozen.h"

#include <string.h>
#include <sys/socket.h>

#include "base/buffer.h"
#include "base/version.h"

enum {
    PAGES_KEPT = 8192
};

struct page {
    sight_addr address;
    bool asked, present;
    uint8_t bytes[SIGHT_FROZEN_PAGE_BYTES];
};

static const uint8_t *page_at(struct sight_frozen *frozen, sight_addr address)
{
    if (frozen->pages.last == PAGES_KEPT)
        sight_table_clear(&frozen->pages);
    struct page *page = sight_table_upsert(&frozen->pages, &address);
    if (page && !page->asked) {
        page->asked = true;
        page->present = send(frozen->socket, &address, sizeof address, MSG_NOSIGNAL) == sizeof address &&
                        recv(frozen->socket, page->bytes, sizeof page->bytes, 0) == sizeof page->bytes;
    }
    return page && page->present ? page->bytes : NULL;
}

static bool read_one(struct sight_frozen *frozen, struct sight_read read)
{
    for (size_t done = 0; done < read.size;) {
        size_t offset = (read.address + done) % SIGHT_FROZEN_PAGE_BYTES;
        size_t size = SIGHT_MIN(read.size - done, SIGHT_FROZEN_PAGE_BYTES - offset);
        const uint8_t *page = page_at(frozen, read.address + done - offset);
        if (!page)
            return false;
        memcpy((uint8_t *)read.into + done, page + offset, size);
        done += size;
    }
    return true;
}

static size_t read_many(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    size_t done = 0;
    while (done < count && read_one((struct sight_frozen *)memory, reads[done]))
        done++;
    return done;
}

static bool receive_mappings(struct sight_frozen *frozen)
{
    struct sight_buffer text = { 0 };
    char piece[SIGHT_FROZEN_PAGE_BYTES];
    for (ssize_t size; (size = recv(frozen->socket, piece, sizeof piece, 0)) > 0 && piece[0];)
        sight_buffer_append(&text, piece, (size_t)size);
    bool parsed = sight_mappings_parse(&frozen->mappings, sight_buffer_string(&text)) && !text.failed;
    sight_buffer_deinit(&text);
    return parsed;
}

bool sight_frozen_open(struct sight_frozen *frozen, int socket, struct sight_error *err)
{
    *frozen = (struct sight_frozen){ .memory.read_many = read_many,
                                     .pages = SIGHT_TABLE(struct page, sizeof(sight_addr)),
                                     .socket = socket };
    struct sight_crash *crash = &frozen->crash;
    ssize_t size = recv(socket, crash, sizeof *crash, MSG_TRUNC);
    if (size < 0)
        return sight_fail(err, SIGHT_USAGE, SIGHT_CRASH_ARGUMENT " is only for a process that crashes");
    if (size != sizeof *crash || strncmp(crash->version, SIGHT_VERSION, sizeof crash->version) != 0)
        return sight_fail(err, SIGHT_UNSUPPORTED,
                          "no crash report: the process runs another rbsight release");
    crash->path[sizeof crash->path - 1] = '\0';
    return receive_mappings(frozen) || sight_fail_memory(err);
}

void sight_frozen_close(struct sight_frozen *frozen)
{
    sight_mappings_deinit(&frozen->mappings);
    sight_table_deinit(&frozen->pages);
}
