#include "proto/hex.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

json_t *hex_number_json(uint64_t number)
{
    return json_sprintf("0x%" PRIx64, number);
}

json_t *hex_bytes_json(const uint8_t *data, size_t size)
{
    char *const text = malloc(2 * size + 1);
    if (!text)
        return NULL;
    json_t *const json = json_string_nocheck(sodium_bin2hex(text, 2 * size + 1, data, size));
    free(text);
    return json;
}

void hex_hash(const void *data, size_t size, char text[HASH_TEXT_SIZE])
{
    uint8_t digest[HASH_TEXT_SIZE / 2];

    crypto_generichash(digest, sizeof digest, data, size, NULL, 0);
    sodium_bin2hex(text, HASH_TEXT_SIZE, digest, sizeof digest);
}
