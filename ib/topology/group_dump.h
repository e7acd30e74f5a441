/* group_dump: port groups as text, "SWITCH-GUID LID STATIC-PORT PORT..." for each entry with one.
 */
#pragma once

#include <stdio.h>

#include "ib/port_groups.h"

/* The caller checks `out`. */
void group_dump_write(const struct fabric *fabric, const struct routes *routes, FILE *out);
