// The containers that large reports rest on, each against a plain way to do the same.
#include "check.h"

#include "base/sort.h"
#include "profile/catalog.h"
#include "profile/translation.h"

enum {
    COUNT = 20000
};

static uint64_t draw(void)
{
    static uint64_t count;
    count++;
    return sight_hash(&count, sizeof count);
}

struct item {
    uint64_t key, place;
};

static uint64_t key_of(const void *item)
{
    return ((const struct item *)item)->key;
}

static int by_key_then_place(const void *left, const void *right)
{
    const struct item *a = left;
    const struct item *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key)
                            : (a->place > b->place) - (a->place < b->place);
}

TEST(sorting_is_stable_whichever_bits_differ)
{
    static const uint64_t masks[] = { 0, 1, 0xf0f0, UINT64_C(1) << 63 | 3, UINT64_C(7) << 60, UINT64_MAX };
    static struct item ours[COUNT];
    static struct item theirs[COUNT];
    for (size_t mask = 0; mask < SIGHT_COUNT(masks); mask++) {
        for (size_t count = 0; count <= COUNT; count = count * 3 + 1) {
            for (size_t i = 0; i < count; i++)
                ours[i] = theirs[i] = (struct item){ draw() & masks[mask], i };
            CHECK(sight_sort(ours, count, sizeof *ours, key_of));
            qsort(theirs, count, sizeof *theirs, by_key_then_place);
            CHECK(memcmp(ours, theirs, count * sizeof *ours) == 0);
        }
    }
}

TEST(a_tree_numbers_its_nodes_as_a_hash_table_does)
{
    struct sight_table tree = SIGHT_SET(struct sight_stack);
    struct sight_table plain = tree;
    for (int round = 0; round < 2; round++) {
        sight_id node = 0;
        for (size_t i = 0; i < COUNT; i++) {
            struct sight_stack key = { draw() % 4 ? node : (sight_id)(draw() % (plain.last + 1)),
                                       draw() % 3 };
            node = sight_table_intern(&plain, &key);
            CHECK_EQUAL(node, sight_table_intern_child(&tree, &key));
        }
        CHECK(tree.last < COUNT && tree.used_slots < tree.last);
        sight_table_clear(&tree);
        sight_table_clear(&plain);
    }
    sight_table_deinit(&tree);
    sight_table_deinit(&plain);
}

TEST(ids_are_translated_in_any_order_and_huge_ones_take_no_room)
{
    struct sight_translation translation = { 0 };
    CHECK(sight_translation_define(&translation, UINT32_MAX, 7));
    for (sight_id id = COUNT; id; id -= 2)
        CHECK(sight_translation_define(&translation, id, id + 1));
    for (sight_id id = 1; id <= COUNT; id++)
        CHECK_EQUAL(id % 2 ? 0 : id + 1, sight_translate(&translation, id));
    CHECK_EQUAL(7, sight_translate(&translation, UINT32_MAX));
    CHECK(translation.dense.count > 0 && translation.dense.count <= COUNT && translation.sparse.last > 1);
    sight_translation_deinit(&translation);
}
