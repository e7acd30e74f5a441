/* The adapter's port, and the tasks that run on it. */
#include <errno.h>
#include <inttypes.h>

#include "hw/hw.h"
#include "sm/daemon/state.h"
#include "sm/ha/ha.h"
#include "sm/modules/modules.h"
#include "sm/pm/pm.h"
#include "sm/sa/sa.h"
#include "sm/sweep/sweep.h"

static const struct task_type *const types[TASK_COUNT] = {
	[TASK_HA] = &ha_task, [TASK_SWEEP] = &sweep_task,     [TASK_SA] = &sa_task,
	[TASK_PM] = &pm_task, [TASK_MODULES] = &modules_task,
};

static bool is_wanted(const struct daemon *daemon, enum task_id id)
{
	return !((id == TASK_PM || id == TASK_MODULES) && daemon->options.once);
}

static int find_by_guid(struct hw_backend *backend, uint64_t guid, struct hw_port_info *port,
			struct error *err)
{
	g_autofree struct hw_port_info *all = g_new(struct hw_port_info, HW_PORTS_MAX);
	int count = backend->ops->list(backend, all, HW_PORTS_MAX, err);

	for (int i = 0; i < count; i++) {
		if (all[i].guid == guid && !(all[i].capabilities & HW_CAP_ETHERNET)) {
			*port = all[i];
			return 0;
		}
	}
	if (count < 0)
		return count;
	return error_set(
		err, -ENODEV,
		"no local port has the policy's GUID 0x%016" PRIx64 "; `ibstat` lists them", guid);
}

static int open_port(struct daemon *daemon, const struct policy *policy, struct error *err)
{
	MaiPortSpec_t spec = { .backend = daemon->backend,
			       .device = policy->manager.device,
			       .port = policy->manager.port,
			       .manager = !daemon->options.observe };
	struct hw_port_info named = { 0 };

	if (policy->manager.port_guid) {
		int status = find_by_guid(daemon->backend, policy->manager.port_guid, &named, err);

		if (status)
			return status;
		spec.device = named.device;
		spec.port = named.number;
	}
	Status_t status = mai_attach(&spec, &daemon->port, err->text, sizeof(err->text));

	if (status == VSTATUS_DENIED)
		return -EACCES;
	if (status)
		return status == VSTATUS_NODEV ? -ENODEV : -EIO;
	daemon->holds_port = true;
	return 0;
}

/* By its file, since the stored policy may be old, and cannot be renewed without starting. */
static int check_allowed(struct daemon *daemon, struct error *err)
{
	const struct policy *file = succession_hold_file(daemon, NULL);
	int status = 0;

	if (!daemon->options.observe && !policy_allows_manager(file, daemon->port.guid))
		status = error_set(err, -EPERM,
				   "%s does not allow this port, 0x%016" PRIx64
				   ", to be a manager. Add it to manager.allowed",
				   file->path, daemon->port.guid);
	shared_release(file);
	return status;
}

/* A client may open a port that has no QP 0, and an observer would then only meet silence. */
static void warn_of_unfit_port(struct daemon *daemon)
{
	struct hw_port_info port = { 0 };
	struct error why;

	if (daemon->options.observe &&
	    !find_by_guid(daemon->backend, daemon->port.guid, &port, NULL) &&
	    hw_check_port(&port, true, &why))
		journal_event(daemon->subnet.journal, SEVERITY_WARNING, "port_unfit",
			      "this port may not see the fabric: %s", why.text);
}

static void set_attached(struct daemon *daemon, bool attached)
{
	pthread_mutex_lock(&daemon->attachment);
	daemon->attached = attached;
	pthread_mutex_unlock(&daemon->attachment);
}

int port_attach(struct daemon *daemon, struct error *err)
{
	struct subnet *subnet = &daemon->subnet;
	const struct policy *policy = slot_hold(&subnet->policy);
	int status = open_port(daemon, policy, err) ?: check_allowed(daemon, err);

	shared_release(policy);
	if (status)
		return status;
	subnet->device = daemon->port.dev;
	subnet->port = daemon->port.port;
	subnet->dialect = daemon->port.dialect;
	subnet->port_guid = daemon->port.guid;
	journal_close_problem(subnet->journal, "adapter_missing", "");
	journal_event(subnet->journal, SEVERITY_INFO, "started",
		      "maism " MAISM_VERSION " is on %s port %u, GUID 0x%016" PRIx64,
		      daemon->port.device, daemon->port.number, daemon->port.guid);
	warn_of_unfit_port(daemon);
	for (enum task_id id = 0; id < TASK_COUNT; id++)
		if (is_wanted(daemon, id) && !task_new(types[id], subnet, err))
			return -EIO;
	set_attached(daemon, true);
	return 0;
}

int port_start(struct daemon *daemon, struct error *err)
{
	int status = 0;

	for (enum task_id id = 0; id < TASK_COUNT && !status; id++)
		if (daemon->subnet.tasks[id])
			status = task_start(daemon->subnet.tasks[id], err);
	return status;
}

void port_stop(struct daemon *daemon)
{
	for (enum task_id id = 0; id < TASK_COUNT; id++)
		task_stop(daemon->subnet.tasks[id]);
}

void port_free_tasks(struct daemon *daemon)
{
	set_attached(daemon, false);
	for (unsigned id = TASK_COUNT; id-- > 0;)
		task_free(daemon->subnet.tasks[id]);
}

void port_detach(struct daemon *daemon)
{
	if (daemon->holds_port)
		mai_detach(daemon->port.dev, daemon->port.port);
}
