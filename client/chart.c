#include "client/chart.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "client/member.h"
#include "proto/macros.h"

enum { ROWS = 10, AXIS_WIDTH = 13, USUAL_WIDTH = 80, MOST_COLUMNS = 200, WIDEST_GAP = 3 };

/* The least height, as a share of the value, so that noise is not drawn as a landscape. */
#define LEAST_SPAN 0.1

struct chart {
    size_t count, columns;
    double bottom, top;
    char cells[ROWS][MOST_COLUMNS + 1];
};

static size_t room_for_columns(void)
{
    struct winsize size = {0};
    const int width =
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_WIDTH;

    return (size_t)CLAMP(width - AXIS_WIDTH - 1, 10, MOST_COLUMNS);
}

static size_t column_of(const struct chart *chart, size_t index)
{
    return MIN_OF(index, chart->count - 1) * chart->columns / chart->count;
}

static int row_of(const struct chart *chart, double value)
{
    const double row = (chart->top - value) / (chart->top - chart->bottom) * (ROWS - 1);

    return (int)lround(fmin(fmax(row, 0), ROWS - 1));
}

static void plot(struct chart *chart, const json_t *points)
{
    const json_t *point = NULL;
    size_t index = 0;

    json_array_foreach (points, index, point) {
        char *const cell =
            &chart->cells[row_of(chart, member_number(point, "value"))][column_of(chart, index)];

        *cell = *cell == '*' || member_is_true(point, "stable") ? '*' : '?';
    }
}

static void mark(const struct chart *chart, char *line, const json_t *changes, char sign)
{
    for (size_t i = 0; i < json_array_size(changes); i++)
        line[column_of(chart, (size_t)member_integer(json_array_get(changes, i), "index"))] = sign;
}

static int trimmed_length(const char *line, size_t length)
{
    while (length && line[length - 1] == ' ')
        length--;
    return (int)length;
}

static void print(const struct chart *chart, const json_t *series)
{
    char line[MOST_COLUMNS + 1] = "";

    for (int row = 0; row < ROWS; row++) {
        const int length = trimmed_length(chart->cells[row], chart->columns);

        if (row % 3 == 0)
            printf("%#*.5g", AXIS_WIDTH - 2,
                   chart->top - (chart->top - chart->bottom) * row / (ROWS - 1));
        printf("%*s|%.*s\n", row % 3 ? AXIS_WIDTH - 1 : 1, "", length, chart->cells[row]);
    }
    memset(line, '-', chart->columns);
    mark(chart, line, json_object_get(series, "host_changes"), '!');
    mark(chart, line, json_object_get(series, "change_points"), '^');
    printf("%*s%s\n", AXIS_WIDTH, "+", line);
}

void chart_draw(const json_t *series)
{
    const json_t *const points = json_object_get(series, "points");
    const json_t *const summary = json_object_get(series, "summary");
    const double least = member_number(summary, "min"), most = member_number(summary, "max");
    const double spare = fmax(LEAST_SPAN * fmax(fabs(most), 0.1) - (most - least), 0) / 2;
    struct chart chart = {
        .count = json_array_size(points), .bottom = least - spare, .top = most + spare};

    if (!chart.count)
        return;
    chart.columns = MIN_OF(room_for_columns(), chart.count * WIDEST_GAP);
    memset(chart.cells, ' ', sizeof chart.cells);
    plot(&chart, points);
    print(&chart, series);
}
