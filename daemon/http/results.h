/* The filters that every route over ended jobs shares. */
#pragma once

#include "daemon/http/request.h"

/* The filter's strings last as long as the request. */
bool results_read_filter(const struct request *request, struct result_filter *filter,
                         struct error *err);
