/* Any JSON object as indented "key  value" lines, for replies that need no layout of their own. */
#pragma once

#include <jansson.h>

void tree_view_print(json_t *object, int indent);
