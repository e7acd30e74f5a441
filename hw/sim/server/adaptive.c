/* The commands for adaptive routing. */
#include "hw/sim/adaptive.h"
#include "hw/sim/server/control.h"

static json_t *able(struct order *order)
{
	const union argument *given = order->arguments;

	sim_set_adaptive(order->sim, given[0].node, given[1].on, given[2].number);
	return json_null();
}

static json_t *quirk(struct order *order)
{
	g_autoptr(GString) names = g_string_new(NULL);
	const union argument *given = order->arguments;

	for (enum adaptive_quirk at = 0; at < ADAPTIVE_QUIRK_COUNT; at++) {
		if (!strcmp(sim_adaptive_quirk_name(at), given[1].text)) {
			sim_set_adaptive_quirk(order->sim, given[0].node, at, given[2].on);
			return json_null();
		}
		g_string_append_printf(names, " %s", sim_adaptive_quirk_name(at));
	}
	return order_refuse(order, "there is no quirk \"%s\". Name one of:%s", given[1].text,
			    names->str);
}

static json_t *show(struct order *order)
{
	struct sim_adaptive_facts facts = sim_adaptive_facts(order->sim);

	return json_pack("{si sI si}", "switches", facts.switches, "entries",
			 (json_int_t)facts.entries, "reordering_ports", facts.reordering_ports);
}

const struct sim_command sim_adaptive_commands[] = {
	{ "adaptive able", "NODE|all on|off [GROUPS]",
	  "Whether a switch can route adaptively, with so many groups, or an adapter reorder.",
	  able },
	{ "adaptive quirk", "NODE|all TEXT on|off",
	  "Choose how an InfiniBand switch behaves where that is not known.", quirk },
	{ "adaptive show", "", "Count the switches, entries and ports that have it on.", show },
	{ 0 },
};
