/* Takes samples until they are good enough or the time is spent, then counts the other events. */
#pragma once

void sampler_measure(void);
