// The part of zlib's binary interface that rbsight uses. Slim images have the library and not its headers.
// zlib itself refuses a stream of another size or major version.
#pragma once

#include <stdint.h>

enum {
    Z_OK = 0,
    Z_STREAM_END = 1,
    Z_MEM_ERROR = -4,
    Z_BUF_ERROR = -5,

    Z_NO_FLUSH = 0,
    Z_FINISH = 4,

    Z_DEFAULT_COMPRESSION = -1,
    Z_BEST_SPEED = 1,
    Z_DEFAULT_STRATEGY = 0,
    Z_HUFFMAN_ONLY = 2,
    Z_DEFLATED = 8,
};

typedef struct {
    const uint8_t *next_in;
    unsigned avail_in;
    unsigned long total_in;
    uint8_t *next_out;
    unsigned avail_out;
    unsigned long total_out;
    void *own_pointers[5];
    int own_flags;
    unsigned long own_counts[2];
} z_stream;

int deflateInit2_(z_stream *stream, int level, int method, int window_bits, int memory_level, int strategy,
                  const char *version, int stream_size);
int deflate(z_stream *stream, int flush);
int deflateEnd(z_stream *stream);
int inflateInit2_(z_stream *stream, int window_bits, const char *version, int stream_size);
int inflate(z_stream *stream, int flush);
int inflateReset(z_stream *stream);
int inflateEnd(z_stream *stream);
int uncompress(uint8_t *out, unsigned long *out_size, const uint8_t *bytes, unsigned long size);
unsigned long crc32(unsigned long crc, const uint8_t *bytes, unsigned size);

#define deflateInit2(...) deflateInit2_(__VA_ARGS__, "1", (int)sizeof(z_stream))
#define inflateInit2(...) inflateInit2_(__VA_ARGS__, "1", (int)sizeof(z_stream))
