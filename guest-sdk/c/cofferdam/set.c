// Writing values.
#include <math.h>
#include <string.h>

#include "internal.h"

static void set_bit(cd_buffer *bits, size_t at) { bits->data[at / 8] |= (char)(1 << at % 8); }

// The last item of a list may belong to an earlier row, if its place was kept from there.
static bool is_in_last_row(const cd_output *output) {
    const cd_output *holder = output->parent;
    if (!output->length || !holder) return output->length;
    if (!is_in_last_row(holder)) return false;
    return holder->type.kind != CD_LIST || CD_ITEMS(holder->offsets, uint32_t)[holder->length - 1] < output->length;
}

static bool is_open(cd_output *output) {
    if (is_in_last_row(output)) return true;
    cd_reject("it set a value that is not in the present row");
    return false;
}

static bool accepts(cd_output *output, bool fits, const char *what) {
    if (!fits) cd_reject("column `%s`: %s does not fit %s", output->type.name, what, cd_kind_name(output->type.kind));
    return fits && is_open(output);
}

// A value within a struct makes all that holds it valid.
static void make_valid(cd_output *output) {
    for (; output; output = output->parent) {
        set_bit(&output->validity, output->length - 1);
        output->is_set = true;
    }
}

void cd_set_null(cd_output *output) {
    if (!is_open(output)) return;
    cd_truncate(output, output->length - 1);
    cd_append_null(output);
    output->is_set = true;
    make_valid(output->parent);
}

void *cd_replace(cd_output *output, bool fits, const char *what, size_t size) {
    if (!accepts(output, fits, what)) return NULL;
    cd_set_null(output);
    make_valid(output);
    if (output->width) return output->values.data + output->values.length - size;
    if (output->offsets.length) CD_ITEMS(output->offsets, uint32_t)[output->length] += (uint32_t)size;
    return cd_grow(&output->values, size);
}

static void store(cd_output *output, bool fits, const char *what, const void *bytes, size_t size) {
    void *place = cd_replace(output, fits, what, size);
    if (place && size) memcpy(place, bytes, size);
}

void cd_set_bool(cd_output *output, bool value) {
    if (cd_replace(output, output->type.kind == CD_BOOL, "a bool", 0) && value)
        set_bit(&output->values, output->length - 1);
}

static void set_integer(cd_output *output, uint64_t bits, bool negative) {
    cd_kind kind = output->type.kind;
    bool fits = cd_is_integer(kind) || cd_is_temporal(kind);
    if (fits) {
        uint64_t most = UINT64_MAX >> (64 - 8 * output->width + !cd_is_unsigned(kind));
        if (kind == CD_TIME) most = UINT64_C(86400000000) * (output->type.nanos ? 1000 : 1);
        fits = negative ? !cd_is_unsigned(kind) && kind != CD_TIME && ~bits <= most : bits <= most;
    }
    store(output, fits, "the integer", &bits, output->width);
}

void cd_set_int(cd_output *output, int64_t value) { set_integer(output, (uint64_t)value, value < 0); }

void cd_set_uint(cd_output *output, uint64_t value) { set_integer(output, value, false); }

void cd_set_float(cd_output *output, double value) {
    float narrow = (float)value;
    if (output->type.kind == CD_FLOAT32) {
        store(output, narrow == value || isnan(value), "the double", &narrow, sizeof narrow);
    } else {
        store(output, output->type.kind == CD_FLOAT64, "a float", &value, sizeof value);
    }
}

void cd_set_text(cd_output *output, cd_bytes value) {
    bool garbled = cd_is_text(output->type.kind) && cd_utf8_prefix(value) < value.length;
    const char *what = garbled ? "text that is not UTF-8" : "text";
    store(output, cd_is_bytes(output->type.kind) && !garbled, what, value.data, value.length);
}

void cd_set_vector(cd_output *output, const float *values, size_t count) {
    bool fits = output->type.kind == CD_VECTOR && count == output->type.size && values;
    store(output, fits, "a vector of that size", values, output->width);
}

void cd_set_list(cd_output *output) { cd_replace(output, output->type.kind == CD_LIST, "a list", 0); }

cd_output *cd_push(cd_output *list) {
    if (!accepts(list, list->type.kind == CD_LIST, "an item")) return &cd_stand_in()->column;
    make_valid(list);
    cd_append_null(list->children);
    CD_ITEMS(list->offsets, uint32_t)[list->length]++;
    return list->children;
}

cd_output *cd_at(cd_output *output, const char *name) {
    if (is_open(output)) make_valid(output);
    return cd_child(output, name);
}

void cd_set(cd_output *output, cd_value value) {
    const cd_type *type = cd_type_of(value);
    cd_kind kind = type->kind;
    if (cd_is_null(value)) {
        cd_set_null(output);
    } else if (cd_is_integer(kind) && cd_is_integer(output->type.kind)) {
        cd_is_unsigned(kind) ? cd_set_uint(output, cd_uint(value)) : cd_set_int(output, cd_int(value));
    } else if (kind == CD_FLOAT32 || kind == CD_FLOAT64) {
        cd_set_float(output, cd_float(value));
    } else if (!accepts(output, kind == output->type.kind && type->nanos == output->type.nanos,
                        "a value of another type")) {
        return;
    } else if (kind == CD_BOOL) {
        cd_set_bool(output, cd_bool(value));
    } else if (cd_is_temporal(kind)) {
        cd_set_int(output, cd_int(value));
    } else if (kind == CD_DECIMAL) {
        cd_set_decimal(output, cd_decimal(value));
    } else if (kind == CD_VECTOR) {
        cd_set_vector(output, cd_vector(value), type->size);
    } else if (kind == CD_LIST) {
        cd_set_list(output);
        for (size_t at = 0; at < cd_length(value); at++) cd_set(cd_push(output), cd_item(value, at));
    } else if (kind == CD_STRUCT) {
        cd_set_null(output);
        for (size_t at = 0; at < type->size; at++) {
            cd_set(cd_at(output, type->children[at].name), (cd_value){&value.column->children[at], value.row});
        }
    } else {
        cd_set_text(output, cd_text(value));
    }
}
