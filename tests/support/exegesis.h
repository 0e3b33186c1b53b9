/* llvm-exegesis as the yardstick for speed. It runs with dummy counters, which is all that it can
 * do without a PMU and is no slower than real ones. $EXEGESIS names the program. */
#pragma once

/* Seconds for one run on one snippet; the median of several. */
double exegesis_single_seconds(void);

/* Seconds for each instruction of many in one process, its fastest mode, without its start-up. */
double exegesis_bulk_seconds(void);
