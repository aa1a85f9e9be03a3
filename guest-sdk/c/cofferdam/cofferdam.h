// Write cofferdam nodes in C11: define node_plan and node_row. cofferdam_test.h runs them natively.
//
// No function here returns an error. A mistake in node_plan fails the job before any row moves, and
// one in node_row makes that row dirty, each with a message. Later calls are harmless.
#ifndef COFFERDAM_H
#define COFFERDAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CD_PRINTF __attribute__((format(printf, 1, 2)))

// Starts an instance: declares what the node reads and writes.
void node_plan(void);
// Maps one row.
void node_row(void);

// ---- Types

// In the order of `data-type` in the interface.
typedef enum {
    CD_BOOL,
    CD_INT8,
    CD_INT16,
    CD_INT32,
    CD_INT64,
    CD_UINT8,
    CD_UINT16,
    CD_UINT32,
    CD_UINT64,
    CD_FLOAT32,
    CD_FLOAT64,
    CD_DECIMAL,
    CD_STRING,
    CD_BINARY,
    CD_DATE,
    CD_TIME,
    CD_DURATION,
    CD_TIMESTAMP,
    CD_TIMESTAMPTZ,
    CD_JSON,
    CD_LIST,
    CD_VECTOR,
    CD_STRUCT,
    CD_OPAQUE,
} cd_kind;

typedef struct cd_type {
    cd_kind kind;
    const char *name;               // Of a column, or of a struct's member.
    uint8_t precision, scale;       // Of a decimal.
    bool nanos;                     // A time, duration or timestamp counts these, not microseconds.
    uint32_t size;                  // The values of a vector, or the members of a struct.
    const struct cd_type *children; // A list's item, or a struct's members.
    const char *source;             // The source's own name for an opaque type.
} cd_type;

// CD_TYPE(CD_INT64), CD_TYPE(CD_DECIMAL, .precision = 10, .scale = 2), CD_TYPE(CD_LIST, .children =
// &CD_TYPE(CD_STRING))
#define CD_TYPE(...) ((cd_type){.kind = __VA_ARGS__})

// Text is UTF-8. Neither it nor other bytes end in NUL.
typedef struct {
    const char *data;
    size_t length;
} cd_bytes;

#define CD_LITERAL(text) ((cd_bytes){"" text, sizeof(text) - 1})

// ---- The plan

// A column that the node reads, and a place where it sets a value. Both last as long as the instance.
typedef struct cd_input cd_input;
typedef struct cd_column cd_output;

// The columns that the node may see.
size_t cd_field_count(void);
const cd_type *cd_field(size_t index);

// Asks for a column. Those that are not asked for never enter the node's memory.
const cd_input *cd_read(const char *name);
// Asks for a column that must be of this kind.
const cd_input *cd_read_as(const char *name, cd_kind kind);
// Declares an output column. It replaces the column of that name, or is appended.
cd_output *cd_write(const char *name, cd_type type);
void cd_drop(const char *name);
void cd_rename(const char *old_name, const char *new_name);
// Moves an output column to the front, after those that were moved before it.
void cd_order(const char *name);
// Declare that a row may give no output, that it may give several, and that its result may vary.
void cd_filters(void);
void cd_fans_out(void);
void cd_nondeterministic(void);

// The node's whole `config`, as JSON.
const char *cd_config_json(void);
// One key of it: a string's text, or else the value's JSON. NULL if it is missing or null.
// In node_plan the text lasts as long as the instance, and in node_row as long as the batch.
const char *cd_config(const char *key);

// ---- Getting values

// It, and the bytes that it gives, last until the batch ends. The getters give zero for NULL.
typedef struct {
    const struct cd_column *column;
    size_t row;
} cd_value;

cd_value cd_get(const cd_input *column);
const cd_type *cd_type_of(cd_value value);
bool cd_is_null(cd_value value);
bool cd_bool(cd_value value);
// An integer; the days of a date; the microseconds or nanoseconds of a time, duration or timestamp.
int64_t cd_int(cd_value value);
uint64_t cd_uint(cd_value value);
double cd_float(cd_value value);
// A string, JSON, binary or opaque value.
cd_bytes cd_text(cd_value value);
// A decimal as digits, such as -12.50, and as its value times 10^scale.
cd_bytes cd_decimal(cd_value value);
int64_t cd_unscaled(cd_value value);
// The items of a list or the values of a vector.
size_t cd_length(cd_value value);
cd_value cd_item(cd_value list, size_t index);
const float *cd_vector(cd_value value);
cd_value cd_member(cd_value value, const char *name);

// The other rows of the batch, so that a node can send all their requests at once, in row 0.
size_t cd_row_index(void);
size_t cd_batch_size(void);
cd_value cd_get_at(const cd_input *column, size_t index);

// ---- Setting values
//
// Each copies its value. One that the type cannot hold exactly makes the row dirty.
// A column that is not set keeps its input value, or is NULL if it is new.

void cd_set(cd_output *output, cd_value value);
void cd_set_null(cd_output *output);
void cd_set_bool(cd_output *output, bool value);
void cd_set_int(cd_output *output, int64_t value);
void cd_set_uint(cd_output *output, uint64_t value);
void cd_set_float(cd_output *output, double value);
void cd_set_text(cd_output *output, cd_bytes value);
void cd_set_decimal(cd_output *output, cd_bytes digits);
void cd_set_unscaled(cd_output *output, int64_t value);
void cd_set_vector(cd_output *output, const float *values, size_t count);
// Sets an empty list.
void cd_set_list(cd_output *output);
// Adds a NULL item to a list, and gives the place to set it: cd_set_int(cd_push(list), 7).
cd_output *cd_push(cd_output *list);
// The place of a struct's member: cd_set_int(cd_at(point, "x"), 7). Those that are not set are NULL.
cd_output *cd_at(cd_output *output, const char *name);

// ---- Rows

// Gives the values set so far as one output row, and starts the next. A row that calls this has
// exactly the outputs that it emits; more than one needs cd_fans_out.
void cd_emit(void);
// Gives no output for this row beyond what was emitted. It needs cd_filters.
void cd_skip(void);
// Makes the row dirty, or in node_plan fails the job. The first reason stands.
void cd_reject(const char *format, ...) CD_PRINTF;

// ---- The host

// Writes a line to the job's log.
void cd_log(const char *format, ...) CD_PRINTF;
// Zeroed memory that is freed when the batch ends. In node_plan it lasts as long as the instance.
void *cd_alloc(size_t size);

typedef struct {
    cd_bytes name, value;
} cd_header;

typedef struct {
    const char *method; // GET if it is NULL.
    const char *url;
    const cd_header *headers;
    size_t header_count;
    cd_bytes body;
    const char *secret; // Names one of the job's secrets for the host to add.
} cd_request;

typedef struct {
    const char *error; // Why there was no answer, or NULL.
    int status;
    const cd_header *headers;
    size_t header_count;
    cd_bytes body;
} cd_response;

// Has the host send the requests concurrently, if the job lists their hosts. The responses are in
// the same order, in memory from cd_alloc.
const cd_response *cd_send(const cd_request *requests, size_t count);

#endif
