/*
 * scrape: all of a daemon's metrics, a piece at a time, since a large fabric's come to over 100 MB.
 *
 * First come every manager's own and MAI's queues, then one family after another for the ports. It
 * reads only what is published, so any thread may run one.
 */
#pragma once

#include "sm/core/control.h"
#include "sm/core/metrics.h"
#include "sm/core/subnet.h"

struct scrape;

struct scrape *scrape_new(struct subnet *subnet);
void scrape_free(struct scrape *scrape);
/* Appends whole lines until `text` holds `size` bytes. False when there are no more to come. */
bool scrape_write(struct scrape *scrape, GString *text, size_t size);

/*
 * The command "metrics": {"body", "next"}. While "next" is not null, ask again with it as "from".
 * `kept` starts as NULL and holds a scrape from one page to the next; free it at the end.
 */
void scrape_answer(struct subnet *subnet, _Atomic(struct scrape *) *kept,
		   struct control_call *call);
