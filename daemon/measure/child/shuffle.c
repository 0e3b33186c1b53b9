#include "daemon/measure/child/shuffle.h"

#include "daemon/measure/address_map.h"
#include "daemon/sandbox/runner/sys.h"

enum { FILLER_PAGES = 24, FEWEST_FILLERS = 16 };

PLACED(sparse) static _Alignas(PAGE_BYTES) volatile uint8_t filler[FILLER_PAGES][PAGE_BYTES];

void shuffle_prepare(void)
{
    for (uint32_t page = 0; page < FILLER_PAGES; page++)
        filler[page][0] = 1;
}

unsigned shuffle_random(void)
{
    static uint32_t state;

    state = state * 1664525 + 1013904223;
    return state;
}

/* Each set gets its own number of new lines, so that each is left with another way to evict. */
void shuffle_cache(void)
{
    for (size_t line = 0; line < PAGE_LINES; line++) {
        const uint32_t choice = shuffle_random() >> 16;

#pragma GCC unroll 24
        for (uint32_t page = 0; page < FILLER_PAGES; page++) {
            const uint32_t taken = page < FEWEST_FILLERS || choice >> (page - FEWEST_FILLERS) & 1;
            (void)filler[(size_t)page * taken][line * LINE_BYTES];
        }
    }
}
