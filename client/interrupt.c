#include "client/interrupt.h"

#include <signal.h>
#include <stddef.h>

static volatile sig_atomic_t arrived;

static void record(int signal_number)
{
    arrived = signal_number;
}

void interrupt_catch(void)
{
    const struct sigaction action = {.sa_handler = record,
                                     .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};

    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool interrupt_arrived(void)
{
    return arrived != 0;
}
