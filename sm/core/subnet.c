#include "sm/core/subnet.h"

#include <glib.h>

#include "sm/core/task.h"

#define SLOTS(subnet)                                                                              \
	{                                                                                          \
		&(subnet)->policy, &(subnet)->snapshot, &(subnet)->survey, &(subnet)->membership,  \
			&(subnet)->peers, &(subnet)->copies, &(subnet)->counters,                  \
			&(subnet)->modules                                                         \
	}

void subnet_init(struct subnet *subnet)
{
	struct slot *slots[] = SLOTS(subnet);

	*subnet = (struct subnet){ .role = SM_DISCOVERING };
	for (size_t i = 0; i < G_N_ELEMENTS(slots); i++)
		slot_init(slots[i]);
}

void subnet_destroy(struct subnet *subnet)
{
	struct slot *slots[] = SLOTS(subnet);

	for (size_t i = 0; i < G_N_ELEMENTS(slots); i++)
		slot_destroy(slots[i]);
}

void subnet_announce(struct subnet *subnet)
{
	for (unsigned id = 0; id < TASK_COUNT; id++)
		if (subnet->tasks[id])
			task_wake(subnet->tasks[id]);
	if (subnet->changed)
		subnet->changed(subnet->listener);
}

void subnet_publish(struct subnet *subnet, struct slot *slot, const void *object)
{
	slot_publish(slot, object);
	subnet_announce(subnet);
}

void subnet_set_role(struct subnet *subnet, enum sm_state role)
{
	if (role == subnet->role)
		return;
	/* The term first: whoever sees the role must not pair it with the old term. */
	if (role == SM_MASTER)
		subnet->term++;
	else
		subnet->write_lease = 0;
	subnet->role = role;
	subnet_announce(subnet);
}

void subnet_clear_survey(struct subnet *subnet, uint64_t number)
{
	subnet->survey_cleared = number;
	subnet_announce(subnet);
}

void subnet_request_sweep(struct subnet *subnet, enum sweep_request request)
{
	subnet->sweep_requests |= request;
	subnet_announce(subnet);
}

void subnet_set_repair_deadline(struct subnet *subnet, uint64_t deadline)
{
	if (atomic_exchange(&subnet->repair_deadline, deadline) && !deadline &&
	    subnet->tasks[TASK_PM])
		task_wake(subnet->tasks[TASK_PM]);
}

void subnet_report_settled(struct subnet *subnet, bool sound)
{
	subnet->sound = sound;
	subnet->settled_sweeps++;
	subnet_announce(subnet);
}

void subnet_set_reading_groups(struct subnet *subnet, bool reading)
{
	if (atomic_exchange(&subnet->reading_groups, reading) != reading)
		subnet_announce(subnet);
}
