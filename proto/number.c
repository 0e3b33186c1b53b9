#include "proto/number.h"

#include <math.h>
#include <string.h>

#include "proto/hex.h"

bool number_parse_hex(const char *text, struct number *out, struct error *err)
{
    const char *const first = strncasecmp(text, "0x", 2) ? text : text + 2;
    bool valid = true;

    *out = (struct number){0};
    for (size_t left = strlen(first); left && valid; left--) {
        if (first[left - 1] == '_')
            continue;
        const int digit = hex_digit(first[left - 1]);

        valid = digit >= 0;
        if (digit > 0 && out->digits / 2 >= NUMBER_BYTES)
            return error_set(err, ERROR_INVALID, "the value is wider than 512 bits");
        if (digit > 0)
            out->magnitude[out->digits / 2] |= (uint8_t)(digit << out->digits % 2 * 4);
        out->digits++;
    }
    if (!valid || !out->digits)
        return error_set(err, ERROR_INVALID, "\"%.40s\" is not a hex number such as 0x1f", text);
    return true;
}

bool number_from_json(const json_t *json, struct number *out, struct error *err)
{
    if (json_is_integer(json)) {
        const json_int_t value = json_integer_value(json);
        const uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;

        *out = (struct number){.negative = value < 0};
        memcpy(out->magnitude, &magnitude, sizeof magnitude);
        return true;
    }
    const char *const text = json_string_value(json);
    if (!text)
        return error_set(err, ERROR_INVALID, "give an integer, or a hex string such as \"0x1f\"");
    const bool negative = *text == '-';
    const char *const digits = text + negative;
    const size_t length = strlen(digits);

    if (length > 1 && *digits != '0' && strspn(digits, "0123456789_") == length)
        return error_set(err, ERROR_INVALID,
                         "\"%.40s\" could be decimal or hex; start hex with 0x, or write decimal "
                         "without quotes",
                         text);
    if (length > 2 && !strncasecmp(digits, "0b", 2) && !digits[2 + strspn(digits + 2, "01_")])
        return error_set(err, ERROR_INVALID, "\"%.40s\" could be binary or hex; give hex after 0x",
                         text);
    if (!number_parse_hex(digits, out, err))
        return false;
    out->negative = negative;
    return true;
}

bool number_store(const struct number *number, uint8_t *out, size_t size)
{
    unsigned carry = 1;

    for (size_t i = size; i < NUMBER_BYTES; i++)
        if (number->magnitude[i])
            return false;
    memcpy(out, number->magnitude, size);
    if (!number->negative)
        return true;
    for (size_t i = 0; i < size; i++) {
        carry += (uint8_t)~out[i];
        out[i] = (uint8_t)carry;
        carry >>= 8;
    }
    return carry || out[size - 1] & 0x80; /* only minus zero carries out */
}

bool number_to_address(const struct number *number, uint64_t *out, struct error *err)
{
    if (number->negative || !number_store(number, (uint8_t *)out, sizeof *out))
        return error_set(err, ERROR_INVALID, "an address is positive and fits in 64 bits");
    return true;
}

bool number_bounded(const json_t *json, uint32_t min, uint32_t max, uint32_t *out,
                    struct error *err)
{
    const double value = json_number_value(json);

    if (!json_is_number(json) || value < min || value > max || value != floor(value))
        return error_set(err, ERROR_INVALID, "give a whole number from %u to %u%s", min, max,
                         json_is_string(json) ? ", without quotes" : "");
    *out = (uint32_t)value;
    return true;
}
