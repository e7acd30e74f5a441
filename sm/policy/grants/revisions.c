/*
 * A few endpoints are worked out as all are, but in a small fabric that has nothing else. So the
 * rules exist once, and the cost is that of reading the policy.
 */
#include "sm/policy/grants/grants_private.h"

static port_id add_vport(struct fabric *few, const struct vport *vport)
{
	node_id node = fabric_add_node(few, NODE_ADAPTER, 0, 1);
	port_id port = port_id_of(few, node, 1);

	few->nodes[node].absent = true;
	few->ports[port].peer = port;
	fabric_set_port_guid(few, port, vport->guid);
	return port;
}

static port_id add_port(struct fabric *few, const struct fabric *fabric, port_id id)
{
	const struct node *original = node_of(fabric, id);
	node_id node = fabric_find_node(few, original->guid);

	if (node == NO_NODE)
		node = fabric_add_node(few, original->type, original->guid, original->port_count);
	port_id port = port_id_of(few, node, fabric->ports[id].number);

	memcpy(few->nodes[node].description, original->description, sizeof(original->description));
	few->nodes[node].enhanced_port0 = original->enhanced_port0;
	few->ports[port].may_manage = fabric->ports[id].may_manage;
	if (!node_is_switch(original))
		few->ports[port].peer = port;
	fabric_set_port_guid(few, port, fabric->ports[id].guid);
	return port;
}

/* Its stand-in, or NO_PORT if it gets nothing. */
static port_id add_endpoint(struct fabric *few, const struct grant_basis *basis, port_id id)
{
	const struct vport *vport = vports_find(basis->vports, id);

	if (!port_is_addressable(basis->fabric, endpoint_host(id)))
		return NO_PORT;
	if (!is_vport(id))
		return add_port(few, basis->fabric, id);
	if (!vport || vport->fault || fabric_find_port(basis->fabric, vport->guid) != NO_PORT)
		return NO_PORT;
	return add_vport(few, vport);
}

static void destroy_revision(void *object)
{
	g_free(((struct revision *)object)->keys);
	g_free(object);
}

/* It takes over `keys`, and has the QoS rules that `model` has in `source`, unless that is NULL. */
static void revise(struct grants *grants, port_id id, struct key_list *keys,
		   const struct grants *source, port_id model)
{
	unsigned rules = grants->policy->qos.rules.count;
	struct revision *revision = g_malloc0(sizeof(*revision) + rules);

	shared_init(revision, destroy_revision);
	revision->keys = keys;
	for (unsigned rule = 0; source && rule < rules; rule++)
		if (source->rule_ends[rule])
			revision->rule_ends[rule] = source->rule_ends[rule][model];
	trie_put(&grants->revisions[is_vport(id)], id, revision);
	shared_release(revision);
}

/* One that keeps an earlier manager's partitions was shut off from the rest, and stays so. */
static struct key_list *with_kept_keys(const struct key_list *granted, const struct vport *vport,
				       enum dialect dialect)
{
	unsigned count = vport ? vport->kept_count : 0;
	const uint16_t *kept = vport ? vport->keys + vport->key_count : NULL;
	g_autofree uint16_t *more = g_new(uint16_t, count);
	bool limited = false;
	unsigned used = 0;

	for (unsigned i = 0; i < count; i++) {
		if (pkey_base(kept[i]) != PKEY_DEFAULT)
			more[used++] = kept[i];
		limited |= kept[i] == PKEY_DEFAULT;
	}
	struct key_list *list = key_list_extend(granted, more, used, 0, dialect);

	if (limited && list->count && pkey_base(list->keys[list->count - 1]) == PKEY_DEFAULT) {
		list->keys[list->count - 1] = PKEY_DEFAULT;
		list->fixed[0] = key_list_find(list, list->fixed[0]);
	}
	return list;
}

static void revise_switch_port(struct grants *grants, const struct grant_basis *basis, port_id host)
{
	port_id peer = basis->fabric->ports[host].peer;

	if (peer >= grants->port_count || !grants->faces_host[peer])
		return;
	g_autoptr(GPtrArray) vports = vports_list(basis->vports, host);
	g_autoptr(GArray) more = g_array_new(false, false, sizeof(uint16_t));

	for (unsigned i = 0; i < vports->len; i++) {
		const struct key_list *list =
			grants_keys(grants, ((const struct vport *)vports->pdata[i])->id);

		g_array_append_vals(more, list->keys, list->count);
	}
	revise(grants, peer,
	       key_list_extend(grants_keys(grants, host), (void *)more->data, more->len, 0,
			       basis->fabric->dialect),
	       NULL, NO_PORT);
}

/* Each once, as a set. */
static GHashTable *set_of(const port_id *ids, unsigned count, port_id (*map)(port_id id))
{
	GHashTable *set = g_hash_table_new(NULL, NULL);

	for (unsigned i = 0; i < count; i++)
		g_hash_table_add(set, GUINT_TO_POINTER(map ? map(ids[i]) : ids[i]));
	return set;
}

static void revise_endpoints(struct grants *grants, const struct grant_basis *basis, void **ids,
			     unsigned count)
{
	struct fabric *few = fabric_new(basis->fabric->dialect);
	struct grant_basis small = { basis->policy, basis->tenants, few, NULL, NO_PORT };
	g_autofree port_id *stand_ins = g_new(port_id, count);

	for (unsigned i = 0; i < count; i++) {
		stand_ins[i] = add_endpoint(few, basis, GPOINTER_TO_UINT(ids[i]));
		if (GPOINTER_TO_UINT(ids[i]) == basis->own_port)
			small.own_port = stand_ins[i];
	}
	struct grants *theirs = grants_of_ports(&small);

	for (unsigned i = 0; i < count; i++) {
		port_id id = GPOINTER_TO_UINT(ids[i]);

		if (stand_ins[i] == NO_PORT)
			trie_put(&grants->revisions[is_vport(id)], id, NULL);
		else
			revise(grants, id,
			       with_kept_keys(grants_keys(theirs, stand_ins[i]),
					      vports_find(basis->vports, id), few->dialect),
			       theirs, stand_ins[i]);
	}
	shared_release(theirs);
	shared_release(few);
}

void grant_revisions(struct grants *grants, const struct grant_basis *basis,
		     const port_id *endpoints, unsigned count)
{
	if (!count)
		return;
	g_autoptr(GHashTable) each = set_of(endpoints, count, NULL);
	g_autoptr(GHashTable) each_host = set_of(endpoints, count, endpoint_host);
	unsigned id_count, host_count;
	g_autofree void **ids = g_hash_table_get_keys_as_array(each, &id_count);
	g_autofree void **hosts = g_hash_table_get_keys_as_array(each_host, &host_count);

	revise_endpoints(grants, basis, ids, id_count);
	for (unsigned i = 0; i < host_count; i++)
		revise_switch_port(grants, basis, GPOINTER_TO_UINT(hosts[i]));
}

struct grants *grants_revise(const struct grants *old, const struct grant_basis *basis,
			     const port_id *endpoints, unsigned count)
{
	struct grants *grants = grants_copy(old);

	if (basis->policy != old->policy) {
		shared_release(grants->policy);
		grants->policy = shared_hold(basis->policy);
		grant_groups(grants);
	}
	grant_revisions(grants, basis, endpoints, count);
	return grants;
}

bool grants_are_akin(const struct grants *a, const struct grants *b)
{
	return a->arena == b->arena;
}

struct comparison {
	const struct grants *before, *after;
	GArray *changed;
};

bool key_list_equal(const struct key_list *a, const struct key_list *b)
{
	return a->count == b->count && a->index0_claimed == b->index0_claimed &&
	       !memcmp(a->fixed, b->fixed, sizeof(a->fixed)) &&
	       !memcmp(a->keys, b->keys, a->count * sizeof(uint16_t));
}

static void compare_port(void *context, uint64_t id, const void *before G_GNUC_UNUSED,
			 const void *after G_GNUC_UNUSED)
{
	const struct comparison *comparison = context;

	if (!key_list_equal(grants_keys(comparison->before, id),
			    grants_keys(comparison->after, id)))
		g_array_append_vals(comparison->changed, &(port_id){ id }, 1);
}

void grants_compare(const struct grants *before, const struct grants *after, GArray *changed)
{
	struct comparison comparison = { before, after, changed };

	if (grants_are_akin(before, after))
		trie_compare(before->revisions[false], after->revisions[false], compare_port,
			     &comparison);
	else
		for (port_id port = 0; port < MAX(before->port_count, after->port_count); port++)
			compare_port(&comparison, port, NULL, NULL);
	trie_compare(before->revisions[true], after->revisions[true], compare_port, &comparison);
}
