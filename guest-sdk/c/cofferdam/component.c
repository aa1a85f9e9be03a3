// The exports and imports of the world in transform.wit. The structs here lie in memory as the
// component model's canonical ABI asks, and so do cd_bytes, cd_header and cd_rejection.
#include "internal.h"

#ifdef __wasm__

#include <string.h>

#define EXPORT(name) __attribute__((export_name(name)))
#define IMPORT(interface, name)                                                                                        \
    __attribute__((import_module("cofferdam:transform/" interface "@0.1.0"), import_name(name)))
#define NODE "cofferdam:transform/node@0.1.0#"

typedef struct {
    void *items;
    size_t count;
} list;

typedef struct {
    cd_bytes name;
    uint8_t kind;
    union {
        struct {
            uint8_t precision, scale;
        };
        bool nanos;
        uint32_t size;
        cd_bytes source;
    };
    bool nullable;
} field;

typedef struct {
    size_t length;
    list validity, offsets, values;
} array;

typedef struct {
    bool failed;
    union {
        struct {
            list reads, writes, drops, renames, order;
            bool filters, fans_out, deterministic;
        } plan;
        struct {
            cd_bytes message;
            list path;
        } error;
    };
} plan_result;

typedef struct {
    bool failed;
    list columns;
    bool has_origin;
    list origin, rejected;
} process_result;

typedef struct {
    cd_bytes method, url;
    const cd_header *headers;
    size_t header_count;
    cd_bytes body;
    bool has_secret;
    cd_bytes secret;
} request;

typedef struct {
    bool failed;
    union {
        struct {
            uint16_t status;
            list headers;
            cd_bytes body;
        };
        cd_bytes error;
    };
} response;

// Whether an allocation is for an argument or a reply. Any other is the WASI adapter's own state,
// which it asks for when the node first prints or reads the clock, and uses from then on.
static bool host_is_writing;

EXPORT("cabi_realloc") void *cd_realloc(void *old, size_t old_size, size_t align, size_t size) {
    (void)old, (void)old_size, (void)align;
    return host_is_writing ? cd_alloc(size) : cd_alloc_lasting(size);
}

static const char *odd_name;

static const char *take_name(cd_bytes name) {
    const char *text = cd_terminated(name);
    if (strlen(text) < name.length) odd_name = text;
    return text;
}

static cd_type take_field(const field **rest) {
    const field *it = (*rest)++;
    cd_type type = {.kind = it->kind, .name = take_name(it->name)};
    if (type.kind == CD_DECIMAL) type.precision = it->precision, type.scale = it->scale;
    if (type.kind == CD_VECTOR || type.kind == CD_STRUCT) type.size = it->size;
    if (type.kind == CD_OPAQUE) type.source = take_name(it->source);
    if (cd_is_temporal(type.kind) && type.kind != CD_DATE) type.nanos = it->nanos;
    size_t count = type.kind == CD_STRUCT ? type.size : type.kind == CD_LIST;
    cd_type *children = cd_alloc(count * sizeof *children);
    for (size_t at = 0; at < count; at++) children[at] = take_field(rest);
    type.children = children;
    return type;
}

static void put_field(cd_buffer *fields, const cd_column *column) {
    const cd_type *type = &column->type;
    field it = {.name = cd_string(type->name), .kind = (uint8_t)type->kind, .size = type->size, .nullable = true};
    if (type->kind == CD_DECIMAL) it.precision = type->precision, it.scale = type->scale;
    if (type->kind == CD_OPAQUE) it.source = cd_string(type->source);
    if (cd_is_temporal(type->kind)) it.nanos = type->nanos;
    CD_APPEND(*fields, field, it);
    for (size_t at = 0; at < column->child_count; at++) put_field(fields, &column->children[at]);
}

#define LIST(buffer, type) ((list){(buffer).data, CD_COUNT(buffer, type)})

EXPORT(NODE "plan") plan_result *cd_exported_plan(const char *config, size_t length, const field *input, size_t count) {
    static plan_result result;
    cd_buffer fields = {0}, reads = {0}, writes = {0};
    for (const field *rest = input; rest < input + count;) {
        cd_type type = take_field(&rest);
        CD_APPEND(fields, cd_type, type);
    }
    cd_start(cd_terminated((cd_bytes){config, length}), CD_ITEMS(fields, cd_type), CD_COUNT(fields, cd_type));
    if (odd_name)
        cd_reject("the name that starts with `%s` holds a NUL character; hide its column with `columns`", odd_name);
    host_is_writing = true;
    if (cd_node.error) {
        result = (plan_result){.failed = true, .error = {.message = cd_string(cd_node.error)}};
        return &result;
    }
    for (size_t at = 0; at < cd_read_count(); at++) {
        CD_APPEND(reads, cd_bytes, cd_string(cd_reading(at)->column.type.name));
    }
    for (size_t at = 0; at < cd_write_count(); at++) put_field(&writes, cd_written(at));
    result = (plan_result){.plan = {LIST(reads, cd_bytes), LIST(writes, field), LIST(cd_node.drops, cd_bytes),
                                    LIST(cd_node.renames, cd_bytes[2]), LIST(cd_node.order, cd_bytes), cd_node.filters,
                                    cd_node.fans_out, !cd_node.nondeterministic}};
    return &result;
}

static const array *take_arrays(cd_column *column, const array *rest) {
    column->length = rest->length;
    column->validity = (cd_buffer){rest->validity.items, rest->validity.count, 0};
    column->offsets = (cd_buffer){rest->offsets.items, rest->offsets.count * sizeof(uint32_t), 0};
    column->values = (cd_buffer){rest->values.items, rest->values.count, 0};
    rest++;
    for (size_t at = 0; at < column->child_count; at++) rest = take_arrays(&column->children[at], rest);
    return rest;
}

static size_t count_arrays(const cd_column *column) {
    size_t count = 1;
    for (size_t at = 0; at < column->child_count; at++) count += count_arrays(&column->children[at]);
    return count;
}

static array *put_arrays(const cd_column *column, array *rest) {
    *rest++ = (array){column->length, LIST(column->validity, char), LIST(column->offsets, uint32_t),
                      LIST(column->values, char)};
    for (size_t at = 0; at < column->child_count; at++) rest = put_arrays(&column->children[at], rest);
    return rest;
}

EXPORT(NODE "process") process_result *cd_exported_process(size_t rows, const list *input, size_t count) {
    static process_result result;
    host_is_writing = false;
    for (size_t at = 0; at < count; at++) take_arrays(&cd_reading(at)->column, input[at].items);
    cd_process(rows);

    count = cd_write_count();
    list *columns = cd_alloc(count * sizeof *columns);
    for (size_t at = 0; at < count; at++) {
        const cd_output *output = cd_written(at);
        columns[at] = (list){cd_alloc(count_arrays(output) * sizeof(array)), count_arrays(output)};
        put_arrays(output, columns[at].items);
    }
    result = (process_result){
        false, {columns, count}, true, LIST(cd_node.origin, uint32_t), LIST(cd_node.rejected, cd_rejection)};
    return &result;
}

// Called once the host has read the answer. The arguments are the guest's to free.
EXPORT("cabi_post_" NODE "process") void cd_after_process(process_result *result) {
    (void)result;
    cd_end_batch();
    host_is_writing = true;
}

IMPORT("log", "write") void cd_imported_write(uint32_t level, const char *message, size_t length);

void cd_write_log(cd_bytes message) { cd_imported_write(0, message.data, message.length); }

IMPORT("http", "send") void cd_imported_send(const request *requests, size_t count, list *result);

const cd_response *cd_send(const cd_request *requests, size_t count) {
    request *sent = cd_alloc(count * sizeof *sent);
    for (size_t at = 0; at < count; at++) {
        cd_request it = requests[at];
        sent[at] = (request){cd_string(it.method ? it.method : "GET"),
                             cd_string(it.url),
                             it.headers,
                             it.header_count,
                             it.body,
                             it.secret != NULL,
                             cd_string(it.secret ? it.secret : "")};
    }
    list result;
    host_is_writing = true;
    cd_imported_send(sent, count, &result);
    host_is_writing = false;

    cd_response *responses = cd_alloc(count * sizeof *responses);
    for (size_t at = 0; at < count; at++) {
        response it = ((response *)result.items)[at];
        responses[at] = it.failed ? (cd_response){.error = cd_terminated(it.error)}
                                  : (cd_response){NULL, it.status, it.headers.items, it.headers.count, it.body};
    }
    return responses;
}

#endif
