#include "vm/layout.h"

#include <ctype.h>
#include <string.h>

static bool is_release_of(const char *version, const char *minor)
{
    size_t length = strlen(minor);
    return strncmp(version, minor, length) == 0 && !isdigit((unsigned char)version[length]);
}

bool sight_layout_find(const char *version, enum sight_vm_machine machine, struct sight_layout *layout)
{
    size_t column = 0;
    while (column + 1 < sight_layout_version_count && !is_release_of(version, sight_layout_versions[column]))
        column++;
    for (size_t i = 0; i < sight_layout_row_count; i++) {
        const struct sight_layout_row *row = &sight_layout_rows[i];
        if (!row->aarch64_only || machine == SIGHT_VM_AARCH64)
            memcpy((char *)layout + row->member, &row->values[column], sizeof(int32_t));
    }
    return is_release_of(version, sight_layout_versions[column]);
}
