#include "sm/policy/opening.h"

#include <errno.h>

#include "ib/names.h"
#include "sm/policy/file/dump.h"
#include "sm/policy/grants/grants.h"
#include "sm/policy/guards.h"

static bool is_tenant(const struct grants *grants, const struct fabric *fabric, port_id port)
{
	const struct key_list *list = grants_keys(grants, port);

	for (unsigned i = 0; node_of(fabric, port)->type == NODE_ADAPTER && i < list->count; i++)
		if (grants_partition_name(grants, list->keys[i]))
			return true;
	return false;
}

/* A key that all the hosts hold in full, or 0. */
static uint16_t common_key(const struct grants *grants, const GArray *hosts)
{
	const struct key_list *list = grants_keys(grants, g_array_index(hosts, port_id, 0));

	for (unsigned i = 0; i < list->count; i++) {
		unsigned full = 0;

		while (full < hosts->len &&
		       grants_membership(grants, g_array_index(hosts, port_id, full),
					 list->keys[i]) &
			       PKEY_FULL)
			full++;
		if (full == hosts->len)
			return list->keys[i];
	}
	return 0;
}

/* No accident writes one. The default partition does not count, since any sample file has it. */
static bool declares_a_new_partition(const struct grants *before, const struct grants *after)
{
	const struct policy *policy = grants_policy(after);

	for (unsigned i = 0; i < policy->partitions.count; i++) {
		uint16_t pkey = policy->partitions.at[i].pkey;

		if (pkey && pkey != PKEY_DEFAULT && pkey != grants_default_pkey(after) &&
		    !grants_partition_name(before, pkey))
			return true;
	}
	return false;
}

static uint16_t opening_key(const struct grants *before, const struct grants *after,
			    const struct fabric *fabric)
{
	g_autoptr(GArray) hosts = g_array_new(false, false, sizeof(port_id));

	for (port_id port = 0; port < fabric->port_count; port++)
		if (is_tenant(before, fabric, port))
			g_array_append_val(hosts, port);
	if (hosts->len < 2 || common_key(before, hosts) || declares_a_new_partition(before, after))
		return 0;
	return common_key(after, hosts);
}

/* Whether it names anything that `old` does not. Settings that are on or off name nothing. */
static bool adds_to(json_t *new, json_t *old)
{
	g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
	const char *key;
	json_t *value;
	size_t i;

	json_object_foreach(new, key, value)
		if (adds_to(value, json_object_get(old, key)))
			return true;
	json_array_foreach(old, i, value)
		g_hash_table_add(known, (void *)(json_string_value(value) ?: ""));
	json_array_foreach(new, i, value)
		if (json_is_string(value) &&
		    !g_hash_table_contains(known, json_string_value(value)))
			return true;
	return json_is_string(new) && !json_equal(new, old);
}

static bool adds_members(const struct policy *next, const struct policy *running)
{
	json_auto_t *new = policy_to_json(next), *old = policy_to_json(running);
	json_t *partitions = json_object_get(old, "partitions"), *partition;
	const char *name;

	json_object_foreach(json_object_get(new, "partitions"), name, partition) {
		json_t *before = json_object_get(partitions, name);

		if (adds_to(json_object_get(partition, "full"), json_object_get(before, "full")) ||
		    adds_to(json_object_get(partition, "limited"),
			    json_object_get(before, "limited")))
			return true;
	}
	return adds_to(json_object_get(new, "groups"), json_object_get(old, "groups")) ||
	       adds_to(json_object_get(json_object_get(new, "manager"), "allowed"),
		       json_object_get(json_object_get(old, "manager"), "allowed"));
}

/* A host to which `after` gives more than `before` does, in a way that `counts`. Or NO_PORT. */
static port_id find_gainer(const struct grants *before, const struct grants *after,
			   const struct fabric *fabric,
			   bool (*counts)(const struct grants *by, port_id port, uint16_t key),
			   const struct grants *by)
{
	for (port_id port = 0; port < fabric->port_count; port++) {
		const struct key_list *list = grants_keys(after, port);

		for (unsigned i = 0; node_of(fabric, port)->type == NODE_ADAPTER && i < list->count;
		     i++)
			if (list->keys[i] > grants_membership(before, port, list->keys[i]) &&
			    counts(by, port, list->keys[i]))
				return port;
	}
	return NO_PORT;
}

static bool is_declared(const struct grants *by, port_id port G_GNUC_UNUSED, uint16_t key)
{
	return grants_partition_name(by, key);
}

static bool is_given(const struct grants *by, port_id port, uint16_t key)
{
	return grants_membership(by, port, key) >= key;
}

static bool loses_an_m_key(const struct policy *next, const struct policy *running,
			   const struct fabric *fabric)
{
	const struct policy_secrets *old = &running->secrets;

	for (unsigned i = 0; !next->secrets.m_key_given && i < old->port_m_keys.count; i++) {
		uint64_t guid = old->port_m_keys.at[i].port_guid;

		if (!policy_m_key(next, guid) &&
		    (!fabric || fabric_find_port(fabric, guid) != NO_PORT))
			return true;
	}
	return old->m_key && !next->secrets.m_key_given;
}

static char *describe_opening(const struct policy *next, const struct policy *running,
			      const struct fabric *fabric, port_id own_port)
{
	if (loses_an_m_key(next, running, fabric))
		return g_strdup("gives no M_Key for ports that have one");
	if (running->topology.enforce.count && !next->topology.enforce.at)
		return g_strdup("no longer enforces a plan, and does not say `enforce: []`");
	if (!running->partitions.count)
		return NULL;
	if (!next->partitions.count)
		return g_strdup("declares no partitions, so every host would reach every other");
	if (running->subnet.enforce_partitions && !next->subnet.enforce_partitions)
		return g_strdup("turns subnet.enforce_partitions off, so any host could join any "
				"partition");
	if (!fabric)
		return NULL;
	/* Both go by the new names, so that a change of the name map is not mistaken for a cut. */
	struct fabric *renamed = fabric_copy(fabric);

	policy_name_nodes(next, renamed);
	struct grants *before = grants_make(running, renamed, own_port),
		      *after = grants_make(next, renamed, own_port);
	uint16_t key = opening_key(before, after, fabric);
	port_id gainer = find_gainer(before, after, fabric, is_declared, before);
	char *text = NULL;

	if (key)
		text = g_strdup_printf("makes the hosts of all partitions full members of \"%s\", "
				       "so each would reach every other",
				       grants_partition_name(after, key) ?: "management");
	else if (gainer != NO_PORT && !adds_members(next, running))
		text = g_strdup_printf("lets %s reach more hosts, only because lines are missing",
				       port_name(fabric, gainer).text);
	shared_release(renamed);
	shared_release(before);
	shared_release(after);
	return text;
}

port_id policy_find_regainer(const struct policy *next, const struct policy *running,
			     const struct policy *stale, const struct fabric *fabric,
			     port_id own_port)
{
	struct grants *before = grants_when_renamed(running, fabric, own_port);
	struct grants *after = grants_when_renamed(next, fabric, own_port);
	struct grants *also = grants_when_renamed(stale, fabric, own_port);
	port_id port = find_gainer(before, after, fabric, is_given, also);

	shared_release(before);
	shared_release(after);
	shared_release(also);
	return port;
}

int policy_check_opening(const struct policy *next, const struct policy *running,
			 const struct fabric *fabric, port_id own_port, struct error *err)
{
	g_autofree char *opening = describe_opening(next, running, fabric, own_port);

	if (!opening && fabric && policy_has_guards(next))
		opening = guards_describe_closing(next, running, fabric, own_port);
	return opening ? error_set(err, -EPERM,
				   "%s %s. Check that the file is whole; if this is meant, use "
				   "`maism reload --force`",
				   next->path, opening) :
			 0;
}
