#include "tests/support/nats_accounts.h"

#include <jansson.h>
#include <sodium.h>
#include <stdarg.h>
#include <string.h>

#include "tests/support/quoted_json.h"
#include "tests/support/require.h"

/* The first letter of a key's text says what it is for. */
enum role { ACCOUNT = 'A' - 'A', OPERATOR = 'O' - 'A', SEED = 'S' - 'A', USER = 'U' - 'A' };

enum { KEY_BYTES = 32, KEY_TEXT_SIZE = 64, TOKEN_SIZE = 1024 };

struct key {
    uint8_t secret[crypto_sign_SECRETKEYBYTES];
    char name[KEY_TEXT_SIZE], seed[KEY_TEXT_SIZE];
};

__attribute__((format(printf, 1, 2))) static char *print(const char *format, ...)
{
    char *text = NULL;
    va_list args;

    va_start(args, format);
    REQUIRE(vasprintf(&text, format, args) >= 0, "out of memory");
    va_end(args);
    return text;
}

/* Base32 of the prefix, the key and their CRC-16/XMODEM. */
static void encode_key(const uint8_t *prefix, size_t prefix_size, const uint8_t *key, char *out)
{
    uint8_t bytes[KEY_TEXT_SIZE] = {0};
    const size_t size = prefix_size + KEY_BYTES;
    uint16_t crc = 0;

    memcpy(mempcpy(bytes, prefix, prefix_size), key, KEY_BYTES);
    for (size_t bit = 0; bit < 8 * size; bit++)
        crc = (uint16_t)(crc << 1 ^ ((crc >> 15 ^ bytes[bit / 8] >> (7 - bit % 8)) & 1) * 0x1021);
    memcpy(bytes + size, &crc, sizeof crc);
    for (size_t bit = 0; bit < 8 * (size + sizeof crc); bit += 5)
        *out++ = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"[(bytes[bit / 8] << 8 | bytes[bit / 8 + 1]) >>
                                                        (11 - bit % 8) &
                                                    31];
    *out = '\0';
}

static struct key make_key(enum role role)
{
    uint8_t public[KEY_BYTES];
    struct key key;

    crypto_sign_keypair(public, key.secret);
    encode_key((uint8_t[]){role << 3}, 1, public, key.name);
    encode_key((uint8_t[]){SEED << 3 | role >> 2, (uint8_t)(role << 6)}, 2, key.secret, key.seed);
    return key;
}

static void append_base64(char token[TOKEN_SIZE], const void *bytes, size_t size)
{
    char *const end = *token ? stpcpy(strchr(token, '\0'), ".") : token;

    sodium_bin2base64(end, (size_t)(token + TOKEN_SIZE - end), bytes, size,
                      sodium_base64_VARIANT_URLSAFE_NO_PADDING);
}

static void make_token(const struct key *issuer, const struct key *subject, const char *rights,
                       char token[TOKEN_SIZE])
{
    static const char header[] = "{\"typ\":\"JWT\",\"alg\":\"ed25519-nkey\"}";
    json_t *const claims = json_pack("{ss ss si so}", "iss", issuer->name, "sub", subject->name,
                                     "iat", 1, "nats", quoted_json(rights));
    char *const text = json_dumps(claims, JSON_COMPACT);
    uint8_t signature[crypto_sign_BYTES];

    *token = '\0';
    append_base64(token, header, strlen(header));
    append_base64(token, text, strlen(text));
    crypto_sign_detached(signature, NULL, (uint8_t *)token, strlen(token), issuer->secret);
    append_base64(token, signature, sizeof signature);
    free(text);
    json_decref(claims);
}

#define UNLIMITED "'subs': -1, 'data': -1, 'payload': -1"
#define AN_ACCOUNT "'type': 'account', 'version': 2, 'limits': {'conn': -1, " UNLIMITED
#define SUBJECTS "{'allow': ['snipbench.>', '$JS.>', '_INBOX.>']}"

struct nats_accounts nats_accounts_create(void)
{
    REQUIRE(sodium_init() >= 0, "cannot start libsodium");
    const struct key root = make_key(OPERATOR), system = make_key(ACCOUNT);
    const struct key lab = make_key(ACCOUNT), user = make_key(USER);
    char of_root[TOKEN_SIZE], of_system[TOKEN_SIZE], of_lab[TOKEN_SIZE], of_user[TOKEN_SIZE];

    make_token(&root, &root, "{'type': 'operator', 'version': 2}", of_root);
    make_token(&root, &system, "{" AN_ACCOUNT "}}", of_system);
    make_token(&root, &lab, "{" AN_ACCOUNT ", 'mem_storage': -1, 'streams': -1, 'consumer': -1}}",
               of_lab);
    make_token(&lab, &user,
               "{'type': 'user', 'version': 2, " UNLIMITED ", 'pub': " SUBJECTS ", 'sub': " SUBJECTS
               "}",
               of_user);
    return (struct nats_accounts){
        print("operator: \"%s\"\nsystem_account: %s\nresolver: MEMORY\n"
              "resolver_preload {\n%s: \"%s\"\n%s: \"%s\"\n}\n",
              of_root, system.name, system.name, of_system, lab.name, of_lab),
        print("-----BEGIN NATS USER JWT-----\n%s\n------END NATS USER JWT------\n\n"
              "-----BEGIN USER NKEY SEED-----\n%s\n------END USER NKEY SEED------\n",
              of_user, user.seed),
        print("%s", user.seed)};
}

void nats_accounts_free(struct nats_accounts *accounts)
{
    free(accounts->server_config);
    free(accounts->creds);
    free(accounts->seed);
}
