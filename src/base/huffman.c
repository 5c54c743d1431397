// Each block is one with "dynamic Huffman codes" (RFC 1951, 3.2.7), and has literals only.
#include "base/huffman.h"

#include "base/array.h"
#include "base/zlib.h"

enum {
    END_OF_BLOCK = 256,
    SYMBOLS = 257,
    CODE_BITS_MAX = 14, // so that four codes fit in a word, after the bits of an unfinished byte
    BLOCK_BYTES = 64 << 10,
    FRAMING_BYTES_MAX = 192, // a block's header and end, and a word that is stored past that
};

struct code {
    uint16_t bits; // in the order in which they are written
    uint8_t length;
};

// ---- The codes

struct node {
    uint32_t weight;
    uint16_t symbol, parent, depth;
};

static int by_weight(const void *a, const void *b)
{
    const struct node *left = a;
    const struct node *right = b;
    return left->weight == right->weight ? left->symbol - right->symbol
                                         : (int)left->weight - (int)right->weight;
}

// Joins the sorted leaves into a tree, and gives the depth of the deepest. Parents are made in order of
// weight too, so the lightest node is the first of one of the two runs.
static unsigned build_tree(struct node *nodes, size_t leaves)
{
    size_t next_leaf = 0;
    size_t next_parent = leaves;
    size_t root = 2 * leaves - 2;
    for (size_t parent = leaves; parent <= root; parent++) {
        nodes[parent] = (struct node){ 0 };
        for (int child = 0; child < 2; child++) {
            bool leaf = next_leaf < leaves &&
                        (next_parent == parent || nodes[next_leaf].weight <= nodes[next_parent].weight);
            struct node *lightest = &nodes[leaf ? next_leaf++ : next_parent++];
            lightest->parent = (uint16_t)parent;
            nodes[parent].weight += lightest->weight;
        }
    }
    unsigned deepest = 0;
    for (size_t i = root; i--;) {
        nodes[i].depth = (uint16_t)(nodes[nodes[i].parent].depth + 1);
        deepest = SIGHT_MAX(deepest, nodes[i].depth);
    }
    return deepest;
}

// In four tables by turns, since each addition to a count must wait for the last.
static void count_bytes(const uint8_t *bytes, size_t size, uint32_t counts[static SYMBOLS])
{
    uint32_t partial[4][END_OF_BLOCK] = { 0 };
    for (; size >= 4; size -= 4, bytes += 4) {
        partial[0][bytes[0]]++;
        partial[1][bytes[1]]++;
        partial[2][bytes[2]]++;
        partial[3][bytes[3]]++;
    }
    while (size)
        counts[bytes[--size]]++;
    for (size_t byte = 0; byte < END_OF_BLOCK; byte++)
        counts[byte] += partial[0][byte] + partial[1][byte] + partial[2][byte] + partial[3][byte];
}

static void choose_lengths(const uint8_t *bytes, size_t size, struct code codes[static SYMBOLS])
{
    uint32_t counts[SYMBOLS] = { [END_OF_BLOCK] = 1 };
    count_bytes(bytes, size, counts);
    struct node nodes[2 * SYMBOLS];
    size_t leaves = 0;
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++) {
        // A code needs two symbols, also in an empty block.
        if (counts[symbol] || (!size && !symbol))
            nodes[leaves++] = (struct node){ .weight = counts[symbol], .symbol = (uint16_t)symbol };
    }
    qsort(nodes, leaves, sizeof *nodes, by_weight);
    // Taking the rarest for less rare makes the tree shallower, and keeps their order.
    for (uint32_t least = 2; build_tree(nodes, leaves) > CODE_BITS_MAX; least *= 2) {
        for (size_t i = 0; i < leaves; i++)
            nodes[i].weight = SIGHT_MAX(nodes[i].weight, least);
    }
    for (size_t i = 0; i < leaves; i++)
        codes[nodes[i].symbol].length = (uint8_t)nodes[i].depth;
}

static uint16_t reverse_bits(unsigned value, unsigned count)
{
    unsigned reversed = 0;
    for (; count--; value >>= 1)
        reversed = reversed << 1 | (value & 1);
    return (uint16_t)reversed;
}

// RFC 1951, 3.2.2: the lengths determine the codes.
static void assign_bits(struct code codes[static SYMBOLS])
{
    unsigned counts[CODE_BITS_MAX + 1] = { 0 };
    unsigned next[CODE_BITS_MAX + 1] = { 0 };
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
        counts[codes[symbol].length]++;
    for (size_t length = 2; length <= CODE_BITS_MAX; length++)
        next[length] = (next[length - 1] + counts[length - 1]) << 1;
    for (struct code *code = codes; code < codes + SYMBOLS; code++)
        code->bits = reverse_bits(next[code->length]++, code->length);
}

// ---- The bits

struct bit_writer {
    uint8_t *at;
    uint64_t pending;
    unsigned pending_bits;
};

static inline void add_bits(struct bit_writer *writer, uint64_t bits, unsigned count)
{
    writer->pending |= bits << writer->pending_bits;
    writer->pending_bits += count;
}

// Stores a whole word, which needs no branch, and moves on by the bytes that are finished.
static inline void store_bits(struct bit_writer *writer)
{
    uint64_t word =
        __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(writer->pending) : writer->pending;
    memcpy(writer->at, &word, sizeof word);
    writer->at += writer->pending_bits / 8;
    writer->pending >>= writer->pending_bits / 8 * 8;
    writer->pending_bits %= 8;
}

static inline void put_bits(struct bit_writer *writer, uint64_t bits, unsigned count)
{
    add_bits(writer, bits, count);
    store_bits(writer);
}

// The lengths are themselves coded: here each in four bits, with no codes for runs.
static void put_header(struct bit_writer *writer, const struct code codes[static SYMBOLS], bool last)
{
    enum {
        DYNAMIC_CODES = 2,
        LENGTH_CODES = 19,
        RUN_CODES = 3, // they come first
        LENGTH_BITS = 4,
    };
    put_bits(writer, last, 1);
    put_bits(writer, DYNAMIC_CODES, 2);
    put_bits(writer, 0, 5 + 5); // the fewest codes there can be: no lengths of repeats, and one distance
    put_bits(writer, LENGTH_CODES - 4, 4);
    for (size_t i = 0; i < LENGTH_CODES; i++)
        put_bits(writer, i < RUN_CODES ? 0 : LENGTH_BITS, 3);
    for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
        put_bits(writer, reverse_bits(codes[symbol].length, LENGTH_BITS), LENGTH_BITS);
    put_bits(writer, 0, LENGTH_BITS); // that distance is not used
}

static struct bit_writer put_block(struct bit_writer writer, const uint8_t *bytes, size_t size, bool last)
{
    struct code codes[SYMBOLS] = { 0 };
    choose_lengths(bytes, size, codes);
    assign_bits(codes);
    put_header(&writer, codes, last);
    for (; size >= 4; size -= 4, bytes += 4) {
        add_bits(&writer, codes[bytes[0]].bits, codes[bytes[0]].length);
        add_bits(&writer, codes[bytes[1]].bits, codes[bytes[1]].length);
        add_bits(&writer, codes[bytes[2]].bits, codes[bytes[2]].length);
        put_bits(&writer, codes[bytes[3]].bits, codes[bytes[3]].length);
    }
    for (size_t i = 0; i < size; i++)
        add_bits(&writer, codes[bytes[i]].bits, codes[bytes[i]].length);
    put_bits(&writer, codes[END_OF_BLOCK].bits, codes[END_OF_BLOCK].length);
    return writer;
}

void sight_huffman_pack(const uint8_t *bytes, size_t size, struct sight_buffer *out)
{
    sight_buffer_text(out, "\x78\x01");
    struct bit_writer writer = { 0 };
    unsigned long checksum = 1;
    for (bool last = false; !last;) {
        size_t block_size = SIGHT_MIN(size, (size_t)BLOCK_BYTES);
        last = block_size == size;
        writer.at = sight_buffer_room(out, block_size * CODE_BITS_MAX / 8 + FRAMING_BYTES_MAX);
        if (!writer.at)
            return;
        writer = put_block(writer, bytes, block_size, last);
        out->size = (size_t)(writer.at - out->bytes);
        checksum = adler32(checksum, bytes, (unsigned)block_size);
        bytes += block_size;
        size -= block_size;
    }
    sight_buffer_fixed(out, writer.pending, writer.pending_bits != 0);
    sight_buffer_fixed(out, __builtin_bswap32((uint32_t)checksum), 4);
}
