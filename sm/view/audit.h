/* audit: what `maism verify` says about anyone's tables. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "ib/topology/dumps.h"

struct audit_rules {
	bool hosts_only; /* judge only the paths between hosts */
	bool strict; /* a switch without hosts must reach the other switches too */
	const struct lane_dump *lanes; /* NULL for the routes' own */
};

/* Its "sound" is the verdict, and its "details" the faults in words. */
json_t *audit(const struct fabric *fabric, const struct routes *routes,
	      const struct audit_rules *rules);
void audit_print(const json_t *report, FILE *out);
