#include "proto/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "proto/macros.h"

enum { LONGEST_WORD = 40 };

/* Insertions, deletions, changes and swaps of neighbours that turn one word into the other. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1];

    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            const bool differs =
                tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            size_t best = MIN_OF(cost[i - 1][j], cost[i][j - 1]) + 1;

            best = MIN_OF(best, cost[i - 1][j - 1] + differs);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = MIN_OF(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[a_length][b_length];
}

void spelling_offer(struct spelling *search, const char *word)
{
    const size_t typed_length = strlen(search->typed), length = strlen(word);
    if (typed_length > LONGEST_WORD || length > LONGEST_WORD)
        return;
    const size_t shorter = MIN_OF(typed_length, length);
    const size_t distance = edit_distance(search->typed, typed_length, word, length);
    const bool same_start = shorter >= 3 && !strncasecmp(search->typed, word, shorter);

    if (distance > (shorter > 4 ? 2 : 1) && !same_start)
        return;
    if (!search->nearest || distance < search->distance) {
        search->nearest = word;
        search->distance = distance;
    }
}

size_t spelling_odd_space_length(const char *text)
{
    static const char *const spaces[] = {"\u00a0", "\u2002", "\u2003", "\u2007", "\u2009",
                                         "\u200b", "\u202f", "\u3000", "\ufeff"};

    if ((unsigned char)*text < 0x80)
        return 0;
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        if (!strncmp(text, spaces[i], strlen(spaces[i])))
            return strlen(spaces[i]);
    return 0;
}

bool spelling_choose(const char *const *choices, const char *text, uint32_t *out, struct error *err)
{
    for (uint32_t i = 0; text && choices[i]; i++) {
        if (!strcasecmp(text, choices[i])) {
            *out = i;
            return true;
        }
    }
    error_set(err, ERROR_INVALID, "give one of \"%s\"", choices[0]);
    while (*++choices)
        error_set(err, ERROR_INVALID, "%s, \"%s\"", err->message, *choices);
    return false;
}
