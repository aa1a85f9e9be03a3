// What a node declares.
#include <string.h>

#include "internal.h"

struct cd_node cd_node;

void cd_start(const char *config, const cd_type *fields, size_t count) {
    cd_node = (struct cd_node){.config = config, .fields = fields, .field_count = count};
    node_plan();
    cd_keep_allocations();
}

size_t cd_field_count(void) { return cd_node.field_count; }

const cd_type *cd_field(size_t index) { return index < cd_node.field_count ? &cd_node.fields[index] : NULL; }

static const cd_type *field_named(const char *name) {
    for (size_t at = 0; at < cd_node.field_count; at++) {
        if (strcmp(cd_node.fields[at].name, name) == 0) return &cd_node.fields[at];
    }
    return NULL;
}

// Rows are mapped with the columns of the plan, so nothing can be added to it then.
static bool is_planning(void) {
    if (cd_node.rows) cd_reject("it declared a column outside node_plan");
    return !cd_node.rows;
}

const cd_input *cd_read(const char *name) {
    for (size_t at = 0; at < cd_read_count(); at++) {
        cd_input *read = cd_reading(at);
        if (strcmp(read->column.type.name, name) == 0) return read;
    }
    const cd_type *field = field_named(name);
    if (!field) cd_reject("there is no column `%s`", name);
    if (!field || !is_planning()) return NULL;
    cd_input *read = cd_alloc(sizeof *read);
    cd_column_init(&read->column, field, name);
    return CD_APPEND(cd_node.reads, cd_input *, read);
}

const cd_input *cd_read_as(const char *name, cd_kind kind) {
    const cd_input *read = cd_read(name);
    if (read && read->column.type.kind != kind) {
        cd_reject("column `%s` is %s, not %s; cast it in a `set` node, or give a file source `types`", name,
                  cd_kind_name(read->column.type.kind), cd_kind_name(kind));
    }
    return read;
}

cd_output *cd_write(const char *name, cd_type type) {
    if (!is_planning()) return &cd_stand_in()->column;
    cd_output *output = cd_alloc(sizeof *output);
    cd_column_init(output, &type, name);
    if (field_named(name)) output->replaces = cd_read(name);
    return CD_APPEND(cd_node.writes, cd_output *, output);
}

static void declare(cd_buffer *names, const char *name) {
    cd_bytes copy = cd_string(cd_terminated(cd_string(name)));
    if (is_planning()) CD_APPEND(*names, cd_bytes, copy);
}

void cd_drop(const char *name) { declare(&cd_node.drops, name); }

void cd_rename(const char *old_name, const char *new_name) {
    declare(&cd_node.renames, old_name);
    declare(&cd_node.renames, new_name);
}

void cd_order(const char *name) { declare(&cd_node.order, name); }

void cd_filters(void) { cd_node.filters = true; }

void cd_fans_out(void) { cd_node.fans_out = true; }

void cd_nondeterministic(void) { cd_node.nondeterministic = true; }
