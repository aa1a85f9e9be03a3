// How a column's rows lie in its buffers.
#include <string.h>

#include "internal.h"

static const struct {
    const char *name;
    size_t width;
} kinds[] = {
    {"bool", 0},        {"int8", 1},   {"int16", 2},  {"int32", 4},   {"int64", 8},    {"uint8", 1},
    {"uint16", 2},      {"uint32", 4}, {"uint64", 8}, {"float32", 4}, {"float64", 8},  {"decimal", 16},
    {"string", 0},      {"binary", 0}, {"date", 4},   {"time", 8},    {"duration", 8}, {"timestamp", 8},
    {"timestamptz", 8}, {"json", 0},   {"list", 0},   {"vector", 0},  {"struct", 0},   {"opaque", 0},
};

const char *cd_kind_name(cd_kind kind) { return kinds[kind].name; }

static const char *copied(const char *text) { return cd_terminated(cd_string(text ? text : "")); }

void cd_column_init(cd_column *column, const cd_type *type, const char *name) {
    cd_kind kind = type->kind;
    *column = (cd_column){.type = *type, .width = kinds[kind].width};
    if (kind == CD_DECIMAL && type->precision > 38) column->width = 32;
    if (kind == CD_VECTOR) column->width = sizeof(float) * type->size;
    if (kind == CD_LIST || cd_is_bytes(kind)) cd_grow(&column->offsets, sizeof(uint32_t));
    column->child_count = kind == CD_LIST ? 1 : kind == CD_STRUCT ? type->size : 0;
    if (column->child_count && !type->children) {
        cd_reject("the %s `%s` needs its `children`", cd_kind_name(kind), name);
        column->child_count = 0;
    }

    // The caller's type is often a literal, which is gone when node_plan returns.
    cd_type *children = cd_alloc(column->child_count * sizeof(cd_type));
    column->children = cd_alloc(column->child_count * sizeof(cd_column));
    for (size_t at = 0; at < column->child_count; at++) {
        cd_column_init(&column->children[at], &type->children[at], kind == CD_LIST ? "item" : type->children[at].name);
        column->children[at].parent = column;
        children[at] = column->children[at].type;
    }
    column->type.name = copied(name);
    column->type.source = copied(type->source);
    column->type.children = children;
}

cd_input *cd_stand_in(void) {
    static cd_input stand_in;
    static char null;
    stand_in.column = (cd_column){.type = {.name = ""}, .validity = {&null, 1, 0}};
    return &stand_in;
}

cd_column *cd_child(const cd_column *column, const char *name) {
    for (size_t at = 0; column->type.kind == CD_STRUCT && at < column->child_count; at++) {
        if (strcmp(column->children[at].type.name, name) == 0) return &column->children[at];
    }
    cd_reject("`%s` has no member `%s`", column->type.name, name);
    return &cd_stand_in()->column;
}

static void append_clear_bit(cd_buffer *bits, size_t at) {
    if (at % 8 == 0) cd_grow(bits, 1);
    bits->data[at / 8] &= (char)~(1 << at % 8);
}

void cd_append_null(cd_column *column) {
    append_clear_bit(&column->validity, column->length);
    if (column->offsets.length) {
        uint32_t end = CD_ITEMS(column->offsets, uint32_t)[column->length];
        CD_APPEND(column->offsets, uint32_t, end);
    } else if (column->type.kind == CD_BOOL) {
        append_clear_bit(&column->values, column->length);
    } else {
        cd_grow(&column->values, column->width);
        for (size_t at = 0; at < column->child_count; at++) cd_append_null(&column->children[at]);
    }
    column->length++;
}

void cd_truncate(cd_column *column, size_t length) {
    size_t children = length;
    column->length = length;
    column->validity.length = (length + 7) / 8;
    column->values.length = column->type.kind == CD_BOOL ? (length + 7) / 8 : length * column->width;
    if (column->offsets.length) {
        column->offsets.length = (length + 1) * sizeof(uint32_t);
        children = CD_ITEMS(column->offsets, uint32_t)[length];
        if (column->type.kind != CD_LIST) column->values.length = children;
    }
    for (size_t at = 0; at < column->child_count; at++) cd_truncate(&column->children[at], children);
}
