#include "daemon/http/guard.h"

#include <arpa/inet.h>
#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "proto/spelling.h"

#define BLANKS " \t\r\n"

static bool add_line(struct tokens *tokens, const char *line, struct error *err)
{
    line += spelling_odd_space_length(line);
    line += strspn(line, BLANKS);
    if (!*line || *line == '#')
        return true;

    size_t length = 0;
    while (line[length] > ' ' && line[length] <= '~')
        length++;
    if (line[length + strspn(line + length, BLANKS)])
        return error_set(err, ERROR_INVALID, "give one token a line, in ASCII and without spaces");
    void *const grown = reallocarray(tokens->digests, tokens->count + 1, sizeof *tokens->digests);
    if (!grown)
        return error_out_of_memory(err);
    tokens->digests = grown;
    hex_hash(line, length, tokens->digests[tokens->count++]);
    return true;
}

bool tokens_load(const char *path, struct tokens *out, struct error *err)
{
    FILE *const file = fopen(path, "re");
    char *line = NULL;
    size_t capacity = 0;
    bool ok = true;

    if (!file)
        return error_set(err, ERROR_INVALID, "cannot read tokens from %s: %s", path,
                         strerror(errno));
    for (unsigned number = 1; ok && getline(&line, &capacity, file) >= 0; number++)
        ok = add_line(out, line, err) ||
             error_set(err, err->code, "%s:%u: %s", path, number, err->message);
    fclose(file);
    free(line);
    if (ok && !out->count)
        return error_set(err, ERROR_INVALID, "%s holds no token; put one on a line of its own",
                         path);
    return ok;
}

void tokens_free(struct tokens *tokens)
{
    free(tokens->digests);
    *tokens = (struct tokens){0};
}

bool tokens_accept(const struct tokens *tokens, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    char digest[HASH_TEXT_SIZE];
    bool accepted = false;

    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *token = authorization + strlen(scheme);
    token += strspn(token, BLANKS);
    hex_hash(token, strcspn(token, BLANKS), digest);
    for (size_t i = 0; i < tokens->count; i++)
        accepted |= sodium_memcmp(digest, tokens->digests[i], sizeof digest) == 0;
    return accepted;
}

bool guard_host_is_local(const char *host)
{
    const size_t length = *host == '[' ? strnlen(host, strlen("[::1]")) : strcspn(host, ":");
    const char *const port = host + length;
    char name[INET_ADDRSTRLEN] = "";
    struct in_addr address;

    if (length >= sizeof name ||
        (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")])))
        return false;
    memcpy(name, host, length);
    return !strcasecmp(name, "localhost") || !strcmp(name, "[::1]") ||
           (inet_pton(AF_INET, name, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

bool guard_origin_is_own(const char *origin, const char *host)
{
    static const char scheme[] = "http://";

    return !origin || (!strncasecmp(origin, scheme, strlen(scheme)) &&
                       !strcasecmp(origin + strlen(scheme), host));
}
