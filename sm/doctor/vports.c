/* Reads the virtual ports that any manager has enabled, and judges our modifiers by them. */
#include "ib/vports.h"
#include "ib/attr_vport.h"
#include "sm/doctor/private.h"

enum { ROUND_SUPPORT, ROUND_STATES, ROUND_INFO, ROUND_PKEYS };
enum { VPORT_PKEYS_MAX = 256 };

static const uint8_t *of_vport(const struct twin *twin, port_id port, uint16_t attribute,
			       unsigned index)
{
	return twin_block(twin, port, attribute, index << VPORT_INDEX_SHIFT);
}

/* How many indexes there are to look at: none unless virtualization is on. */
static unsigned index_count(const struct twin *twin, port_id port)
{
	const uint8_t *info = twin_data(twin, port, ATTR_VIRTUALIZATION_INFO);

	if (!info || !field_get(info, VIRTUALIZATION_ENABLE))
		return 0;
	return MIN(field_get(info, VIRTUALIZATION_TOP), VPORT_INDEX_MAX) + 1;
}

static unsigned listed_state(const struct twin *twin, port_id port, unsigned index)
{
	const uint8_t *block =
		twin_block(twin, port, ATTR_VPORT_STATE, index / VPORT_STATES_PER_BLOCK);

	return block ? field_get(block,
				 field_at(VPORT_FIRST_STATE, index % VPORT_STATES_PER_BLOCK)) :
		       0;
}

void vports_ask(struct census *census, const struct twin *twin, port_id port, unsigned round)
{
	if (round == ROUND_SUPPORT)
		census_ask(census, port, ATTR_VIRTUALIZATION_INFO, 0);
	for (unsigned index = 0, count = index_count(twin, port); index < count; index++) {
		const uint8_t *node = of_vport(twin, port, ATTR_VNODE_INFO, index);
		unsigned keys =
			node ? MIN(field_get(node, VNODE_PARTITION_CAP), VPORT_PKEYS_MAX) : 0;
		uint32_t modifier = index << VPORT_INDEX_SHIFT;

		if (round == ROUND_STATES && index % VPORT_STATES_PER_BLOCK == 0)
			census_ask(census, port, ATTR_VPORT_STATE, index / VPORT_STATES_PER_BLOCK);
		if (round == ROUND_INFO &&
		    (!index || listed_state(twin, port, index) > PORT_DOWN)) {
			census_ask(census, port, ATTR_VPORT_INFO, modifier);
			census_ask(census, port, ATTR_VNODE_INFO, modifier);
			census_ask(census, port, ATTR_VNODE_DESCRIPTION, modifier);
		}
		for (unsigned block = 0; round == ROUND_PKEYS && block * IB_PKEYS_PER_BLOCK < keys;
		     block++)
			census_ask(census, port, ATTR_VPORT_PKEY_TABLE, modifier | block);
	}
}

static void judge_support(struct evidence *evidence, const struct answer *answer)
{
	unsigned revision = field_get(answer->data, VIRTUALIZATION_REVISION),
		 top = field_get(answer->data, VIRTUALIZATION_TOP),
		 cap = field_get(answer->data, VIRTUALIZATION_CAP);

	weigh(evidence, BELIEF_VPORT_SUPPORT, !revision && top <= cap, answer->port,
	      "has revision %u, and index %u as the top of %u", revision, top, cap);
}

/* A virtual port's own LID is forwarded as its host's is. */
static void judge_lid(const struct twin *twin, struct evidence *evidence, port_id port,
		      unsigned index, const uint8_t *info)
{
	const struct fabric *fabric = twin->fabric;
	port_id peer = fabric->ports[port].peer;
	unsigned lid = field_get(info, VPORT_LID), lender = field_get(info, VPORT_LID_BY_INDEX);

	if (!field_get(info, VPORT_LID_REQUIRED)) {
		weigh(evidence, BELIEF_VPORT_LIDS, of_vport(twin, port, ATTR_VPORT_INFO, lender),
		      port, "has index %u share the LID of index %u, which is not in use", index,
		      lender);
		return;
	}
	int exit = peer == NO_PORT ? -1 : switch_exit(twin, end_port_of(fabric, peer), lid);

	weigh(evidence, BELIEF_VPORT_LIDS,
	      lid && lid <= LID_UNICAST_MAX && (exit < 0 || exit == fabric->ports[peer].number),
	      port, "has LID %u at index %u, which its switch sends elsewhere", lid, index);
}

/* Index 0 alone proves nothing, since its modifier is 0 wherever the index goes. */
static void judge_vport(const struct twin *twin, struct evidence *evidence,
			const struct answer *answer)
{
	unsigned index = answer->modifier >> VPORT_INDEX_SHIFT;
	unsigned state = field_get(answer->data, VPORT_STATE),
		 listed = listed_state(twin, answer->port, index);
	bool is_host =
		field_get(answer->data, VPORT_GUID) == twin->fabric->ports[answer->port].guid;
	bool agrees = is_host == !index && state == listed;

	if (index || !agrees)
		weigh(evidence, BELIEF_VPORT_MODIFIERS, agrees, answer->port,
		      "gives %s GUID and state %u for index %u, whose state VPortState gives as %u",
		      is_host ? "its own" : "another", state, index, listed);
	if (index && agrees && state == PORT_ACTIVE)
		judge_lid(twin, evidence, answer->port, index, answer->data);
}

void vports_judge(const struct twin *twin, struct evidence *evidence)
{
	unsigned enabled = 0, vports = 0, active = 0, with_lid = 0;

	for (unsigned i = 0; i < twin->settled; i++) {
		const struct answer *answer = twin_answer(twin, i);

		if (answer->attribute < ATTR_VIRTUALIZATION_INFO ||
		    answer->attribute > ATTR_VPORT_PKEY_TABLE)
			continue;
		if (answer->attribute == ATTR_VPORT_PKEY_TABLE) {
			weigh_answer(evidence, BELIEF_VPORT_PKEYS, twin, answer);
		} else if (!answer->data) {
			weigh_answer(evidence,
				     answer->attribute == ATTR_VIRTUALIZATION_INFO ?
					     BELIEF_VPORT_SUPPORT :
					     BELIEF_VPORT_MODIFIERS,
				     twin, answer);
		} else if (answer->attribute == ATTR_VIRTUALIZATION_INFO) {
			judge_support(evidence, answer);
			enabled += field_get(answer->data, VIRTUALIZATION_ENABLE);
		} else if (answer->attribute == ATTR_VPORT_INFO) {
			judge_vport(twin, evidence, answer);
			if (!answer->modifier)
				continue;
			vports++;
			active += field_get(answer->data, VPORT_STATE) == PORT_ACTIVE;
			with_lid += field_get(answer->data, VPORT_LID_REQUIRED);
		}
	}
	if (enabled)
		remark(evidence, BELIEF_VPORT_SUPPORT,
		       "enabled on %u ports; virtual ports: %u, Active: %u, with a LID of their "
		       "own: %u",
		       enabled, vports, active, with_lid);
}
