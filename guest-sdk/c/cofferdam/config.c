// Finds a key in the node's config, which the host has made sure is JSON.
#include <stdlib.h>
#include <string.h>

#include "internal.h"

static const char *past(const char *json, const char *characters) { return json + strspn(json, characters); }

static const char *past_value(const char *json) {
    int depth = 0;
    do {
        if (*json == '"') {
            for (json++; *json != '"'; json++) json += *json == '\\';
        }
        depth += (*json == '{' || *json == '[') - (*json == '}' || *json == ']');
        json++;
    } while (*json && (depth || !strchr(",:} \t\r\n", *json)));
    return json;
}

static uint32_t hexadecimal(const char *digits) { return (uint32_t)strtoul(memcpy((char[5]){0}, digits, 4), NULL, 16); }

// Reads a \u escape, or the pair of them that make one character, and writes its UTF-8.
static char *put_escaped(const char **json, char *out) {
    uint32_t point = hexadecimal(*json + 1);
    *json += 4;
    if (point >> 10 == 0xD800 >> 10 && strncmp(*json + 1, "\\u", 2) == 0) {
        point = 0x10000 + ((point & 0x3FF) << 10) + (hexadecimal(*json + 3) & 0x3FF);
        *json += 6;
    }
    if (!point) cd_reject("its config holds a NUL character, at which cd_config would cut the text");
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(more ? 0xFF80 >> more | point >> 6 * more : point);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

static const char *text_of(const char *json, const char *end) {
    char *text = cd_terminated((cd_bytes){json, (size_t)(end - json)}), *out = text;
    if (*json != '"') return strcmp(text, "null") ? text : NULL;
    for (json++; *json != '"'; json++) {
        if (*json != '\\') {
            *out++ = *json;
        } else if (*++json == 'u') {
            out = put_escaped(&json, out);
        } else {
            const char *pair = strchr("b\bf\fn\nr\rt\t", *json);
            *out++ = pair ? pair[1] : *json;
        }
    }
    *out = 0;
    return text;
}

const char *cd_config_json(void) { return cd_node.config; }

const char *cd_config(const char *key) {
    const char *json = past(cd_node.config, " \t\r\n");
    if (*json++ != '{') return NULL;
    while (*(json = past(json, ", \t\r\n")) == '"') {
        const char *name_end = past_value(json), *value = past(name_end, ": \t\r\n"), *end = past_value(value);
        if (strcmp(text_of(json, name_end), key) == 0) return text_of(value, end);
        json = end;
    }
    return NULL;
}
