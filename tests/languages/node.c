// The conformance transform in C. With a `url`, it calls that instead.
#include <stdio.h>
#include <string.h>

#include "sdk/cofferdam.h"

static const char *prefix, *url;
static const cd_input *id, *note, *numbers, *place, *price, **originals;
static cd_output *new_price, *words, *total, *label, *part, *reply, **copies;

static cd_bytes joined(const char *start, cd_bytes rest) {
    size_t length = strlen(start);
    char *text = cd_alloc(length + rest.length + 1);
    memcpy(strcpy(text, start) + length, rest.data, rest.length);
    return (cd_bytes){text, length + rest.length};
}

void node_plan(void) {
    prefix = cd_config("prefix"), url = cd_config("url");
    note = cd_read_as("note", CD_STRING);
    if (url) {
        reply = cd_write("reply", CD_TYPE(CD_STRING));
        cd_drop("note"), cd_rename("id", "key"), cd_order("reply");
        return;
    }
    cd_log("started");
    cd_filters(), cd_fans_out();
    originals = cd_alloc(cd_field_count() * sizeof *originals);
    copies = cd_alloc(cd_field_count() * sizeof *copies);
    for (size_t at = 0; at < cd_field_count(); at++) {
        originals[at] = cd_read(cd_field(at)->name);
        copies[at] = cd_write(joined(cd_field(at)->name, CD_LITERAL("_copy")).data, *cd_field(at));
    }
    id = cd_read("id"), numbers = cd_read("numbers"), place = cd_read("place"), price = cd_read("price");
    new_price = cd_write("price", CD_TYPE(CD_DECIMAL, .precision = 10, .scale = 2));
    words = cd_write("words", CD_TYPE(CD_INT64));
    total = cd_write("total", CD_TYPE(CD_INT64));
    label = cd_write("label", CD_TYPE(CD_STRING));
    part = cd_write("part", CD_TYPE(CD_INT8));
}

static void fetch(void) {
    static const cd_response *responses;
    static const cd_header asked = {{"x-asked", 7}, {"yes", 3}};
    if (cd_row_index() == 0) {
        cd_request *requests = cd_alloc(cd_batch_size() * sizeof *requests);
        for (size_t at = 0; at < cd_batch_size(); at++) {
            cd_bytes body = cd_text(cd_get_at(note, at));
            requests[at] = (cd_request){"POST", url, &asked, 1, body, body.length ? joined("", body).data : NULL};
        }
        responses = cd_send(requests, cd_batch_size());
        fputs("printed\n", stderr);
    }
    cd_response response = responses[cd_row_index()];
    if (response.error) cd_reject("%s", response.error);
    for (size_t at = 0; at < response.header_count; at++) {
        if (strcmp(joined("", response.headers[at].name).data, "x-seen") != 0) continue;
        char start[100];
        snprintf(start, sizeof start, "%d %s ", response.status, joined("", response.headers[at].value).data);
        cd_set_text(reply, joined(start, response.body));
    }
}

static void set_columns(int64_t key) {
    for (size_t at = 0; at < cd_field_count(); at++) cd_set(copies[at], cd_get(originals[at]));
    cd_bytes text = cd_text(cd_get(note));
    int64_t count = 0, sum = 0;
    for (size_t at = 0; at < text.length; at++) count += text.data[at] != ' ' && (at == 0 || text.data[at - 1] == ' ');
    if (!cd_is_null(cd_get(note))) cd_set_int(words, count);
    for (size_t at = 0; at < cd_length(cd_get(numbers)); at++) sum += cd_int(cd_item(cd_get(numbers), at));
    if (!cd_is_null(cd_get(numbers))) cd_set_int(total, sum);
    cd_value name = cd_member(cd_get(place), "name");
    if (!cd_is_null(name)) cd_set_text(label, joined(prefix, cd_text(name)));
    if (key % 2 == 0 && !cd_is_null(cd_get(price))) cd_set_unscaled(new_price, -cd_unscaled(cd_get(price)));
}

static void transform(void) {
    int64_t key = cd_int(cd_get(id));
    if (key % 7 == 3) {
        cd_skip();
        return;
    }
    for (int at = 0; at < (key % 5 == 0 ? 3 : 1); at++) {
        set_columns(key);
        cd_set_int(part, at);
        cd_emit();
    }
    if (key % 101 == 5) cd_reject("unlucky %d", (int)key);
}

void node_row(void) { url ? fetch() : transform(); }
