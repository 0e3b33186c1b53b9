#include "daemon/http/tokens.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/log.h"
#include "daemon/secret_file.h"
#include "daemon/typed_file.h"
#include "proto/hex.h"

#define BLANKS " \t\r\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@"
#define LINE_FORM "give TOKEN, NAME read TOKEN, NAME submit TOKEN or NAME admin TOKEN"

/* Longer than most names, so a line in the wrong order cannot turn a name into a token. */
enum { SHORTEST_NAMED_TOKEN = 16 };

enum word { WORD_NAME, WORD_ROLE, WORD_TOKEN, WORD_COUNT };

struct token {
    char digest[HASH_TEXT_SIZE];
    struct caller caller;
};

struct token_list {
    struct token *entries;
    size_t count;
    unsigned unnamed;
};

static bool is_ascii(const char *word)
{
    while (*word > ' ' && *word <= '~')
        word++;
    return !*word;
}

static bool read_caller(char *const words[WORD_COUNT], struct caller *out, struct error *err)
{
    static const char *const roles[] = {
        [ROLE_READ] = "read", [ROLE_SUBMIT] = "submit", [ROLE_ADMIN] = "admin"};
    const char *const name = words[WORD_NAME];

    out->role = ROLE_READ;
    while (out->role < ROLE_ADMIN && strcasecmp(words[WORD_ROLE], roles[out->role]) != 0)
        out->role++;
    if (strcasecmp(words[WORD_ROLE], roles[out->role]) != 0)
        return error_set(err, ERROR_INVALID, "the second word is no role; " LINE_FORM);
    if (strlen(words[WORD_TOKEN]) < SHORTEST_NAMED_TOKEN)
        return error_set(err, ERROR_INVALID,
                         "the token comes last, and needs at least %d characters",
                         SHORTEST_NAMED_TOKEN);
    if (strlen(name) > LIMIT_SUBMITTER_BYTES || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, ERROR_INVALID,
                         "the name comes first, and has up to %d letters, digits and . _ - @",
                         LIMIT_SUBMITTER_BYTES);
    snprintf(out->name, sizeof out->name, "%s", name);
    return true;
}

static bool add_token(struct token_list *list, const struct token *token, struct error *err)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->entries[i].digest, token->digest))
            return error_set(err, ERROR_INVALID, "this token is on an earlier line; give it once");

    struct token *const grown = reallocarray(list->entries, list->count + 1, sizeof *grown);
    if (!grown)
        return error_out_of_memory(err);
    list->entries = grown;
    grown[list->count++] = *token;
    return true;
}

static bool add_line(struct token_list *list, char *line, struct error *err)
{
    struct token token = {.caller.role = ROLE_ADMIN};
    char *words[WORD_COUNT] = {0};
    char *rest = NULL;
    size_t count = 0;

    for (char *word = strtok_r(line, BLANKS, &rest); word && *word != '#';
         word = strtok_r(NULL, BLANKS, &rest)) {
        if (count == WORD_COUNT || !is_ascii(word))
            return error_set(err, ERROR_INVALID, LINE_FORM ", one a line and in ASCII");
        words[count++] = word;
    }
    if (!count)
        return true;
    if (count == 1)
        snprintf(token.caller.name, sizeof token.caller.name, "token-%u", ++list->unnamed);
    else if (count != WORD_COUNT)
        return error_set(err, ERROR_INVALID, LINE_FORM);
    else if (!read_caller(words, &token.caller, err))
        return false;
    hex_hash(words[count - 1], strlen(words[count - 1]), token.digest);
    return add_token(list, &token, err);
}

static bool read_lines(const char *path, const char *text, struct token_list *out,
                       struct error *err)
{
    char *const lines = strdup(text);
    char *rest = lines;
    bool ok = lines || error_out_of_memory(err);

    for (unsigned number = 1; ok && rest; number++)
        ok = add_line(out, strsep(&rest, "\n"), err) ||
             error_set(err, err->code, "%s:%u: %s", path, number, err->message);
    free(lines);
    if (ok && !out->count)
        return error_set(err, ERROR_INVALID, "%s holds no token; put one on a line of its own",
                         path);
    return ok;
}

/* A token that was taken out of the file must stop working, whatever else is wrong there. */
static void keep_mentioned(struct tokens *tokens, const char *text)
{
    char digest[HASH_TEXT_SIZE];
    size_t kept = 0;

    for (size_t length = 0; *(text += strspn(text, BLANKS)); text += length) {
        length = strcspn(text, *text == '#' ? "\n" : BLANKS);
        hex_hash(text, length, digest);
        for (size_t i = kept; i < tokens->count; i++) {
            const struct token token = tokens->entries[i];

            if (strcmp(token.digest, digest) != 0)
                continue;
            tokens->entries[i] = tokens->entries[kept];
            tokens->entries[kept++] = token;
        }
    }
    tokens->count = kept;
}

bool tokens_load(const char *path, struct tokens *tokens, struct error *err)
{
    char *const text = typed_file_read(path, err);
    struct token_list list = {0};

    if (!text)
        return false;
    const bool ok = secret_file_refuse_writable(path, err) && read_lines(path, text, &list, err);
    pthread_mutex_lock(&tokens->lock);
    if (ok) {
        free(tokens->entries);
        tokens->entries = list.entries;
        tokens->count = list.count;
    } else {
        free(list.entries);
        keep_mentioned(tokens, text);
    }
    pthread_mutex_unlock(&tokens->lock);
    free(text);
    /* No refusal: it gives them no more than a daemon without tokens does. */
    if (ok && secret_file_is_readable_by_all(path))
        LOG_WARNING("every user of this machine can read the tokens in %s; `chmod o=` it", path);
    return ok;
}

void tokens_free(struct tokens *tokens)
{
    free(tokens->entries);
    *tokens = (struct tokens){0};
}

bool tokens_identify(struct tokens *tokens, const char *authorization, struct caller *out)
{
    static const char scheme[] = "Bearer ";
    char digest[HASH_TEXT_SIZE];
    size_t found = 0; /* from 1; at most one token matches */

    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *token = authorization + strlen(scheme);
    token += strspn(token, BLANKS);
    hex_hash(token, strcspn(token, BLANKS), digest);

    pthread_mutex_lock(&tokens->lock);
    for (size_t i = 0; i < tokens->count; i++)
        found += (i + 1) * (sodium_memcmp(digest, tokens->entries[i].digest, sizeof digest) == 0);
    if (found)
        *out = tokens->entries[found - 1].caller;
    pthread_mutex_unlock(&tokens->lock);
    return found != 0;
}
