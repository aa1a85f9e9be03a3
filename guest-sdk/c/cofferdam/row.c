// Takes a node through the rows of a batch.
#include <stdarg.h>
#include <stdio.h>

#include "internal.h"

enum { MESSAGE_SIZE = 1024 };

// The interface takes only UTF-8, and both a precision such as %.20s and our own limit can split a character.
static cd_bytes print(char *text, const char *format, va_list arguments) {
    vsnprintf(text, MESSAGE_SIZE, format, arguments);
    cd_bytes message = cd_string(text);
    for (size_t at = 0; (at += cd_utf8_prefix((cd_bytes){text + at, message.length - at})) < message.length;)
        text[at] = '?';
    return message;
}

void cd_log(const char *format, ...) {
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    cd_write_log(print(text, format, arguments));
    va_end(arguments);
}

void cd_reject(const char *format, ...) {
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    if (!cd_node.error) cd_node.error = cd_terminated(print(text, format, arguments));
    va_end(arguments);
}

size_t cd_row_index(void) { return cd_node.row; }

size_t cd_batch_size(void) { return cd_node.rows; }

static size_t emitted(void) { return CD_COUNT(cd_node.origin, uint32_t); }

static void keep_outputs(size_t count) {
    cd_node.origin.length = count * sizeof(uint32_t);
    for (size_t at = 0; at < cd_write_count(); at++) cd_truncate(cd_written(at), count);
}

static void open_output(void) {
    for (size_t at = 0; at < cd_write_count(); at++) {
        cd_append_null(cd_written(at));
        cd_written(at)->is_set = false;
    }
}

void cd_emit(void) {
    for (size_t at = 0; at < cd_write_count(); at++) {
        cd_output *output = cd_written(at);
        if (output->replaces && !output->is_set) cd_set(output, cd_get(output->replaces));
    }
    CD_APPEND(cd_node.origin, uint32_t, (uint32_t)cd_node.row);
    cd_node.decided = true;
    open_output();
}

void cd_skip(void) { cd_node.decided = true; }

void cd_process(size_t rows) {
    keep_outputs(0);
    cd_node.rejected.length = 0;
    cd_node.rows = rows;
    for (cd_node.row = 0; cd_node.row < rows; cd_node.row++) {
        size_t before = emitted();
        cd_node.decided = false;
        open_output();
        node_row();
        if (!cd_node.decided) cd_emit();
        if (emitted() == before && !cd_node.filters)
            cd_reject("it skipped a row, but its plan does not call cd_filters");
        if (emitted() > before + 1 && !cd_node.fans_out)
            cd_reject("it emitted several rows for one, but its plan does not call cd_fans_out");
        if (cd_node.error)
            CD_APPEND(cd_node.rejected, cd_rejection,
                      ((cd_rejection){(uint32_t)cd_node.row, cd_string(cd_node.error)}));
        keep_outputs(cd_node.error ? before : emitted());
        cd_node.error = NULL;
    }
}
