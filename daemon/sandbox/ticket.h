/* What the daemon and a runner say to each other. The runner has no C library. */
#pragma once

#include <stdint.h>

/* The runner's program lies at the start of this range (runner.ld puts it there), and a child
 * sees its job's shared memory further in. */
#define SANDBOX_IMAGE_ADDRESS 0x6b6b40000000ULL
#define SANDBOX_SHARED_ADDRESS (SANDBOX_IMAGE_ADDRESS + (16 << 20))
#define SANDBOX_END_ADDRESS (SANDBOX_IMAGE_ADDRESS + (1 << 30))

/* The runner's first descriptors: a SOCK_SEQPACKET queue of tickets each. */
enum ticket_queue { QUEUE_SINGLE, QUEUE_BULK, QUEUE_COUNT };

/* The descriptors that come with a ticket. The job itself is in the first, which only the child
 * maps, so no later child inherits a byte of it. */
enum ticket_descriptor {
    TICKET_MEMORY,
    TICKET_CHANNEL, /* a pipe for the replies; the daemon closes its end to cancel */
    TICKET_DESCRIPTOR_COUNT,
};

struct ticket {
    uint64_t memory_size; /* 0 asks for no child, but for the loan of the core */
    uint64_t timeout_ms;
};

enum ticket_event {
    TICKET_STARTED,  /* detail: when, in microseconds of CLOCK_MONOTONIC */
    TICKET_EXITED,   /* detail: exit status */
    TICKET_SIGNALED, /* detail: signal */
    TICKET_TIMED_OUT,
    TICKET_CANCELLED,   /* never sent */
    TICKET_FORK_FAILED, /* detail: errno */
    TICKET_LENT,        /* the runner starts nothing until the channel is closed */
};

struct ticket_reply {
    enum ticket_event event;
    int64_t detail;
};
