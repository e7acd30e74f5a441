/* balance: judges the routes that a master has written against a fresh plan's. */
#pragma once

#include "tests/support/testbed.h"

/* Returns 0 if the busiest link is at most a tenth heavier, or says how it is. */
int balance_check(const struct testbed_daemon *master, struct error *err);
