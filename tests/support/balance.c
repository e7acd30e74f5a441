#include "tests/support/balance.h"

#include <errno.h>
#include <inttypes.h>

#include "sm/route/plan.h"

int balance_check(const struct testbed_daemon *master, struct error *err)
{
	const struct snapshot *snapshot = testbed_snapshot(master);
	struct plan_options options = { .threads = 1 };
	struct plan *written = NULL, *fresh = NULL;
	int failure = plan_adopt(snapshot->fabric, snapshot->routes, &options, &written, err) ?:
			      plan_make(snapshot->fabric, &options, &fresh, err);

	if (!failure && 10 * written->busiest_load > 11 * fresh->busiest_load)
		failure = error_set(err, -EIO,
				    "the busiest link carries %" PRIu64 " paths, against %" PRIu64
				    " in a fresh plan",
				    written->busiest_load, fresh->busiest_load);
	shared_release(written);
	shared_release(fresh);
	return failure;
}
