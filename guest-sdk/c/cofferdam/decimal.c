// Decimals. They reach 256 bits, so the arithmetic is done a byte at a time, least significant first.
#include <string.h>

#include "internal.h"

static void negate(uint8_t *number, size_t width) {
    unsigned carry = 1;
    for (size_t at = 0; at < width; at++, carry >>= 8) number[at] = (uint8_t)(carry += 0xFFu ^ number[at]);
}

static void append_digit(uint8_t *number, size_t width, unsigned carry) {
    for (size_t at = 0; at < width; at++, carry >>= 8) number[at] = (uint8_t)(carry += 10u * number[at]);
}

static char remove_digit(uint8_t *number, size_t width) {
    unsigned rest = 0;
    while (width--) {
        rest = rest << 8 | number[width];
        number[width] = (uint8_t)(rest / 10);
        rest %= 10;
    }
    return (char)('0' + rest);
}

cd_bytes cd_decimal(cd_value value) {
    const char *stored = cd_stored(value, cd_type_of(value)->kind == CD_DECIMAL, __func__);
    if (!stored) return CD_LITERAL("");
    uint8_t number[32];
    size_t width = value.column->width, scale = cd_type_of(value)->scale;
    memcpy(number, stored, width);
    bool negative = number[width - 1] >> 7;
    if (negative) negate(number, width);

    char text[80], *end = text + sizeof text, *start = end;
    for (size_t digits = 0; width || digits <= scale; digits++) {
        if (scale && digits == scale) *--start = '.';
        *--start = remove_digit(number, width);
        while (width && !number[width - 1]) width--;
    }
    if (negative) *--start = '-';
    size_t length = (size_t)(end - start);
    return (cd_bytes){cd_terminated((cd_bytes){start, length}), length};
}

// Multiplies the digits by 10^scale, if that is a whole number of at most `precision` digits.
static bool parse(cd_bytes text, const cd_type *type, uint8_t *number, size_t width) {
    bool negative = text.length && text.data[0] == '-', past_point = false, any = false;
    size_t digits = 0, places = 0;
    for (size_t at = negative; at < text.length || places < type->scale; at++) {
        char next = at < text.length ? text.data[at] : past_point ? '0' : '.';
        if (next == '.' && !past_point) {
            past_point = true;
            continue;
        }
        if (next < '0' || next > '9') return false;
        any |= at < text.length;
        if (past_point && ++places > type->scale) {
            if (next != '0') return false;
        } else {
            digits += digits || next != '0';
            append_digit(number, width, (unsigned)(next - '0'));
        }
    }
    if (negative) negate(number, width);
    return any && digits <= type->precision;
}

void cd_set_decimal(cd_output *output, cd_bytes digits) {
    uint8_t number[32] = {0};
    bool fits = output->type.kind == CD_DECIMAL && parse(digits, &output->type, number, output->width);
    void *place = cd_replace(output, fits, "the number", output->width);
    if (place) memcpy(place, number, output->width);
}

int64_t cd_unscaled(cd_value value) {
    const char *stored = cd_stored(value, cd_type_of(value)->kind == CD_DECIMAL, __func__);
    int64_t unscaled = 0;
    if (stored) memcpy(&unscaled, stored, sizeof unscaled);
    for (size_t at = sizeof unscaled; stored && at < value.column->width; at++) {
        if ((int8_t)stored[at] != -(unscaled < 0))
            cd_reject("`%s` is outside the range of %s", cd_type_of(value)->name, __func__);
    }
    return unscaled;
}

void cd_set_unscaled(cd_output *output, int64_t value) {
    int64_t excess = value;
    for (size_t digits = 0; excess && digits < output->type.precision; digits++) excess /= 10;
    void *place = cd_replace(output, output->type.kind == CD_DECIMAL && !excess, "the number", output->width);
    if (place) memcpy(memset(place, -(value < 0), output->width), &value, sizeof value);
}
