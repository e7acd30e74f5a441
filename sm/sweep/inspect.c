/* A sweep that observes once, with no daemon around it. */
#include <errno.h>
#include <glib.h>

#include "sm/core/journal.h"
#include "sm/core/ledger.h"
#include "sm/core/survey.h"
#include "sm/sweep/sweep.h"

/* Nobody reads its journal. */
static uint64_t no_time(void *context)
{
	(void)context;
	return 0;
}

static int await_snapshot(struct subnet *subnet, struct task *task, struct snapshot **snapshot,
			  struct error *err)
{
	unsigned count;
	const IBhandle_t *channels = task_channels(task, &count);

	for (;;) {
		uint64_t next = task_step(task), now = task_now(task);
		const struct survey *survey = slot_hold(&subnet->survey);
		bool link_down = survey && !survey->link_up;

		shared_release(survey);
		if (link_down)
			return error_set(
				err, -ENETDOWN,
				"the local port has no link, or its neighbour does not answer; "
				"check the cable, and the M_Key if the fabric has one");
		if ((*snapshot = slot_hold(&subnet->snapshot)))
			return 0;
		if (next > now)
			mai_wait(channels, count, next - now, NULL);
	}
}

int sweep_inspect(int device, int port, const struct policy *policy, struct snapshot **snapshot,
		  struct error *err)
{
	struct subnet subnet;
	MaiPortInfo_t info;
	IBhandle_t channel;
	Status_t status = mai_open(MAI_SMI_QP, device, port, &channel);

	if (status != VSTATUS_OK)
		return error_set(err, -ENODEV, "cannot open the port: %s", mai_status_text(status));
	mai_port_info(channel, &info);
	mai_close(channel);
	subnet_init(&subnet);
	subnet.device = device;
	subnet.port = port;
	subnet.dialect =
		info.dialect == MAI_DIALECT_OMNIPATH ? DIALECT_OMNIPATH : DIALECT_INFINIBAND;
	subnet.observe = subnet.inspect = true;
	subnet.ledger = ledger_new();
	subnet.journal = journal_new(&(struct journal_hooks){ .now = no_time });
	slot_publish(&subnet.policy, shared_hold(policy));

	struct task *task = task_new(&sweep_task, &subnet, err);
	int failure = task ? await_snapshot(&subnet, task, snapshot, err) : -EIO;

	task_free(task);
	journal_free(subnet.journal);
	ledger_free(subnet.ledger);
	subnet_destroy(&subnet);
	return failure;
}
