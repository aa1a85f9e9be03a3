// Allocation, and text.
#include <stdlib.h>
#include <string.h>

#include "internal.h"

typedef union block {
    union block *next;
    max_align_t alignment;
} block;

static block *blocks;

static void *checked(void *memory) {
    if (!memory) abort();
    return memory;
}

void *cd_alloc_lasting(size_t size) { return checked(calloc(1, size ? size : 1)); }

void *cd_alloc(size_t size) {
    if (size > SIZE_MAX - sizeof(block)) abort();
    block *first = cd_alloc_lasting(sizeof(block) + size);
    first->next = blocks;
    blocks = first;
    return first + 1;
}

void cd_keep_allocations(void) { blocks = NULL; }

void cd_end_batch(void) {
    while (blocks) {
        block *next = blocks->next;
        free(blocks);
        blocks = next;
    }
}

void *cd_grow(cd_buffer *buffer, size_t size) {
    if (size > SIZE_MAX / 2 - buffer->length) abort();
    size_t length = buffer->length + size;
    if (length >= buffer->capacity) {
        buffer->capacity = length + length / 2 + 64;
        buffer->data = checked(realloc(buffer->data, buffer->capacity));
    }
    buffer->length = length;
    return memset(buffer->data + length - size, 0, size);
}

cd_bytes cd_string(const char *text) { return (cd_bytes){text, strlen(text)}; }

char *cd_terminated(cd_bytes text) {
    char *copy = cd_alloc(text.length + 1);
    return text.length ? memcpy(copy, text.data, text.length) : copy;
}

size_t cd_utf8_prefix(cd_bytes text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.data;
    size_t at = 0;
    for (; at < text.length; at++) {
        if (bytes[at] < 0x80) continue;
        size_t more = bytes[at] >= 0xF0 ? 3 : bytes[at] >= 0xE0 ? 2 : 1;
        if (bytes[at] < 0xC0 || bytes[at] >= 0xF8 || more >= text.length - at) return at;
        uint32_t point = bytes[at] & (0x3F >> more);
        for (size_t next = at + 1; next <= at + more; next++) {
            if (bytes[next] >> 6 != 2) return at;
            point = point << 6 | (bytes[next] & 0x3F);
        }
        if (point < least[more] || point > 0x10FFFF || (0xD800 <= point && point <= 0xDFFF)) return at;
        at += more;
    }
    return at;
}
