// Stands in for the host in a native test.
#include "internal.h"

#ifndef __wasm__

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cofferdam_test.h"

// All the input columns, as one struct.
static cd_column input;
static bool has_run;

cd_response (*cd_test_http)(const cd_request *request);

static void check(bool holds, const char *mistake) {
    if (holds) return;
    fprintf(stderr, "a mistake in the test: %s\n", mistake);
    exit(1);
}

const char *cd_test_plan(const char *config, const cd_type *columns, size_t count) {
    cd_column_init(&input, &CD_TYPE(CD_STRUCT, .size = (uint32_t)count, .children = columns), "the input");
    cd_start(cd_terminated(cd_string(config)), input.type.children, count);
    return cd_node.error;
}

static void begin_batch(void) {
    if (!has_run) return;
    cd_end_batch();
    cd_truncate(&input, 0);
    has_run = false;
}

void cd_test_add_row(void) {
    begin_batch();
    cd_append_null(&input);
}

cd_output *cd_test_input(const char *name) { return cd_at(&input, name); }

size_t cd_test_run(void) {
    check(!cd_node.error, cd_node.error);
    begin_batch();
    for (size_t at = 0; at < cd_read_count(); at++) {
        cd_column *read = &cd_reading(at)->column;
        *read = *cd_child(&input, read->type.name);
    }
    cd_process(input.length);
    has_run = true;
    return CD_COUNT(cd_node.origin, uint32_t);
}

cd_value cd_test_output(const char *name, size_t row) {
    for (size_t at = 0; at < cd_write_count(); at++) {
        const cd_output *output = cd_written(at);
        if (strcmp(output->type.name, name) == 0 && row < output->length) return (cd_value){output, row};
    }
    check(false, "the node wrote no such column or row");
    return (cd_value){0};
}

const char *cd_test_rejection(size_t row) {
    for (size_t at = 0; at < CD_COUNT(cd_node.rejected, cd_rejection); at++) {
        cd_rejection it = CD_ITEMS(cd_node.rejected, cd_rejection)[at];
        if (it.row == row) return it.reason.data;
    }
    return NULL;
}

void cd_write_log(cd_bytes message) { fprintf(stderr, "%.*s\n", (int)message.length, message.data); }

const cd_response *cd_send(const cd_request *requests, size_t count) {
    const cd_response refusal = {.error = "HTTP is available only inside cofferdam; in a test, set cd_test_http"};
    cd_response *responses = cd_alloc(count * sizeof *responses);
    for (size_t at = 0; at < count; at++) responses[at] = cd_test_http ? cd_test_http(&requests[at]) : refusal;
    return responses;
}

#endif
