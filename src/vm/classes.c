// The names of classes and modules. They are fields from Ruby 3.3 on, and hidden instance variables before.
#include "vm/reader.h"

enum {
    IVARS_MAX = 4096,
    SHAPE_ID_SHIFT = 32, // shape.h: the upper half of the flags
    SYMBOL_ID_SHIFT = 8, // of a static Symbol, which has SYMBOL_TAG below
    SYMBOL_TAG = 0x0c,
};

static const char *const ivar_names[SIGHT_IVARS] = {
    [SIGHT_IVAR_PATH] = "__classpath__",
    [SIGHT_IVAR_ID] = "__classid__",
    [SIGHT_IVAR_ATTACHED] = "__attached__",
};

struct class_header {
    uint64_t flags;
    sight_addr extension;
    bool singleton;
};

// st.c. A deleted entry has a hash of all ones.
struct hash_entry {
    uint64_t hash, key, value;
};

static bool read_header(struct sight_vm *vm, sight_addr address, struct class_header *header)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t slot[SIGHT_SLOT];
    if (!sight_is_pointer(address) || !sight_vm_read(vm, address, slot, sizeof slot))
        return false;
    int32_t type = slot[0] & layout->type.mask;
    header->flags = sight_word_at(slot, 0);
    header->singleton = type == layout->type.klass && header->flags & (uint32_t)layout->klass.singleton;
    header->extension = layout->klass.extension == SIGHT_ABSENT
                            ? address + layout->klass.size
                            : sight_word_at(slot, layout->klass.extension);
    return type == layout->type.klass || type == layout->type.module;
}

static bool is_ivar(struct sight_vm *vm, uint64_t id, enum sight_class_ivar ivar)
{
    if (!vm->ivars[ivar]) {
        const char *name = sight_vm_symbol(vm, id);
        if (name && strcmp(name, ivar_names[ivar]) == 0)
            vm->ivars[ivar] = id;
    }
    return id && id == vm->ivars[ivar];
}

static sight_addr place_in_table(struct sight_vm *vm, sight_addr table, enum sight_class_ivar ivar)
{
    uint8_t header[SIGHT_STRUCT_MAX];
    size_t size = SIGHT_MAX(vm->layout.hash.entries, vm->layout.hash.bound) + SIGHT_WORD;
    if (!sight_vm_read(vm, table, header, size))
        return 0;
    sight_addr address = sight_word_at(header, vm->layout.hash.entries);
    uint64_t count = SIGHT_MIN(sight_word_at(header, vm->layout.hash.bound), (uint64_t)IVARS_MAX);
    struct hash_entry entries[32];
    for (size_t batch; (batch = SIGHT_MIN(count, SIGHT_COUNT(entries))); count -= batch) {
        if (!sight_vm_read(vm, address, entries, batch * sizeof *entries))
            return 0;
        for (size_t i = 0; i < batch; i++, address += sizeof *entries) {
            if (entries[i].hash != UINT64_MAX && is_ivar(vm, entries[i].key, ivar))
                return address + offsetof(struct hash_entry, value);
        }
    }
    return 0;
}

static sight_addr place_by_shape(struct sight_vm *vm, const struct class_header *header,
                                 enum sight_class_ivar ivar)
{
    const struct sight_layout *layout = &vm->layout;
    uint64_t id = header->flags >> SHAPE_ID_SHIFT;
    for (int steps = 0; id && id != UINT32_MAX && steps < IVARS_MAX; steps++) {
        uint8_t shape[SIGHT_STRUCT_MAX];
        if (!sight_vm_read(vm, vm->shapes + id * layout->shape.size, shape, layout->shape.size))
            return 0;
        if (is_ivar(vm, sight_word_at(shape, layout->shape.name), ivar)) {
            uint64_t index = sight_int_at(shape, layout->shape.next_index) - 1;
            return sight_vm_word(vm, header->extension, layout->klass.ivar_array) + index * SIGHT_WORD;
        }
        id = sight_int_at(shape, layout->shape.parent);
    }
    return 0;
}

static uint64_t read_property(struct sight_vm *vm, const struct class_header *header, sight_offset field,
                              enum sight_class_ivar ivar)
{
    sight_addr place = 0;
    if (field != SIGHT_ABSENT)
        place = header->extension + field;
    else if (vm->layout.klass.ivar_table != SIGHT_ABSENT)
        place = place_in_table(vm, sight_vm_word(vm, header->extension, vm->layout.klass.ivar_table), ivar);
    else if (vm->shapes)
        place = place_by_shape(vm, header, ivar);
    uint64_t value = sight_vm_word(vm, place, 0);
    if (value)
        sight_vm_witness(vm, place, &value, sizeof value);
    return value;
}

// Backtraces show only permanent names: not "#<Module:0x...>::Inner", nor those of set_temporary_name.
static bool append_name(struct sight_vm *vm, const struct class_header *header, struct sight_buffer *out)
{
    sight_offset bit = vm->layout.klass.permanent_bit;
    if (bit != SIGHT_ABSENT && !(sight_vm_word(vm, header->extension, bit / 8) >> bit % 8 & 1))
        return false;
    size_t start = out->size;
    sight_addr path = read_property(vm, header, vm->layout.klass.path, SIGHT_IVAR_PATH);
    // Only damage puts a zero byte in one, and the cache would cut the name there.
    if (path)
        return sight_vm_append_string(vm, path, out) && out->size > start && out->bytes[start] != '#' &&
               !memchr(out->bytes + start, 0, out->size - start);

    // Before 2.7, a top-level class made in C has only this until someone asks for its name.
    uint64_t symbol = read_property(vm, header, SIGHT_ABSENT, SIGHT_IVAR_ID);
    const char *name = (symbol & 0xff) == SYMBOL_TAG ? sight_vm_symbol(vm, symbol >> SYMBOL_ID_SHIFT) : NULL;
    if (name)
        sight_buffer_text(out, name);
    return name;
}

sight_addr sight_vm_attached_object(struct sight_vm *vm, sight_addr klass)
{
    struct class_header header;
    return read_header(vm, klass, &header) && header.singleton
               ? read_property(vm, &header, vm->layout.klass.attached, SIGHT_IVAR_ATTACHED)
               : 0;
}

static bool read_owner(struct sight_vm *vm, sight_addr owner, struct sight_buffer *out)
{
    struct class_header header;
    if (!read_header(vm, owner, &header))
        return false;
    bool singleton = header.singleton;
    if (singleton &&
        !read_header(vm, read_property(vm, &header, vm->layout.klass.attached, SIGHT_IVAR_ATTACHED), &header))
        return false;
    if (!append_name(vm, &header, out))
        return false;
    sight_buffer_byte(out, singleton ? '.' : '#');
    return !out->failed;
}

static bool recall_owner(struct sight_vm *vm, sight_addr owner, struct sight_buffer *out)
{
    sight_id id = sight_table_find(&vm->classes, &owner);
    const struct sight_class_row *row = id ? sight_table_row(&vm->classes, id) : NULL;
    if (!row || row->epoch != vm->epoch || (vm->witnessing && !row->witness_count))
        return false;
    for (size_t i = 0; vm->witnessing && i < row->witness_count; i++)
        vm->witnessing = SIGHT_PUSH(&vm->witnesses, vm->witnesses.items[row->first_witness + i]);
    sight_buffer_text(out, (const char *)vm->texts.bytes + row->text);
    return true;
}

bool sight_vm_append_owner(struct sight_vm *vm, sight_addr owner, struct sight_buffer *out)
{
    if (recall_owner(vm, owner, out))
        return true;
    size_t start = out->size;
    size_t first_witness = vm->witnesses.count;
    if (!read_owner(vm, owner, out)) {
        out->size = start;
        return false;
    }
    size_t text = vm->texts.size;
    sight_buffer_append(&vm->texts, out->bytes + start, out->size - start);
    sight_buffer_byte(&vm->texts, 0);
    struct sight_class_row *row = vm->texts.failed ? NULL : sight_table_upsert(&vm->classes, &owner);
    if (row)
        *row = (struct sight_class_row){ owner, vm->epoch, text, first_witness,
                                         vm->witnesses.count - first_witness };
    return true;
}
