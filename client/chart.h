/* A series drawn in characters. */
#pragma once

#include <jansson.h>

/* Fits the terminal's width. On the axis, ^ marks a change point and ! a change of host. */
void chart_draw(const json_t *series);
