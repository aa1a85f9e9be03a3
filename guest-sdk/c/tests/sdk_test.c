// The SDK's own tests. Each makes a small node from a statement.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../cofferdam/cofferdam_test.h"

static cd_type written;
static cd_output *out;
static const cd_input *in;
static void (*each)(void);

void node_plan(void) {
    in = cd_read("in");
    out = cd_write("out", written);
}

void node_row(void) { each(); }

static bool is(cd_bytes found, const char *expected) {
    return found.length == strlen(expected) && memcmp(found.data, expected, found.length) == 0;
}

static bool has(const char *message, const char *part) { return message && strstr(message, part); }

static void start(cd_type from, cd_type to, void (*row)(void)) {
    from.name = "in", written = to, each = row;
    assert(!cd_test_plan("{}", &from, 1));
}

static cd_output *add_row(void) {
    cd_test_add_row();
    return cd_test_input("in");
}

static void copy(void) { cd_set(out, cd_get(in)); }

static void integers_fit_or_make_their_row_dirty(void) {
    static const struct {
        cd_kind kind;
        int64_t least, most;
    } ranges[] = {{CD_INT8, -128, 127}, {CD_INT32, INT32_MIN, INT32_MAX}, {CD_UINT16, 0, 65535}};
    for (size_t at = 0; at < 3; at++) {
        start(CD_TYPE(CD_INT64), CD_TYPE(ranges[at].kind), copy);
        int64_t values[] = {ranges[at].least - 1, ranges[at].least, ranges[at].most, ranges[at].most + 1};
        for (size_t row = 0; row < 4; row++) cd_set_int(add_row(), values[row]);
        assert(cd_test_run() == 2 && has(cd_test_rejection(0), "does not fit") && cd_test_rejection(3));
        assert(cd_int(cd_test_output("out", 0)) == values[1] && cd_int(cd_test_output("out", 1)) == values[2]);
    }
    start(CD_TYPE(CD_UINT64), CD_TYPE(CD_INT64), copy);
    cd_set_uint(add_row(), UINT64_MAX);
    assert(cd_test_run() == 0);
}

static void set_digits(void) { cd_set_decimal(out, cd_text(cd_get(in))); }

static void decimals_are_exact(void) {
    static const char *cases[][2] = {
        {"-99.99", "-99.99"}, {"007", "7.00"}, {".5", "0.50"}, {"1.2300", "1.23"}, {"-0", "0.00"}, {"100", 0},
        {"0.001", 0},         {"", 0},         {"-", 0},       {".", 0},           {"1.2.3", 0},   {"1e1", 0}};
    start(CD_TYPE(CD_STRING), CD_TYPE(CD_DECIMAL, .precision = 4, .scale = 2), set_digits);
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) {
        cd_set_text(add_row(), (cd_bytes){cases[at][0], strlen(cases[at][0])});
        assert(cases[at][1] ? cd_test_run() == 1 && is(cd_decimal(cd_test_output("out", 0)), cases[at][1])
                            : cd_test_run() == 0);
    }
    start(CD_TYPE(CD_DECIMAL, .precision = 19), CD_TYPE(CD_DECIMAL, .precision = 76), copy);
    for (uint64_t bits = 1, round = 0; round < 1000; round++) {
        bits = bits * 6364136223846793005u + 1442695040888963407u;
        int64_t number = (int64_t)bits >> round % 64;
        char digits[24];
        snprintf(digits, sizeof digits, "%" PRId64, number);
        cd_set_unscaled(add_row(), number);
        assert(cd_test_run() == 1 && is(cd_decimal(cd_test_output("out", 0)), digits));
        assert(cd_unscaled(cd_test_output("out", 0)) == number);
    }
}

static void set_text(void) { cd_set_text(out, cd_text(cd_get(in))); }

static void text_must_be_utf8(void) {
    static const char *texts[] = {"a\xC3\xA9\xE2\x82\xAC\xF0\x9F\x98\x80",
                                  "\xC3",
                                  "\x80",
                                  "\xC0\x80",
                                  "\xED\xA0\x80",
                                  "\xF4\x90\x80\x80",
                                  "\xE2\x82z"};
    start(CD_TYPE(CD_BINARY), CD_TYPE(CD_STRING), set_text);
    for (size_t at = 0; at < 7; at++) cd_set_text(add_row(), (cd_bytes){texts[at], strlen(texts[at])});
    assert(cd_test_run() == 1 && is(cd_text(cd_test_output("out", 0)), texts[0]) && has(cd_test_rejection(6), "UTF-8"));
}

static void push_points(void) {
    int64_t last = cd_int(cd_get(in));
    cd_set_int(cd_at(cd_push(out), "x"), 5);
    cd_set_list(out);
    cd_push(out);
    cd_set_int(cd_at(cd_push(out), "x"), last);
}

static void a_refused_nested_value_leaves_nothing_behind(void) {
    cd_type members[] = {CD_TYPE(CD_INT8, .name = "x"), CD_TYPE(CD_STRING, .name = "label")};
    start(CD_TYPE(CD_INT64), CD_TYPE(CD_LIST, .children = &CD_TYPE(CD_STRUCT, .size = 2, .children = members)),
          push_points);
    for (int row = 0; row < 40; row++) cd_set_int(add_row(), row % 2 ? 300 : row);
    assert(cd_test_run() == 20);
    for (size_t row = 0; row < 20; row++) {
        cd_value list = cd_test_output("out", row);
        assert(cd_length(list) == 2 && cd_is_null(cd_item(list, 0)) && cd_is_null(cd_member(cd_item(list, 0), "x")));
        assert(cd_int(cd_member(cd_item(list, 1), "x")) == 2 * (int64_t)row &&
               cd_is_null(cd_member(cd_item(list, 1), "label")));
    }
}

static void misbehave(void) {
    switch (cd_row_index()) {
    case 0: cd_text(cd_get(in)); break;
    case 1: cd_skip(); break;
    case 2: cd_emit(), cd_emit(); break;
    case 3: cd_set_int(cd_at(out, "x"), cd_int(cd_member(cd_item(cd_get(in), 2), "y"))); break;
    case 4: cd_set_bool(cd_write("late", CD_TYPE(CD_BOOL)), true); break;
    case 5: cd_reject("cut %.1s", "\xC3\xA9"); break;
    case 6: {
        cd_output *item = cd_push(out);
        cd_set_list(out);
        cd_set_int(item, 1);
        break;
    }
    default: cd_set_int(cd_push(out), 1);
    }
}

static void a_mistake_makes_only_its_row_dirty(void) {
    static const char *reasons[] = {"cd_text does not read", "cd_filters", "cd_fans_out", "has no",
                                    "outside node_plan",     "cut ?",      "present row"};
    start(CD_TYPE(CD_INT64), CD_TYPE(CD_LIST, .children = &CD_TYPE(CD_INT8)), misbehave);
    for (int row = 0; row < 8; row++) add_row();
    assert(cd_test_run() == 1 && cd_length(cd_test_output("out", 0)) == 1);
    for (size_t row = 0; row < 7; row++) assert(has(cd_test_rejection(row), reasons[row]));
}

static void the_config_is_read_by_key(void) {
    const char *config =
        " {\"a\": {\"b\": \"}\\\"\", \"c\": [1]}, \"b\" : -1.5 ,\"n\":null,\"s\":\"\\u00e9\\n\\\\\\ud83d\\ude00\\\"\"}";
    assert(has(cd_test_plan(config, &CD_TYPE(CD_BOOL, .name = "other"), 1), "there is no column `in`"));
    assert(!strcmp(cd_config("b"), "-1.5") && !strcmp(cd_config("a"), "{\"b\": \"}\\\"\", \"c\": [1]}"));
    assert(!strcmp(cd_config("s"), "\xC3\xA9\n\\\xF0\x9F\x98\x80\"") && !cd_config("n") && !cd_config("c"));
}

int main(void) {
    integers_fit_or_make_their_row_dirty();
    decimals_are_exact();
    text_must_be_utf8();
    a_refused_nested_value_leaves_nothing_behind();
    a_mistake_makes_only_its_row_dirty();
    the_config_is_read_by_key();
}
