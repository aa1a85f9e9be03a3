#include <ctype.h>

#include "sdk/cofferdam.h"

static const cd_input *note;
static cd_output *words;

// Declares what the node reads and writes.
void node_plan(void) {
    note = cd_read_as("note", CD_STRING);
    words = cd_write("words", CD_TYPE(CD_INT64));
}

// Maps one row.
void node_row(void) {
    if (cd_is_null(cd_get(note))) return;
    cd_bytes text = cd_text(cd_get(note));
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.length; at++) {
        bool is_space = isspace((unsigned char)text.data[at]);
        count += !is_space && !in_word;
        in_word = !is_space;
    }
    cd_set_int(words, count);
}
