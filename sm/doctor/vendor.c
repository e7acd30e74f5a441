/* Judges what only vendors describe: FDR10, GeneralInfo and planes. */
#include "ib/mellanox.h"
#include "ib/vports.h"
#include "sm/doctor/private.h"

static const struct answer *extended_port_info(const struct twin *twin, port_id port)
{
	return twin_find(twin, port, UMAD_SM_ATTR_MLNX_EXT_PORT_INFO,
			 twin->fabric->ports[port].number);
}

static void judge_fdr10(const struct twin *twin, struct evidence *evidence, port_id id)
{
	const struct answer *answer = extended_port_info(twin, id);
	const struct port *port = &twin->fabric->ports[id];

	if (!answer || !mellanox_may_be_fdr10(twin->fabric, id))
		return;
	if (!answer->data) {
		weigh_answer(evidence, BELIEF_FDR10, twin, answer);
	} else if (port->peer != NO_PORT) {
		struct link_rate far = twin->fabric->ports[port->peer].rate;

		weigh(evidence, BELIEF_FDR10, port->rate.speed == far.speed, id,
		      "shows %s, and the far end %s", rate_name(port->rate).text,
		      rate_name(far).text);
	}
}

/* No source says that these devices must serve it, so only its bits are judged. */
static void judge_general_info(const struct twin *twin, struct evidence *evidence, port_id id)
{
	const uint8_t *info = twin_data(twin, id, MELLANOX_ATTR_GENERAL_INFO);

	if (!info)
		return;
	/* A switch gives the one at its port 0, and the other at port 1. */
	const struct answer *extended =
		extended_port_info(twin, id + !twin->fabric->ports[id].number);

	if (extended) {
		bool announced = field_get(info, general_info_field(GENERAL_EXTENDED_PORT_INFO));

		weigh(evidence, BELIEF_GENERAL_INFO, announced == !extended->status, id,
		      "has bit %u %s, and answers ExtendedPortInfo with status %#x",
		      GENERAL_EXTENDED_PORT_INFO, announced ? "set" : "clear", extended->status);
	}
	if (port_can_virtualize(twin->fabric, id))
		weigh(evidence, BELIEF_GENERAL_INFO,
		      field_get(info, general_info_field(GENERAL_VIRTUAL_PORTS)), id,
		      "announces virtual ports in PortInfo, and has bit %u clear",
		      GENERAL_VIRTUAL_PORTS);
}

static void judge_planes(const struct twin *twin, struct evidence *evidence, port_id id)
{
	const struct port *port = &twin->fabric->ports[id];
	const struct answer *answer = twin_find(twin, id, UMAD_SM_ATTR_HIERARCHY_INFO,
						hierarchy_modifier(0, port->number));
	struct plane near = twin_plane(twin, id), far = twin_plane(twin, port->peer);
	bool shares_guid = port_shares_guid(twin->fabric, id);

	if (answer && !answer->data)
		weigh_answer(evidence, BELIEF_HIERARCHY, twin, answer);
	else if (answer)
		weigh(evidence, BELIEF_HIERARCHY,
		      near.number <= near.count &&
			      (near.number || (near.count <= 1 && !shares_guid)),
		      id, "says that it is plane %u of %u", near.number, near.count);
	weigh(evidence, BELIEF_ONE_PLANE, near.count <= 1 && !shares_guid, id,
	      "is one of several planes");
	/* Of a port with two planes, the first serves the third too, and the second the fourth. */
	if (port->peer < id && (near.count > 1 || far.count > 1))
		weigh(evidence, BELIEF_PLANE_WIRING,
		      near.count > 1 && far.count > 1 &&
			      (near.number - 1) % MIN(near.count, far.count) ==
				      (far.number - 1) % MIN(near.count, far.count),
		      id, "is plane %u of %u, and the far end plane %u of %u", near.number,
		      near.count, far.number, far.count);
}

void vendor_judge(const struct twin *twin, struct evidence *evidence)
{
	const struct fabric *fabric = twin->fabric;

	for (port_id id = 0; fabric->dialect == DIALECT_INFINIBAND && id < fabric->port_count;
	     id++) {
		judge_fdr10(twin, evidence, id);
		judge_general_info(twin, evidence, id);
		if (fabric->ports[id].peer != NO_PORT)
			judge_planes(twin, evidence, id);
	}
	adaptive_judge(twin, evidence);
}
