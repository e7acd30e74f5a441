/* Whether a manager could start on this host, found out without claiming anything. */
#include "hw/umad/umad.h"
#include "sm/doctor/private.h"

static bool is_named(const MaiPortSpec_t *spec, uint64_t guid, const struct hw_port_info *port)
{
	if (guid)
		return port->guid == guid;
	return (!spec->device || !*spec->device || !strcmp(spec->device, port->device)) &&
	       (!spec->port || spec->port == port->number);
}

/* The port that a manager would take, or else the one that comes nearest. NULL if none is named so.
 */
static const struct hw_port_info *choose(const MaiPortSpec_t *spec, uint64_t guid,
					 const struct hw_port_info *all, int count)
{
	const struct hw_port_info *best = NULL;
	int best_merit = -1;

	for (const struct hw_port_info *port = all; port < all + count; port++) {
		int merit =
			2 * (!hw_check_port(port, true, NULL) + !hw_check_port(port, false, NULL)) +
			port->link_up;

		if (is_named(spec, guid, port) && merit > best_merit) {
			best = port;
			best_merit = merit;
		}
	}
	return best;
}

/* `code` is that of the call which has filled in `err`. */
static bool weigh_call(struct evidence *evidence, enum belief belief, int code,
		       const struct error *err)
{
	return weigh(evidence, belief, !code, NO_PORT, "%s", err->text);
}

static void check_port(struct hw_backend *backend, const struct hw_port_info *port,
		       struct evidence *evidence)
{
	struct error err = { "" };
	int code = hw_check_port(port, true, &err);

	remark(evidence, BELIEF_PORT, "%s port %u", port->device, port->number);
	if (code) {
		weigh_call(evidence, BELIEF_PORT, code, &err);
		return;
	}
	weigh(evidence, BELIEF_PORT, port->link_up, NO_PORT,
	      "%s port %u has no link. Check its cable and the far end", port->device,
	      port->number);
	weigh(evidence, BELIEF_PORT_IS_FREE, !(port->capabilities & HW_CAP_IS_SM), NO_PORT,
	      "one runs on %s port %u. Unless that is maism, stop it before maism starts here, or "
	      "choose another port",
	      port->device, port->number);
	if (backend->ops->check_sm_access && !evidence->on[BELIEF_MODULE].contradicted)
		weigh_call(evidence, BELIEF_PERMISSIONS,
			   backend->ops->check_sm_access(backend, port, &err), &err);
}

bool host_check(MaiPortSpec_t spec, const struct policy *policy, struct evidence *evidence,
		MaiPortInfo_t *port)
{
	struct hw_backend *backend = spec.backend ?: hw_umad_backend();
	g_autofree struct hw_port_info *all = g_new(struct hw_port_info, HW_PORTS_MAX);
	struct error err = { "" };
	int count = backend->ops->list(backend, all, HW_PORTS_MAX, &err);
	bool has_adapter = weigh_call(evidence, BELIEF_ADAPTER, count <= 0, &err);
	bool has_module = !backend->ops->check_driver ||
			  weigh_call(evidence, BELIEF_MODULE,
				     backend->ops->check_driver(backend, &err), &err);
	uint64_t guid = spec.device || spec.port ? 0 : policy->manager.port_guid;

	if (!has_adapter)
		return false;
	spec.device = spec.device ?: policy->manager.device;
	spec.port = spec.port ?: policy->manager.port;

	const struct hw_port_info *chosen = choose(&spec, guid, all, count);

	if (chosen) {
		check_port(backend, chosen, evidence);
		spec.device = chosen->device;
		spec.port = chosen->number;
	} else if (guid) {
		return weigh(evidence, BELIEF_PORT, false, NO_PORT,
			     "no local port has the policy's GUID; `ibstat` lists them");
	}
	if (!has_module)
		return false;
	spec.manager = spec.may_be_absent = false;

	Status_t status = mai_attach(&spec, port, err.text, sizeof(err.text));

	return weigh_call(evidence,
			  !status || status == VSTATUS_DENIED ? BELIEF_PERMISSIONS : BELIEF_PORT,
			  status, &err);
}
