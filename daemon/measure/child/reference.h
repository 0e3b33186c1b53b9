/* Code of known cost, timed between samples to show the core's frequency and who else uses it. */
#pragma once

struct reference {
    float cycles_per_clock; /* from a chain of additions */
    float mismatch;         /* by what fraction a chain of multiplications disagrees */
    float probe;            /* cycles an operation, of code that fills the core's whole width */
};

/* Learns the cost of timing. While group 0 counts. */
void reference_set_up(void);

struct reference reference_measure(void);

/* For choosing a pass's length. */
float reference_cycles_per_tick(void);
