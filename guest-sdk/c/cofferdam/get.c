// Reading values.
#include <string.h>

#include "internal.h"

static bool bit(const cd_buffer *bits, size_t at) { return (uint8_t)bits->data[at / 8] >> at % 8 & 1; }

static size_t offset(cd_value value, size_t after) {
    return CD_ITEMS(value.column->offsets, uint32_t)[value.row + after];
}

static cd_kind kind_of(cd_value value) { return value.column->type.kind; }

static cd_value nothing(void) { return (cd_value){&cd_stand_in()->column, 0}; }

cd_value cd_get(const cd_input *column) { return cd_get_at(column, cd_node.row); }

cd_value cd_get_at(const cd_input *column, size_t index) {
    if (column && index < cd_node.rows) return (cd_value){&column->column, index};
    cd_reject("it asked for a column that it does not read, or for a row outside the batch");
    return nothing();
}

const cd_type *cd_type_of(cd_value value) { return &value.column->type; }

bool cd_is_null(cd_value value) { return value.column->validity.length && !bit(&value.column->validity, value.row); }

const char *cd_stored(cd_value value, bool fits, const char *getter) {
    const cd_column *column = value.column;
    if (!fits) cd_reject("`%s` is %s, which %s does not read", column->type.name, cd_kind_name(kind_of(value)), getter);
    if (!fits || cd_is_null(value)) return NULL;
    if (!column->values.length) return "";
    return column->values.data + (column->offsets.length ? offset(value, 0) : value.row * column->width);
}

bool cd_bool(cd_value value) {
    return cd_stored(value, kind_of(value) == CD_BOOL, __func__) && bit(&value.column->values, value.row);
}

static uint64_t integer(cd_value value, bool as_signed, const char *getter) {
    cd_kind kind = kind_of(value);
    const char *bytes = cd_stored(value, cd_is_integer(kind) || cd_is_temporal(kind), getter);
    if (!bytes) return 0;
    size_t width = value.column->width;
    uint64_t bits = !cd_is_unsigned(kind) && bytes[width - 1] & 0x80 ? UINT64_MAX : 0;
    memcpy(&bits, bytes, width);
    if (bits > INT64_MAX && as_signed == cd_is_unsigned(kind)) {
        cd_reject("`%s` is outside the range of %s", value.column->type.name, getter);
    }
    return bits;
}

int64_t cd_int(cd_value value) { return (int64_t)integer(value, true, __func__); }

uint64_t cd_uint(cd_value value) { return integer(value, false, __func__); }

double cd_float(cd_value value) {
    const void *bytes = cd_stored(value, kind_of(value) == CD_FLOAT32 || kind_of(value) == CD_FLOAT64, __func__);
    return !bytes ? 0 : kind_of(value) == CD_FLOAT32 ? *(const float *)bytes : *(const double *)bytes;
}

cd_bytes cd_text(cd_value value) {
    const char *bytes = cd_stored(value, cd_is_bytes(kind_of(value)), __func__);
    return bytes ? (cd_bytes){bytes, offset(value, 1) - offset(value, 0)} : CD_LITERAL("");
}

size_t cd_length(cd_value value) {
    if (!cd_stored(value, kind_of(value) == CD_LIST || kind_of(value) == CD_VECTOR, __func__)) return 0;
    return kind_of(value) == CD_LIST ? offset(value, 1) - offset(value, 0) : value.column->type.size;
}

cd_value cd_item(cd_value list, size_t index) {
    if (kind_of(list) == CD_LIST && index < cd_length(list))
        return (cd_value){list.column->children, offset(list, 0) + index};
    cd_reject("`%s` has no item %zu", list.column->type.name, index);
    return nothing();
}

const float *cd_vector(cd_value value) { return (const void *)cd_stored(value, kind_of(value) == CD_VECTOR, __func__); }

cd_value cd_member(cd_value value, const char *name) {
    const cd_column *member = cd_child(value.column, name);
    if (!member->parent) return nothing();
    if (!cd_is_null(value)) return (cd_value){member, value.row};
    // What lies under a NULL struct means nothing, so the member is replaced by a NULL of its type.
    cd_column *null = cd_alloc(sizeof *null);
    *null = *member;
    null->validity = cd_stand_in()->column.validity;
    return (cd_value){null, 0};
}
