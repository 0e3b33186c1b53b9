#include "daemon/http/timestamp.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/store/clock.h"

/* Fewer digits are a year or a compact date; more are milliseconds. */
enum { FEWEST_EPOCH_DIGITS = 9, MOST_EPOCH_DIGITS = 11 };

static const char *parse_fraction(const char *text, int64_t *us)
{
    if (*text != '.')
        return text;
    for (int64_t unit = US_PER_SECOND / 10; isdigit((unsigned char)*++text); unit /= 10)
        *us += (*text - '0') * unit;
    return text;
}

static bool parse_zone(const char *text, int64_t *us)
{
    char zone[8] = "";
    struct tm offset = {0};

    if (!*text || !strcasecmp(text, "Z"))
        return true;
    if (strlen(text) >= sizeof zone)
        return false;
    memcpy(zone, text, strlen(text) + 1);
    if (zone[0] == ' ') /* an unescaped + in a query */
        zone[0] = '+';
    const char *const end = strptime(zone, "%z", &offset);
    *us -= offset.tm_gmtoff * US_PER_SECOND;
    return end && !*end;
}

bool timestamp_parse(const char *text, int64_t *unix_us)
{
    const size_t digits = strspn(text, "0123456789");
    struct tm time = {0};

    if (!strcmp(text, "0") || (digits >= FEWEST_EPOCH_DIGITS && digits <= MOST_EPOCH_DIGITS)) {
        *unix_us = strtoll(text, NULL, 10) * US_PER_SECOND;
        return !*parse_fraction(text + digits, unix_us);
    }
    const char *rest = digits == strlen("YYYY") ? strptime(text, "%Y-%m-%d", &time) : NULL;
    if (rest && *rest)
        rest = strchr("Tt ", *rest) ? strptime(rest + 1, "%H:%M", &time) : NULL;
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &time);
    if (!rest)
        return false;

    const int day = time.tm_mday;
    *unix_us = timegm(&time) * US_PER_SECOND;
    return time.tm_mday == day && parse_zone(parse_fraction(rest, unix_us), unix_us);
}
