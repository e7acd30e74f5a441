/*
 * Reads the adaptive tables of the switches that have them in force, whoever wrote them. That they
 * make sense is the only proof that maism addresses them as the vendor's manager does.
 */
#include "ib/adaptive_tables.h"
#include "sm/doctor/private.h"

struct tally {
	unsigned switches, able, on;
	uint64_t groups, entries, apart; /* `apart` from their group is the static port */
};

static const uint8_t *settings_of(const struct twin *twin, port_id port0)
{
	return twin_data(twin, port0, adaptive_settings_attribute(twin->fabric->dialect));
}

static bool has_private_tables(const struct twin *twin, port_id port0)
{
	return mellanox_has_private_tables(twin_data(twin, port0, MELLANOX_ATTR_PRIVATE_INFO));
}

static bool is_on(const struct twin *twin, port_id port0)
{
	return adaptive_is_on(twin->fabric->dialect, settings_of(twin, port0));
}

bool plain_table_is_idle(const struct twin *twin, port_id port0)
{
	return twin->fabric->dialect == DIALECT_INFINIBAND &&
	       (is_on(twin, port0) || has_private_tables(twin, port0));
}

/* False if it has no adaptive tables in force that can be read. */
static bool find_form(const struct twin *twin, port_id port0, struct adaptive_form *form)
{
	const struct fabric *fabric = twin->fabric;
	const uint8_t *info = twin_data(twin, port0, UMAD_SM_ATTR_SWITCH_INFO);

	if (!info || !is_on(twin, port0) || has_private_tables(twin, port0))
		return false;
	*form = adaptive_form_of(
		fabric->dialect, 0, settings_of(twin, port0),
		MIN(field_get(info, attr_layout(fabric->dialect)->sw.linear_top), LID_UNICAST_MAX));
	return true;
}

static uint32_t modifier_of(const struct adaptive_form *form, unsigned block)
{
	return (form->dialect == DIALECT_OMNIPATH ? 1U << OPA_COUNT_SHIFT : 0) | block;
}

void adaptive_ask_settings(struct census *census, const struct twin *twin, port_id port0)
{
	const uint8_t *general = twin_data(twin, port0, MELLANOX_ATTR_GENERAL_INFO);

	if (general && field_get(general, general_info_field(GENERAL_ADAPTIVE_ROUTING)))
		census_ask(census, port0, MELLANOX_ATTR_ADAPTIVE_INFO, 0);
	if (general && field_get(general, GENERAL_PRIVATE_TABLES))
		census_ask(census, port0, MELLANOX_ATTR_PRIVATE_INFO, 0);
}

void adaptive_ask_tables(struct census *census, const struct twin *twin, port_id port0)
{
	struct adaptive_form form;

	if (!find_form(twin, port0, &form))
		return;
	for (enum adaptive_table table = 0; table < ADAPTIVE_TABLES; table++)
		for (unsigned block = 0; block < adaptive_block_count(&form, table); block++)
			census_ask(census, port0, adaptive_attribute(form.dialect, table),
				   modifier_of(&form, block));
}

int adaptive_exit(const struct twin *twin, port_id port0, lid_t lid)
{
	const uint8_t *block = twin_block(twin, port0, MELLANOX_ATTR_ADAPTIVE_LFT,
					  lid / MELLANOX_ENTRIES_PER_BLOCK);

	return block ? (int)field_get(block + lid % MELLANOX_ENTRIES_PER_BLOCK *
						      MELLANOX_ENTRY_SIZE,
				      MELLANOX_ENTRY_PORT) :
		       -1;
}

/* As the routes of node 0. NULL unless every block was served. */
static struct routes *decode(const struct twin *twin, struct evidence *evidence, port_id port0,
			     const struct adaptive_form *form)
{
	struct routes *routes = routes_new(1, form->top);

	for (enum adaptive_table table = 0; table < ADAPTIVE_TABLES; table++) {
		for (unsigned block = 0; block < adaptive_block_count(form, table); block++) {
			const struct answer *answer =
				twin_find(twin, port0, adaptive_attribute(form->dialect, table),
					  modifier_of(form, block));

			if (!answer || !answer->data) {
				if (answer)
					weigh_answer(evidence, BELIEF_ADAPTIVE_GROUPS, twin,
						     answer);
				shared_release(routes);
				return NULL;
			}
			adaptive_decode(form, table, block, answer->data, routes);
		}
	}
	return routes;
}

/* The first that the switch lacks or that leads to a host, or NO_ROUTE. */
static unsigned find_odd_port(const struct fabric *fabric, port_id port0,
			      const struct port_set *ports)
{
	for_each_port_in(ports, number) {
		if (!number || number > node_of(fabric, port0)->port_count)
			return number;
		port_id peer = fabric->ports[port0 + number].peer;

		if (peer != NO_PORT && !is_on_switch(fabric, peer) && port_set_count(ports) > 1)
			return number;
	}
	return NO_ROUTE;
}

static void judge_group(const struct fabric *fabric, struct evidence *evidence, port_id port0,
			lid_t lid, const struct port_set *ports)
{
	unsigned odd = find_odd_port(fabric, port0, ports);

	if (port_set_is_empty(ports))
		weigh(evidence, BELIEF_ADAPTIVE_GROUPS, false, port0, "gives LID %u an empty group",
		      lid);
	else
		weigh(evidence, BELIEF_ADAPTIVE_GROUPS, odd == NO_ROUTE, port0,
		      "gives LID %u a group with port %u, which leads to no switch", lid, odd);
}

static void judge_tables(const struct twin *twin, struct evidence *evidence, port_id port0,
			 struct tally *tally)
{
	struct adaptive_form form;
	struct routes *routes =
		find_form(twin, port0, &form) ? decode(twin, evidence, port0, &form) : NULL;
	bool seen[GROUPS_MAX + 1] = { false };

	for (lid_t lid = 1; routes && lid <= form.top; lid++) {
		unsigned group = routes_group_of(routes, 0, lid);
		struct port_set ports = routes_group(routes, 0, group);
		int exit = group ? switch_exit(twin, port0, lid) : -1;

		/* Zeros, for a LID that nobody has, name port 0. */
		if (exit <= 0 || exit == NO_ROUTE)
			continue;
		tally->entries++;
		tally->apart += !port_set_has(&ports, exit);
		tally->groups += !seen[group];
		if (!seen[group])
			judge_group(twin->fabric, evidence, port0, lid, &ports);
		seen[group] = true;
	}
	shared_release(routes);
}

static void judge_switch(const struct twin *twin, struct evidence *evidence, port_id port0,
			 struct tally *tally)
{
	const struct answer *settings = twin_find(twin, port0, MELLANOX_ATTR_ADAPTIVE_INFO, 0);
	const uint8_t *info = twin_data(twin, port0, UMAD_SM_ATTR_SWITCH_INFO);
	bool can = settings, is_known,
	     adapts = is_on(twin, port0) || has_private_tables(twin, port0);

	if (twin->fabric->dialect == DIALECT_OMNIPATH) {
		is_known = info;
		can = info && field_get(info, OPA_SWITCH_CAN_ADAPT);
		if (can)
			weigh(evidence, BELIEF_ADAPTIVE_SUPPORT,
			      field_get(info, OPA_SWITCH_PORT_GROUP_CAP), port0,
			      "has room for no port group");
	} else if (settings) {
		is_known = weigh_answer(evidence, BELIEF_ADAPTIVE_SUPPORT, twin, settings);
	} else {
		is_known = twin_data(twin, port0, MELLANOX_ATTR_GENERAL_INFO);
	}
	if (is_known)
		weigh(evidence, BELIEF_ADAPTIVE_OFF, !adapts, port0,
		      "has adaptive routing, fast recovery or private tables on");
	tally->switches++;
	tally->able += can;
	tally->on += adapts;
	judge_tables(twin, evidence, port0, tally);
}

void adaptive_judge(const struct twin *twin, struct evidence *evidence)
{
	struct tally tally = { 0 };

	for (node_id node = 0; node < twin->fabric->node_count; node++)
		if (node_is_switch(&twin->fabric->nodes[node]))
			judge_switch(twin, evidence, twin->fabric->nodes[node].first_port, &tally);
	if (tally.switches)
		remark(evidence, BELIEF_ADAPTIVE_SUPPORT, "%u of %u switches say that they can",
		       tally.able, tally.switches);
	if (tally.on)
		remark(evidence, BELIEF_ADAPTIVE_GROUPS,
		       "on in %u switches; %" G_GUINT64_FORMAT " entries name %" G_GUINT64_FORMAT
		       " groups, and %" G_GUINT64_FORMAT " have their static port outside it",
		       tally.on, tally.entries, tally.groups, tally.apart);
}
