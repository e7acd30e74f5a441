/*
 * Links that are kept out of the model, and so are never activated: that of a node which lies about
 * itself, and those that the policy's guards object to.
 *
 * Each is remembered at the switch ports that stay in reach. Probes go on, but what they find is
 * read and judged again only if the verdict may have changed.
 */
#include <inttypes.h>

#include "ib/attr_opa.h"
#include "sm/core/json.h"
#include "sm/policy/guards.h"
#include "sm/sweep/discover/private.h"

/* Beside those of enum ground. */
enum { GROUND_LIES = 0x100 };

enum { SUSPICIONS_MAX = 8 };

struct shut_port {
	struct port_key key;
	unsigned grounds;
	uint32_t round; /* of the verdict */
	bool is_stale, is_reported;
	bool speaks; /* for its cable, of which the other end may be listed too */
	struct link_rate rate;
	struct identity claimed;
	char *text;
	uint8_t record[OPA_QUARANTINE_SIZE]; /* both dialects keep the description here */
};

static void shut_port_free(void *object)
{
	g_free(((struct shut_port *)object)->text);
	g_free(object);
}

GHashTable *quarantine_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, shut_port_free);
}

static struct shut_port *shut_at(const struct discovery *discovery, port_id port)
{
	return g_hash_table_lookup(discovery->quarantine, GUINT_TO_POINTER(port));
}

bool quarantine_holds(const struct discovery *discovery, port_id port)
{
	return shut_at(discovery, port);
}

/* The body has `port` and `shut`, and may remove that entry through `each`. */
#define for_each_shut_port(discovery, each, port, shut)                                            \
	for (g_hash_table_iter_init(&(each), (discovery)->quarantine);                             \
	     next_shut_port(&(each), &(port), &(shut));)

static bool next_shut_port(GHashTableIter *each, port_id *port, struct shut_port **shut)
{
	void *key, *value;

	if (!g_hash_table_iter_next(each, &key, &value))
		return false;
	*port = GPOINTER_TO_UINT(key);
	*shut = value;
	return true;
}

static const char *kind_of(const struct shut_port *shut)
{
	return shut->grounds == GROUND_TOO_SLOW ? "link_too_slow" : "quarantined";
}

static void close_problem(const struct model *model, const struct shut_port *shut)
{
	g_autofree char *subject =
		g_strdup_printf("0x%016" PRIx64 "/%u", port_key_guid(&shut->key), shut->key.number);

	journal_close_problem(model->journal, kind_of(shut), subject);
}

/* Takes over `text`. */
static struct shut_port *remember(struct discovery *discovery, port_id port, unsigned grounds,
				  const uint8_t *node_info, char *text)
{
	struct model *model = discovery->model;
	const struct shut_port *old = shut_at(discovery, port);
	struct shut_port *shut = g_new(struct shut_port, 1);

	*shut = (struct shut_port){ .key = port_key_of(model->fabric, port),
				    .grounds = grounds,
				    .round = model->agenda.round,
				    .speaks = true,
				    .rate = model->fabric->ports[port].rate };
	shut->text = text;
	identity_read(model->fabric->dialect, node_info, &shut->claimed);
	memcpy(shut->record + OPA_QUARANTINE_NODE_INFO_AT, node_info, model->layout->node.size);
	if (old && kind_of(old) != kind_of(shut))
		close_problem(model, old);
	g_hash_table_insert(discovery->quarantine, GUINT_TO_POINTER(port), shut);
	discovery->ports[port].sees = NO_PORT;
	model->ports[port].refused = true;
	return shut;
}

static void description_read(struct model *model G_GNUC_UNUSED, const struct operation *operation,
			     const uint8_t *data)
{
	struct discovery *discovery = operation->owner;
	struct shut_port *shut = shut_at(discovery, operation->port);

	if (!shut || !memcmp(shut->record + OPA_QUARANTINE_DESCRIPTION_AT, data, DESCRIPTION_SIZE))
		return;
	memcpy(shut->record + OPA_QUARANTINE_DESCRIPTION_AT, data, DESCRIPTION_SIZE);
	shut->is_reported = false;
	if (shut->grounds & GROUND_LIES)
		return;
	shut->is_stale = true;
	cabling_probe_again(discovery, operation->port);
}

/* A host gets its name some time after its link, and without a LID it sends no trap. */
static void read_description(struct discovery *discovery, port_id port)
{
	static const struct operation_type type = { .probe = true, .answered = description_read };

	exchange_add(discovery->exchange, discovery,
		     (struct operation){ .type = &type,
					 .port = port,
					 .attribute = UMAD_SM_ATTR_NODE_DESC,
					 .size = DESCRIPTION_SIZE },
		     NULL);
}

static bool is_unchecked(const struct policy_links *links, uint64_t guid)
{
	for (unsigned i = 0; i < links->unchecked_guids.count; i++)
		if (links->unchecked_guids.at[i] == guid)
			return true;
	return !links->check_guids;
}

/* An Omni-Path port learns its neighbour from the hardware as the link trains. NULL if they agree.
 */
static char *describe_lie(const struct model *model, port_id port, const struct identity *id)
{
	const struct port *near = &model->fabric->ports[port];
	const uint8_t *info = port_info_of(model, port);

	if (model->fabric->dialect != DIALECT_OMNIPATH || !info || port == model->self ||
	    near->peer == model->self)
		return NULL;
	uint64_t guid = field_get(info, OPA_PORT_NEIGHBOR_GUID);
	unsigned number = field_get(info, OPA_PORT_NEIGHBOR_PORT);
	bool is_switch = field_get(info, OPA_PORT_NEIGHBOR_IS_SWITCH);
	/* A 100G adapter has one port. How later ones make their port GUIDs is not known. */
	bool is_100g_adapter = !is_switch && number == 1 && near->rate_cap.speed <= SPEED_OPA_25G;
	uint64_t port_guid = is_100g_adapter ? hfi_port_guid(guid, number) : 0;

	if (!guid || is_unchecked(&model->policy->links, guid))
		return NULL;
	if (id->guid != guid)
		return g_strdup_printf("has GUID 0x%016" PRIx64 " but claims 0x%016" PRIx64, guid,
				       id->guid);
	if (id->type != (is_switch ? NODE_SWITCH : NODE_ADAPTER) || id->local_port != number)
		return g_strdup_printf("is port %u of %s but claims to be something else", number,
				       is_switch ? "a switch" : "an adapter");
	if (port_guid && id->port_guid != port_guid && id->port_guid != guid)
		return g_strdup_printf("has port GUID 0x%016" PRIx64 " but claims 0x%016" PRIx64,
				       port_guid, id->port_guid);
	return NULL;
}

static bool is_same_identity(const struct identity *a, const struct identity *b)
{
	return a->guid == b->guid && a->port_guid == b->port_guid && a->type == b->type &&
	       a->port_count == b->port_count && a->local_port == b->local_port;
}

/*
 * The cable may have been moved between the read of its port and the probe. So the port must be
 * read again, and name the same neighbour as before.
 */
static bool lie_is_certain(struct discovery *discovery, port_id port)
{
	struct port_reading *status = &discovery->ports[port];
	const uint8_t *info = port_info_of(discovery->model, port);
	uint64_t guid = field_get(info, OPA_PORT_NEIGHBOR_GUID);
	uint32_t before = status->neighbour;

	if (discovery->model->ports[port].wants_probe)
		return false;
	status->neighbour = (guid ^ guid >> 32) * 251 + field_get(info, OPA_PORT_NEIGHBOR_PORT);
	return status->suspicions++ &&
	       (status->neighbour == before || status->suspicions > SUSPICIONS_MAX);
}

static void catch_liar(struct discovery *discovery, port_id port, const struct identity *id,
		       const uint8_t *node_info, const char *lie)
{
	const struct shut_port *known = shut_at(discovery, port);

	discovery->ports[port].sees = NO_PORT;
	if (known && known->grounds & GROUND_LIES && is_same_identity(&known->claimed, id))
		return;
	if (!lie_is_certain(discovery, port)) {
		cabling_probe_again(discovery, port);
		return;
	}
	cabling_cut(discovery, port, "is shut out");
	remember(discovery, port, GROUND_LIES, node_info,
		 g_strdup_printf("the node behind %s %s, and is quarantined: that link stays "
				 "inactive. Look at that node's driver and at who runs it; "
				 "links.unchecked_guids lets it in",
				 port_name(discovery->fabric, port).text, lie));
	read_description(discovery, port);
}

static bool verdict_stands(const struct discovery *discovery, port_id port)
{
	const struct shut_port *shut = shut_at(discovery, port);
	const struct port *near = &discovery->fabric->ports[port];

	return shut && !shut->is_stale && !(shut->grounds & GROUND_LIES) && near->peer == NO_PORT &&
	       (near->state < PORT_ARMED || shut->round == discovery->model->agenda.round) &&
	       near->rate.width == shut->rate.width && near->rate.speed == shut->rate.speed;
}

bool quarantine_stops(struct discovery *discovery, port_id port, const struct identity *id,
		      const uint8_t *node_info)
{
	const struct fabric *fabric = discovery->fabric;
	g_autofree char *lie = describe_lie(discovery->model, port, id);
	struct shut_port *shut = shut_at(discovery, port);

	if (lie) {
		catch_liar(discovery, port, id, node_info, lie);
		return true;
	}
	if (!shut)
		return false;
	node_id node = fabric_find_node(fabric, id->guid);
	bool has_witness = node != NO_NODE && is_live_switch(fabric, node) &&
			   identity_fits(id, &fabric->nodes[node]);

	/* A switch that is in reach confirms a cable from its own end, so both ends must agree. */
	if (!verdict_stands(discovery, port) || !is_same_identity(&shut->claimed, id) ||
	    (has_witness && !verdict_stands(discovery, port_id_of(fabric, node, id->local_port)))) {
		shut->is_stale = true;
		shut->round = 0;
		return false;
	}
	discovery->ports[port].sees = NO_PORT;
	if (shut->grounds != GROUND_TOO_SLOW && !has_witness &&
	    shut->round != discovery->model->agenda.round)
		read_description(discovery, port);
	return true;
}

static void note_expected(struct shut_port *shut, const struct fabric *plan, port_id expected)
{
	const struct node *node = node_of(plan, expected);

	field_put(shut->record, OPA_QUARANTINE_EXPECTED_GUID,
		  shut->grounds & GROUND_NODE_GUID ? node->guid : 0);
	field_put(shut->record, OPA_QUARANTINE_EXPECTED_PORT_GUID,
		  shut->grounds & GROUND_PORT_GUID ? plan->ports[end_port_of(plan, expected)].guid :
						     0);
	if (shut->grounds & GROUND_NAME)
		memcpy(shut->record + OPA_QUARANTINE_EXPECTED_DESCRIPTION_AT, node->description,
		       strlen(node->description));
}

static char *describe_verdict(const struct fabric *fabric, struct guards *guards, port_id port,
			      unsigned grounds)
{
	g_autofree char *why = guards_explain(guards, port);

	return g_strdup_printf("%s %s, and stays inactive. %s", cable_name(fabric, port).text, why,
			       grounds & GROUND_NO_PLAN ?
				       "Correct topology.file, and reload" :
			       grounds & ~(GROUND_TOO_SLOW | GROUND_RATE) ?
				       "Correct the fabric, or else the plan and then reload" :
				       "Reseat or replace the cable");
}

static void remember_end(struct discovery *discovery, struct guards *guards, port_id port,
			 unsigned grounds)
{
	const struct model *model = discovery->model;
	const struct fabric *fabric = model->fabric;
	port_id far = fabric->ports[port].peer;
	const struct device *device = model->devices[node_id_of(fabric, far)];
	const uint8_t *description = device_get(device, UMAD_SM_ATTR_NODE_DESC, 0, 0);
	uint8_t node_info[SMP_DATA_MAX];

	if (is_end_port(fabric, port))
		return;
	memcpy(node_info, cache_get(model, end_port_of(fabric, far), UMAD_SM_ATTR_NODE_INFO, 0),
	       model->layout->node.size);
	field_put(node_info, model->layout->node.local_port, fabric->ports[far].number);

	struct shut_port *shut = remember(discovery, port, grounds, node_info,
					  describe_verdict(fabric, guards, port, grounds));

	if (description)
		memcpy(shut->record + OPA_QUARANTINE_DESCRIPTION_AT, description, DESCRIPTION_SIZE);
	if (grounds != GROUND_TOO_SLOW && guards_expected(guards, port) != NO_PORT)
		note_expected(shut, guards_comparison(guards)->matching.intended,
			      guards_expected(guards, port));
}

/* Each cable once, from an end that is listed. What could not be read is dropped in any case. */
static bool is_to_judge(const struct model *model, port_id port)
{
	const struct fabric *fabric = model->fabric;
	port_id peer = fabric->ports[port].peer;

	return peer != NO_PORT &&
	       (port < peer || !model->agenda.listed[node_id_of(fabric, peer)]) &&
	       !cable_is_live(fabric, port) && port_info_of(model, port) &&
	       port_info_of(model, peer) &&
	       MIN(fabric->ports[port].state, fabric->ports[peer].state) > PORT_DOWN;
}

static void shut_out(struct discovery *discovery, port_id port)
{
	struct model *model = discovery->model;
	const port_id ends[] = { port, model->fabric->ports[port].peer };

	if (discovery->ports[port].is_new)
		cabling_leave_out(discovery, port);
	else
		cabling_cut(discovery, port, "is shut out");
	for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
		model->ports[ends[i]].refused = !is_end_port(model->fabric, ends[i]);
		discovery->ports[ends[i]].is_new = false;
		if (is_end_port(model->fabric, ends[i]))
			model->fabric->ports[ends[i]].state = PORT_DOWN;
	}
}

bool quarantine_judge(struct discovery *discovery)
{
	struct model *model = discovery->model;
	bool judges_all = discovery->has_new_policy;

	discovery->has_new_policy = false;
	if (!policy_has_guards(model->policy))
		return false;
	g_autoptr(guards_t) guards = guards_new(model->policy, model->fabric, model->self);
	g_autoptr(GArray) unwanted = g_array_new(false, false, sizeof(port_id));

	if (judges_all)
		agenda_list_all(model);
	for_each_agenda_port(model, port) {
		unsigned grounds = is_to_judge(model, port) ? guards_judge(guards, port) : 0;

		if (!grounds)
			continue;
		remember_end(discovery, guards, port, grounds);
		remember_end(discovery, guards, model->fabric->ports[port].peer, grounds);
		g_array_append_val(unwanted, port);
	}
	for (unsigned i = 0; i < unwanted->len; i++)
		shut_out(discovery, g_array_index(unwanted, port_id, i));
	return !exchange_is_idle(discovery->exchange);
}

static uint32_t reasons_of(unsigned grounds)
{
	return (grounds & GROUND_LIES ? OPA_REASON_SPOOFED : 0) |
	       (grounds & GROUND_NODE_GUID ? OPA_REASON_NODE_GUID : 0) |
	       (grounds & GROUND_PORT_GUID ? OPA_REASON_PORT_GUID : 0) |
	       (grounds & GROUND_NAME ? OPA_REASON_DESCRIPTION : 0) |
	       (grounds & (GROUND_UNPLANNED | GROUND_NO_PLAN) ? OPA_REASON_UNDEFINED_LINK : 0);
}

/* For Omni-Path's SA. */
static void file_record(struct model *model, port_id port, struct shut_port *shut)
{
	node_id node = node_id_of(model->fabric, port);

	if (!reasons_of(shut->grounds) || !shut->speaks) {
		cache_doubt(model, node, OPA_FILED_QUARANTINE, shut->key.number, 0);
		return;
	}
	field_put(shut->record, OPA_QUARANTINE_TRUSTED_GUID, port_key_guid(&shut->key));
	field_put(shut->record, OPA_QUARANTINE_NEIGHBOR_GUID,
		  field_get(port_info_of(model, port), OPA_PORT_NEIGHBOR_GUID));
	field_put(shut->record, OPA_QUARANTINE_REASONS, reasons_of(shut->grounds));
	cache_put(model, node,
		  (struct device_entry){ OPA_FILED_QUARANTINE, sizeof(shut->record),
					 shut->key.number, 0, shut->record });
}

static bool is_over(const struct model *model, port_id port, const struct shut_port *shut)
{
	return port_key_find(model->fabric, &shut->key) != port || !model->ports[port].mute ||
	       !shut->round;
}

/* Of a cable whose ends are both in reach, the lower one. */
static bool is_to_speak(const struct discovery *discovery, port_id port,
			const struct shut_port *shut)
{
	const struct fabric *fabric = discovery->fabric;
	node_id node = fabric_find_node(fabric, shut->claimed.guid);

	if (shut->grounds & GROUND_LIES || node == NO_NODE || !is_live_switch(fabric, node) ||
	    !identity_fits(&shut->claimed, &fabric->nodes[node]))
		return true;
	port_id far = port_id_of(fabric, node, shut->claimed.local_port);

	return port < far || !shut_at(discovery, far);
}

static void report(struct discovery *discovery, port_id port, struct shut_port *shut)
{
	struct model *model = discovery->model;
	/* A standby does not sweep, and so would not see the end of it. */
	bool speaks = (model->term || model->subnet->observe) && is_to_speak(discovery, port, shut);

	if (shut->is_reported && shut->speaks == speaks)
		return;
	shut->is_reported = true;
	shut->speaks = speaks;
	/* The link may have led to something else before. */
	port_problems_close(model, port);
	model->ports[port].refused = true;
	if (speaks)
		journal_open_problem_at(
			model->journal, site_of(model->fabric, port),
			shut->grounds == GROUND_TOO_SLOW ? SEVERITY_WARNING : SEVERITY_ERROR,
			kind_of(shut), port_subject(model, port).text, "%s", shut->text);
	else
		close_problem(model, shut);
	if (model->fabric->dialect == DIALECT_OMNIPATH)
		file_record(model, port, shut);
}

void quarantine_end_round(struct discovery *discovery)
{
	struct model *model = discovery->model;
	struct shut_port *shut;
	GHashTableIter each;
	port_id port;

	for_each_shut_port(discovery, each, port, shut)
	{
		if (!is_over(model, port, shut))
			continue;
		close_problem(model, shut);
		cache_doubt(model, node_id_of(model->fabric, port), OPA_FILED_QUARANTINE,
			    shut->key.number, 0);
		g_hash_table_iter_remove(&each);
	}
	for_each_shut_port(discovery, each, port, shut)
	{
		/* The plan knows a node by its name and its neighbours, at either end. */
		shut->is_stale |= discovery->has_changed && shut->grounds != GROUND_TOO_SLOW &&
				  shut->round != model->agenda.round;
		report(discovery, port, shut);
	}
	discovery->has_changed = false;
}

/* Those that came in unchecked. What is known of them tells, so no other port is probed. */
static bool probe_admitted_liars(struct model *model)
{
	const struct fabric *fabric = model->fabric;
	bool any = false;

	for (port_id port = 0; fabric->dialect == DIALECT_OMNIPATH && port < fabric->port_count;
	     port++) {
		port_id far = fabric->ports[port].peer;

		if (far == NO_PORT || is_end_port(fabric, port))
			continue;
		const struct node *node = node_of(fabric, far);
		const struct identity id = { node->guid,
					     fabric->ports[end_port_of(fabric, far)].guid,
					     node->type, node->port_count,
					     fabric->ports[far].number };
		g_autofree char *lie = describe_lie(model, port, &id);

		if (lie)
			agenda_read(model, port, READ_PROBE);
		any |= lie != NULL;
	}
	return any;
}

void quarantine_follow_policy(struct discovery *discovery)
{
	struct shut_port *shut;
	GHashTableIter each;
	port_id port;

	discovery->has_new_policy |= probe_admitted_liars(discovery->model) ||
				     policy_has_guards(discovery->model->policy) ||
				     g_hash_table_size(discovery->quarantine);
	for_each_shut_port(discovery, each, port, shut)
	{
		shut->is_stale = true;
		agenda_read(discovery->model, port, READ_PROBE);
	}
}

bool quarantine_is_current(const struct discovery *discovery)
{
	return !discovery->has_new_policy;
}

GArray *quarantine_running_liars(const struct discovery *discovery)
{
	GArray *ports = g_array_new(false, false, sizeof(port_id));
	struct shut_port *shut;
	GHashTableIter each;
	port_id port;

	for_each_shut_port(discovery, each, port, shut)
	{
		if (shut->grounds & GROUND_LIES &&
		    discovery->fabric->ports[port].state >= PORT_ARMED)
			g_array_append_val(ports, port);
	}
	return ports;
}

void quarantine_describe(const struct discovery *discovery, json_t *held)
{
	struct shut_port *shut;
	GHashTableIter each;
	port_id port;

	for_each_shut_port(discovery, each, port, shut)
	{
		bool is_slow = shut->grounds == GROUND_TOO_SLOW;

		if (shut->speaks)
			json_array_append_new(
				held,
				json_pack("{ss so so}", "why", is_slow ? "too_slow" : "quarantined",
					  "port", json_port(discovery->fabric, port), "text",
					  json_sprintf("the link at %s is %s",
						       port_name(discovery->fabric, port).text,
						       is_slow ? "too slow to be used" :
								 "quarantined")));
	}
}
