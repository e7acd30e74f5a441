/* live_lanes: the SLs that a fabric's SA hands out, which no device holds, and its lane maps. */
#pragma once

#include "ib/topology/dumps.h"
#include "sm/sa/query/client.h"

enum { LIVE_LANES_SENDERS_MAX = 2048 };

/*
 * Asks for the paths from every end port. Where there are more than the maximum, it spares the SA:
 * one host on each switch stands for the others there, and `sampled` is set.
 */
int live_lanes_ask(const struct sa_client *client, const struct fabric *fabric,
		   struct lane_dump *lanes, bool *sampled, struct error *err);
