#include "ib/topology/topology.h"

#include <errno.h>
#include <unistd.h>

#include "ib/base/text.h"
#include "ib/guid_index.h"
#include "ib/identity.h"
#include "ib/names.h"
#include "ib/topology/listing.h"

enum { TEXTS_BLOCK = 4096 };

static void derive_hfi_guid(struct fabric *fabric, port_id id)
{
	const struct node *node = node_of(fabric, id);
	uint64_t guid = hfi_port_guid(node->guid, fabric->ports[id].number);

	if (!node_is_switch(node) && guid && fabric_find_port(fabric, guid) == NO_PORT)
		fabric_set_port_guid(fabric, id, guid);
}

static int settle_dialect(struct fabric *fabric, const char *name, struct error *err)
{
	bool omnipath = false, others = false;

	for (port_id id = 0; id < fabric->port_count; id++) {
		const struct port *port = &fabric->ports[id];

		omnipath |= port->peer != NO_PORT && port->rate.speed >= SPEED_OPA_12G;
		others |= port->peer != NO_PORT && port->rate.speed &&
			  port->rate.speed < SPEED_OPA_12G;
	}
	if (omnipath && others && fabric->dialect != DIALECT_OMNIPATH)
		return error_set(err, -EINVAL,
				 "%s: only some of its links have an Omni-Path speed; correct "
				 "them, or give --omnipath",
				 name);
	if (omnipath)
		fabric->dialect = DIALECT_OMNIPATH;
	return 0;
}

static int hand_over(int result, struct fabric *made, struct fabric **fabric)
{
	if (result) {
		shared_release(made);
		return result;
	}
	for (port_id id = 0; id < made->port_count; id++) {
		struct port *port = &made->ports[id];

		if (made->dialect == DIALECT_OMNIPATH)
			derive_hfi_guid(made, id);
		if (port->peer == NO_PORT)
			continue;
		if (made->dialect == DIALECT_OMNIPATH && port->rate.speed &&
		    port->rate.speed < SPEED_OPA_12G)
			port->rate = (struct link_rate){ 4, SPEED_OPA_25G };
		port->rate_cap = port->rate;
	}
	names_mark_namesakes(made);
	*fabric = made;
	return 0;
}

static int read_any(struct builder *builder, const char *text)
{
	/* Last come those whose mark a node's description could imitate. */
	static const struct topology_format *const formats[] = {
		&topoconfig_format, &iblinkinfo_format, &records_format, &port_list_format,
		&lst_format,	    &opareport_format,	&ibdm_format,	 &ndt_format,
	};

	for (struct scan line = scan_start(text); scan_next_line(&line);)
		for (size_t i = 0; i < G_N_ELEMENTS(formats); i++)
			if (formats[i]->recognises(line))
				return formats[i]->read(builder, text) ?: listing_build(builder);
	return 0;
}

/* `plan` may be NULL. */
static int parse(const char *name, const char *text, enum dialect dialect,
		 struct cabling_plan *plan, struct fabric **fabric, struct error *err)
{
	g_autoptr(GArray) ends = g_array_new(false, false, sizeof(struct cable_end));
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(unsigned));
	g_autoptr(GHashTable) named = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) listed = g_array_new(false, false, sizeof(struct listed_cable));
	g_autoptr(GStringChunk) texts = g_string_chunk_new(TEXTS_BLOCK);
	struct builder builder = { name,  err, fabric_new(dialect), ends, lines, named, listed,
				   texts, plan };
	int result = read_any(&builder, text);

	if (!result && !builder.fabric->node_count)
		result = error_set(err, -EINVAL, "%s: it describes no node; give " TOPOLOGY_FILES,
				   name);
	return hand_over(result				  ?:
				 builder_finish(&builder) ?:
							    settle_dialect(builder.fabric, name, err),
			 builder.fabric, fabric);
}

/* As at most sites, the switches that have hosts are unmanaged ones, with a base port 0. */
static void remove_management_cards(struct fabric *fabric)
{
	for (port_id id = 0; id < fabric->port_count; id++)
		if (fabric->ports[id].peer != NO_PORT && !port_joins_switches(fabric, id))
			node_of(fabric, id)->enhanced_port0 = false;
}

static int load(const char *topology, enum dialect dialect, struct cabling_plan *plan,
		struct fabric **fabric, struct error *err)
{
	g_autofree char *text = NULL;

	if (access(topology, F_OK) && errno == ENOENT) {
		struct fabric *made = fabric_new(dialect);
		int result = topology_generate(topology, made, err) ?:
				     settle_dialect(made, topology, err);

		if (made->dialect == DIALECT_OMNIPATH)
			remove_management_cards(made);
		return hand_over(result, made, fabric);
	}
	return text_read_file(topology, TOPOLOGY_BYTES_MAX, &text, NULL, err) ?:
		       parse(topology, text, dialect, plan, fabric, err);
}

int topology_parse(const char *name, const char *text, enum dialect dialect, struct fabric **fabric,
		   struct error *err)
{
	return parse(name, text, dialect, NULL, fabric, err);
}

int topology_load(const char *topology, enum dialect dialect, struct fabric **fabric,
		  struct error *err)
{
	return load(topology, dialect, NULL, fabric, err);
}

static void plan_destroy(void *object)
{
	struct cabling_plan *plan = object;

	shared_release(plan->fabric);
	shared_release(plan->made_up);
	g_free(plan);
}

/* With no text, `name` is loaded. */
static int make_plan(const char *name, const char *text, enum dialect dialect,
		     struct cabling_plan **plan, struct error *err)
{
	struct cabling_plan *made = g_new0(struct cabling_plan, 1);
	int failure = text ? parse(name, text, dialect, made, &made->fabric, err) :
			     load(name, dialect, made, &made->fabric, err);

	shared_init(made, plan_destroy);
	if (failure)
		shared_release(made);
	else
		*plan = made;
	return failure;
}

int cabling_plan_load(const char *topology, enum dialect dialect, struct cabling_plan **plan,
		      struct error *err)
{
	return make_plan(topology, NULL, dialect, plan, err);
}

int cabling_plan_parse(const char *name, const char *text, enum dialect dialect,
		       struct cabling_plan **plan, struct error *err)
{
	return make_plan(name, text, dialect, plan, err);
}

static bool states(const struct cabling_plan *plan, uint64_t guid)
{
	return guid && guid_index_find(plan->made_up, guid) == UINT32_MAX;
}

bool cabling_plan_states_port_guid(const struct cabling_plan *plan, port_id port)
{
	return states(plan, plan->fabric->ports[port].guid) &&
	       (plan->fabric->dialect != DIALECT_OMNIPATH ||
		states(plan, node_of(plan->fabric, port)->guid));
}

bool cabling_plan_states_node_guid(const struct cabling_plan *plan, node_id node)
{
	const struct fabric *fabric = plan->fabric;

	return states(plan, fabric->nodes[node].guid) &&
	       (node_is_switch(&fabric->nodes[node]) || fabric->dialect == DIALECT_OMNIPATH ||
		fabric_find_port(fabric, fabric->nodes[node].guid) == NO_PORT);
}
