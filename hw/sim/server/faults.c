/* The commands that change the fabric. */
#include "hw/sim/server/control.h"
#include "ib/names.h"

static json_t *done_if_cabled(struct order *order, int code)
{
	if (!code)
		return json_null();
	return order_refuse(order, "%s has no cable. Name a port that has one, as in leaf0[3]",
			    port_name(order->now, order->arguments[0].port).text);
}

static json_t *cut(struct order *order)
{
	return done_if_cabled(order, sim_cut(order->sim, order->arguments[0].port));
}

static json_t *restore(struct order *order)
{
	return done_if_cabled(order, sim_restore(order->sim, order->arguments[0].port));
}

static json_t *swap(struct order *order)
{
	if (sim_swap_cables(order->sim, order->arguments[0].port, order->arguments[1].port))
		return order_refuse(order, "those plugs cannot change places. Name two external "
					   "ports, at least one of them with a cable");
	return json_null();
}

static json_t *degrade(struct order *order)
{
	return done_if_cabled(
		order, sim_degrade(order->sim, order->arguments[0].port, order->arguments[1].rate));
}

static json_t *change_cable(struct order *order)
{
	return done_if_cabled(order, sim_change_cable(order->sim, order->arguments[0].port,
						      order->arguments[1].text));
}

static json_t *module(struct order *order)
{
	const union argument *given = order->arguments;

	sim_set_module(order->sim, given[0].port, given[1].number, given[2].number,
		       order->count > 3 && !given[3].on);
	return json_null();
}

static json_t *reboot(struct order *order)
{
	sim_reboot(order->sim, order->arguments[0].node);
	return json_null();
}

static json_t *power(struct order *order)
{
	sim_power(order->sim, order->arguments[0].node, order->arguments[1].on);
	return json_null();
}

static json_t *silence(struct order *order)
{
	sim_silence(order->sim, order->arguments[0].node,
		    order->count < 2 || order->arguments[1].on);
	return json_null();
}

static json_t *unplug(struct order *order)
{
	sim_unplug(order->sim, order->arguments[0].node, true);
	return json_null();
}

static json_t *plug(struct order *order)
{
	sim_unplug(order->sim, order->arguments[0].node, false);
	return json_null();
}

static json_t *replace(struct order *order)
{
	if (sim_replace(order->sim, order->arguments[0].node, order->arguments[1].number))
		return order_refuse(order,
				    "that GUID is in use. Choose another, or use clone-guid");
	return json_null();
}

static json_t *clone_guid(struct order *order)
{
	sim_duplicate_guid(order->sim, order->arguments[0].node, order->arguments[1].node);
	return json_null();
}

static json_t *spoof(struct order *order)
{
	sim_spoof_guid(order->sim, order->arguments[0].node, order->arguments[1].number);
	return json_null();
}

static json_t *congestion_control(struct order *order)
{
	sim_set_congestion_control(order->sim, order->arguments[0].node, order->arguments[1].on);
	return json_null();
}

static json_t *rename_node(struct order *order)
{
	sim_rename(order->sim, order->arguments[0].node, order->arguments[1].text);
	return json_null();
}

static json_t *management(struct order *order)
{
	if (sim_dialect(order->sim) != DIALECT_OMNIPATH)
		return order_refuse(order, "only Omni-Path has MgmtAllowed; this is InfiniBand");
	return done_if_cabled(order, sim_allow_management(order->sim, order->arguments[0].port,
							  order->arguments[1].on));
}

static json_t *trap(struct order *order)
{
	sim_raise_trap(order->sim, order->arguments[0].port, order->arguments[1].number);
	return json_null();
}

/* Each of the three commands changes its own part of a node's noise. */
static struct sim_noise *noise_of(struct order *order)
{
	void *key = GUINT_TO_POINTER(order->arguments[0].node);

	if (!g_hash_table_contains(order->control->noises, key))
		g_hash_table_insert(order->control->noises, key, g_new0(struct sim_noise, 1));
	return g_hash_table_lookup(order->control->noises, key);
}

static json_t *apply_noise(struct order *order)
{
	sim_set_noise(order->sim, order->arguments[0].node, noise_of(order));
	return json_null();
}

static json_t *drop(struct order *order)
{
	noise_of(order)->loss = order->arguments[1].share;
	return apply_noise(order);
}

static json_t *duplicate(struct order *order)
{
	noise_of(order)->duplication = order->arguments[1].share;
	return apply_noise(order);
}

static json_t *delay(struct order *order)
{
	noise_of(order)->delay = order->arguments[1].duration;
	noise_of(order)->jitter = order->arguments[2].duration;
	return apply_noise(order);
}

static json_t *slow(struct order *order)
{
	sim_set_service(order->sim, order->arguments[0].node,
			(struct sim_service){ .time = order->arguments[1].duration,
					      .queue = order->arguments[2].number });
	return json_null();
}

static json_t *set_counter(struct order *order)
{
	sim_set_counter(order->sim, order->arguments[0].port, order->arguments[1].counter,
			order->arguments[2].number);
	return json_null();
}

static json_t *grow_counter(struct order *order)
{
	sim_set_counter_rate(order->sim, order->arguments[0].port, order->arguments[1].counter,
			     order->arguments[2].number);
	return json_null();
}

static json_t *join(struct order *order)
{
	port_id port = order->arguments[0].port;

	sim_join(order->sim, port, order->arguments[1].gid, order_pkey(order, port, 2));
	return json_null();
}

static json_t *leave(struct order *order)
{
	sim_leave(order->sim, order->arguments[0].port, order->arguments[1].gid);
	return json_null();
}

static json_t *watch(struct order *order)
{
	sim_watch(order->sim, order->arguments[0].on);
	return json_null();
}

static json_t *reset_stats(struct order *order)
{
	sim_reset_stats(order->sim);
	return json_null();
}

const struct sim_command sim_fault_commands[] = {
	{ "cut", "PORT", "Cut the cable.", cut },
	{ "restore", "PORT", "Mend it.", restore },
	{ "swap", "PORT PORT", "Exchange two plugs, or move one to an empty port.", swap },
	{ "degrade", "PORT RATE|full", "Retrain the link to at most this rate, as 2xEDR.",
	  degrade },
	{ "change-cable", "PORT SERIAL", "Put in a new cable with this serial number.",
	  change_cable },
	{ "module", "PORT CELSIUS MICROWATTS [on|off]",
	  "Set an optical plug's temperature and received power. With off, it cannot be read.",
	  module },
	{ "reboot", "NODE", "Switch it off and on: it loses its LID and tables.", reboot },
	{ "power", "NODE on|off", "Switch it on or off.", power },
	{ "silence", "NODE [on|off]", "It keeps forwarding, but answers nothing.", silence },
	{ "unplug", "NODE", "Take the adapter away from its host's programs.", unplug },
	{ "plug", "NODE", "Put it back.", plug },
	{ "replace", "NODE GUID", "A new device with this GUID takes over the cables.", replace },
	{ "clone-guid", "NODE NODE", "The first claims the GUIDs of the second.", clone_guid },
	{ "spoof", "NODE GUID|0",
	  "It claims this GUID, while its links tell the true one; 0 ends it.", spoof },
	{ "congestion-control", "NODE on|off", "Whether the device has congestion control.",
	  congestion_control },
	{ "rename", "NODE TEXT", "Change its description.", rename_node },
	{ "management", "HOST on|off", "Omni-Path: allow it the management P_Key.", management },
	{ "trap", "PORT TRAP", "Raise the trap with this number about the port.", trap },
	{ "drop", "NODE|all SHARE", "Lose this share of MADs; 0 ends it.", drop },
	{ "duplicate", "NODE|all SHARE", "Deliver this share of MADs twice.", duplicate },
	{ "delay", "NODE|all MILLISECONDS [JITTER]",
	  "Delay MADs, and by up to JITTER ms more, which reorders them.", delay },
	{ "slow", "NODE|all MILLISECONDS [QUEUE]",
	  "It takes this long over each SMP, one at a time, and holds at most QUEUE.", slow },
	{ "set-counter", "PORT COUNTER VALUE", "Set a port counter.", set_counter },
	{ "grow-counter", "PORT COUNTER VALUE", "Let it grow by VALUE each second.", grow_counter },
	{ "join", "HOST MGID [PKEY]", "The host asks the SA to join a group.", join },
	{ "leave", "HOST MGID", "It leaves the group.", leave },
	{ "watch", "on|off", "Look for a credit loop after every table write.", watch },
	{ "reset-stats", "", "Zero what stats, refusals and verdict count.", reset_stats },
	{ 0 },
};
