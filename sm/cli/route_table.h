/* route_table: unicast tables from the SA, a line for each route. There may be tens of millions. */
#pragma once

#include <stdio.h>

#include "sm/sa/query/report.h"

/* Returns whether there was a route to print. */
bool route_table_print(const struct report *report, FILE *out);
