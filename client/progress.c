#include "client/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "proto/macros.h"

#define BAR_FULL "##############################"
#define ERASE_LINE "\r\033[K"
#define REDRAW_SECONDS 0.1

static double now_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct progress progress_start(size_t total)
{
    struct progress progress = {.total = total,
                                .enabled = total > 0 && isatty(STDERR_FILENO),
                                .shares_screen = isatty(STDOUT_FILENO),
                                .started = now_seconds()};

    progress_show(&progress, 0);
    return progress;
}

void progress_show(struct progress *progress, size_t done)
{
    const size_t width = sizeof BAR_FULL - 1;
    const size_t total = progress->total;
    const double now = now_seconds();

    if (!progress->enabled ||
        (progress->visible && done < total && now - progress->drawn < REDRAW_SECONDS))
        return;
    done = MIN_OF(done, total);
    fprintf(stderr, ERASE_LINE "[%-*.*s] %zu/%zu", (int)width, (int)(width * done / total),
            BAR_FULL, done, total);
    if (done && done < total)
        fprintf(stderr, ", %.0f s left",
                (now - progress->started) * (double)(total - done) / (double)done);
    fflush(stderr);
    progress->visible = true;
    progress->drawn = now;
}

void progress_make_room(struct progress *progress)
{
    if (progress->shares_screen)
        progress_hide(progress);
}

void progress_hide(struct progress *progress)
{
    if (progress->visible) {
        fputs(ERASE_LINE, stderr);
        fflush(stderr);
    }
    progress->visible = false;
}
