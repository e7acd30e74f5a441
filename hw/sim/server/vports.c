/* The commands for virtual ports. */
#include <inttypes.h>

#include "hw/sim/server/control.h"
#include "ib/names.h"

static port_id named_vport(struct order *order)
{
	const union argument *given = order->arguments;
	port_id vport = sim_vport_find(order->sim, given[0].port, given[1].number);

	if (vport == NO_PORT)
		order_refuse(order, "%s has no virtual port 0x%016" PRIx64 "; see `vport list`",
			     port_name(order->now, given[0].port).text, given[1].number);
	return vport;
}

static json_t *add(struct order *order)
{
	const union argument *given = order->arguments;
	port_id vport = sim_vport_add(order->sim, given[0].port, given[1].number, given[2].on);

	if (vport == NO_PORT)
		return order_refuse(order,
				    "%s has no room for it. An InfiniBand adapter's port takes %u, "
				    "and other ports none",
				    port_name(order->now, given[0].port).text, SIM_VPORT_CAP - 1);
	return json_pack("{si}", "index", endpoint_index(vport));
}

static json_t *remove_vport(struct order *order)
{
	port_id vport = named_vport(order);

	if (vport == NO_PORT)
		return NULL;
	sim_vport_remove(order->sim, vport);
	return json_null();
}

static json_t *change(struct order *order)
{
	port_id vport = named_vport(order);

	if (vport == NO_PORT)
		return NULL;
	sim_vport_change(order->sim, vport, order->arguments[2].number, order->arguments[3].text);
	return json_null();
}

static json_t *share(struct order *order)
{
	port_id vport = named_vport(order);

	if (vport == NO_PORT)
		return NULL;
	sim_vport_share_lid(order->sim, vport, order->arguments[2].number);
	return json_null();
}

static json_t *list(struct order *order)
{
	json_t *all = json_array();

	for (unsigned index = 1; index < SIM_VPORT_CAP; index++) {
		port_id vport = vport_id(order->arguments[0].port, index);

		if (!sim_vport_exists(order->sim, vport))
			continue;
		json_t *object = json_pack("{si}", "index", index);

		json_object_update_new(object, order_describe(order, vport));
		json_array_append_new(all, object);
	}
	return json_pack("{so}", "vports", all);
}

static json_t *send_packet(struct order *order)
{
	const union argument *given = order->arguments;
	struct sim_packet packet = { .from = given[1].number ? named_vport(order) : given[0].port,
				     .to = given[2].number,
				     .to_guid = given[3].number,
				     .bytes = DEFAULT_PACKET_BYTES };

	if (packet.from == NO_PORT)
		return NULL;
	packet.pkey = order_pkey(order, packet.from, 4);
	return order_send(order, &packet);
}

static json_t *host(struct order *order)
{
	port_id vport = named_vport(order);

	return vport == NO_PORT ? NULL : order_host(order, vport);
}

static json_t *quirk(struct order *order)
{
	sim_set_quirk(order->sim, order->arguments[0].number, order->arguments[1].on);
	return json_null();
}

static json_t *quirks(struct order *order G_GNUC_UNUSED)
{
	json_t *names = json_array();

	for (enum sim_quirk at = 0; at < QUIRK_COUNT; at++)
		json_array_append_new(names, json_string(sim_quirk_name(at)));
	return json_pack("{so}", "quirks", names);
}

const struct sim_command sim_vport_commands[] = {
	{ "vport add", "HOST GUID|0 [own-lid]", "Make a virtual port at the lowest free index.",
	  add },
	{ "vport remove", "HOST GUID|0", "Free its index.", remove_vport },
	{ "vport change", "HOST GUID|0 GUID|0 [TEXT]", "Give it another GUID, or description.",
	  change },
	{ "vport share", "HOST GUID|0 INDEX", "It uses the LID of the one at that index.", share },
	{ "vport list", "HOST", "Show what its virtual ports hold.", list },
	{ "vport send", "HOST GUID|0 LID GUID|0 [PKEY]",
	  "Send from a virtual port (0: the host) to a LID and a GUID (0: no GRH).", send_packet },
	{ "vport host", "HOST GUID", "As host, for the machine that has this virtual port.", host },
	{ "vport quirk", "QUIRK on|off", "Choose how all adapters behave where that is not known.",
	  quirk },
	{ "vport quirks", "", "List those choices.", quirks },
	{ 0 },
};
