// What the SDK's files share. A node needs only cofferdam.h.
#ifndef COFFERDAM_INTERNAL_H
#define COFFERDAM_INTERNAL_H

#include "cofferdam.h"

// Bytes that grow. Those of an input column belong to the batch, and have no capacity.
typedef struct {
    char *data;
    size_t length, capacity;
} cd_buffer;

// Adds this many zeros, and gives the first.
void *cd_grow(cd_buffer *buffer, size_t size);

#define CD_COUNT(buffer, type) ((buffer).length / sizeof(type))
#define CD_ITEMS(buffer, type) ((type *)(void *)(buffer).data)
#define CD_APPEND(buffer, type, item) (*(type *)cd_grow(&(buffer), sizeof(type)) = (item))

// The Arrow buffers of one field, as `array` in the interface describes them.
// The last row of an output is the one being made: it starts as NULL, and each setter replaces it.
typedef struct cd_column {
    cd_type type;
    size_t width, length, child_count;
    cd_buffer validity, offsets, values;
    struct cd_column *children, *parent;
    const cd_input *replaces;
    bool is_set;
} cd_column;

struct cd_input {
    cd_column column;
};

void cd_column_init(cd_column *column, const cd_type *type, const char *name);
void cd_append_null(cd_column *column);
void cd_truncate(cd_column *column, size_t length);
// Makes an output's last row valid and gives its `size` bytes, or gives NULL after rejecting the row
// if the type does not hold the value, which is described by `what`.
void *cd_replace(cd_column *column, bool fits, const char *what, size_t size);
// A value's bytes. NULL if it is NULL, or after rejecting the row if the getter is not for its type.
const char *cd_stored(cd_value value, bool fits, const char *getter);
// A column's member. If there is none, a stand-in, after rejecting the row.
cd_column *cd_child(const cd_column *column, const char *name);
// Stands in for what does not exist, once that has been reported.
cd_input *cd_stand_in(void);
const char *cd_kind_name(cd_kind kind);

static inline bool cd_is_integer(cd_kind kind) { return CD_INT8 <= kind && kind <= CD_UINT64; }
static inline bool cd_is_unsigned(cd_kind kind) { return CD_UINT8 <= kind && kind <= CD_UINT64; }
static inline bool cd_is_temporal(cd_kind kind) { return CD_DATE <= kind && kind <= CD_TIMESTAMPTZ; }
static inline bool cd_is_text(cd_kind kind) { return kind == CD_STRING || kind == CD_JSON; }
static inline bool cd_is_bytes(cd_kind kind) { return cd_is_text(kind) || kind == CD_BINARY || kind == CD_OPAQUE; }

// How many bytes at the start are UTF-8.
size_t cd_utf8_prefix(cd_bytes text);
// A copy that ends in NUL, in memory from cd_alloc.
char *cd_terminated(cd_bytes text);
cd_bytes cd_string(const char *text);

typedef struct {
    uint32_t row;
    cd_bytes reason;
} cd_rejection;

// The one node of this instance.
extern struct cd_node {
    const char *config, *error;
    const cd_type *fields;
    size_t field_count;
    cd_buffer reads, writes;         // Of cd_input * and of cd_output *.
    cd_buffer drops, renames, order; // Of cd_bytes; two for each rename.
    bool filters, fans_out, nondeterministic;

    size_t row, rows;
    cd_buffer origin, rejected; // Of uint32_t and of cd_rejection.
    // Whether the node has decided this row's output itself, by cd_emit or cd_skip.
    bool decided;
} cd_node;

static inline size_t cd_read_count(void) { return CD_COUNT(cd_node.reads, cd_input *); }
static inline size_t cd_write_count(void) { return CD_COUNT(cd_node.writes, cd_output *); }
static inline cd_input *cd_reading(size_t at) { return CD_ITEMS(cd_node.reads, cd_input *)[at]; }
static inline cd_output *cd_written(size_t at) { return CD_ITEMS(cd_node.writes, cd_output *)[at]; }

// Runs node_plan. Its error is left in cd_node.
void cd_start(const char *config, const cd_type *fields, size_t count);
// Maps the rows in the columns of cd_node.reads.
void cd_process(size_t rows);
// Frees what cd_alloc has given since the plan was made.
void cd_end_batch(void);
// Makes what cd_alloc has given so far last as long as the instance.
void cd_keep_allocations(void);
// Memory that is never freed. Like all allocation here, it aborts if there is none.
void *cd_alloc_lasting(size_t size);
void cd_write_log(cd_bytes message);

#endif
