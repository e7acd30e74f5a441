/* Reads an order from a command's arguments. */
#include "sm/policy/tenants/order.h"

#include <errno.h>

#include "ib/base/hostlist.h"
#include "sm/policy/file/values.h"
#include "sm/policy/tenants/records.h"

static int read_member(struct tenant_order *order, const char *text, bool limited,
		       struct error *err)
{
	uint64_t guid = member_guid(text);
	void *before;

	if (!guid && !host_name_is_valid(text))
		return error_set(err, -EINVAL,
				 "\"%.80s\" is no member. Give a port GUID of 16 hex digits, or a "
				 "host's name of at most %d letters, digits, '.', '-' and '_'",
				 text, MEMBER_NAME_MAX);
	struct member_name name = guid ? member_name_of_guid(guid) : member_name_of_host(text);

	if (g_hash_table_lookup_extended(order->members, name.text, NULL, &before) &&
	    GPOINTER_TO_INT(before) != limited)
		return error_set(err, -EINVAL, "%s is given as both full and limited; choose one",
				 name.text);
	g_hash_table_insert(order->members, g_strdup(name.text), GINT_TO_POINTER(limited));
	return 0;
}

/* `count` goes on over repeats, which cost as much. */
static int read_members(struct tenant_order *order, const json_t *list, bool limited,
			unsigned *count, struct error *err)
{
	const json_t *item;
	size_t i;

	if (list && !json_is_array(list))
		return error_set(err, -EINVAL, "members are given as a list");
	json_array_foreach(list, i, item) {
		if (!json_is_string(item))
			return error_set(err, -EINVAL, "each member is given as text");
		g_auto(GStrv) names = hostlist_expand(json_string_value(item), err);

		if (!names)
			return -EINVAL;
		if (!*names)
			return error_set(err, -EINVAL, "a member is empty; give a GUID or a host");
		if ((*count += g_strv_length(names)) > HOSTLIST_NAMES_MAX)
			return error_set(err, -EINVAL,
					 "one call names at most %d members; split it",
					 HOSTLIST_NAMES_MAX);
		for (char **name = names; *name; name++)
			if (read_member(order, *name, limited, err))
				return -EINVAL;
	}
	return 0;
}

static int read_wish(const json_t *arguments, const char *key, enum wish *wish, struct error *err)
{
	const json_t *value = json_object_get(arguments, key);

	*wish = !value ? WISH_NONE : json_is_true(value) ? WISH_YES : WISH_NO;
	return !value || json_is_boolean(value) ?
		       0 :
		       error_set(err, -EINVAL, "%s must be true or false", key);
}

/* Leaves 0 if it is not given. */
static int read_number(const json_t *arguments, const char *key, const struct value_type *type,
		       unsigned *number, struct error *err)
{
	const json_t *value = json_object_get(arguments, key);
	g_autofree char *literal = json_dumps(value, JSON_ENCODE_ANY);
	uint64_t parsed = 0;

	if (value && !type->parse(json_string_value(value) ?: literal, &parsed))
		return error_set(err, -EINVAL, "%s must be %s", key, type->expected);
	*number = parsed;
	return 0;
}

static int read_tenant(const json_t *arguments, struct tenant_order *order, struct error *err)
{
	const char *text = json_string_value(json_object_get(arguments, "partition")) ?: "";
	uint64_t named;
	unsigned pkey = 0;

	if (read_number(arguments, "pkey", &type_pkey, &pkey, err))
		return -EINVAL;
	order->pkey = pkey;
	if (value_is_name(text))
		g_strlcpy(order->name, text, sizeof(order->name));
	else if (type_pkey.parse(text, &named) && (!pkey || pkey == named))
		order->pkey = named;
	else
		return error_set(
			err, -EINVAL,
			"\"%.80s\" names no partition. Give one P_Key from 0x0001 to "
			"0x7ffe, or a name of at most %d letters, digits, '.', '-' and '_' "
			"that starts with a letter",
			text, TENANT_NAME_MAX);
	return 0;
}

static int read_action(const json_t *arguments, struct tenant_order *order, struct error *err)
{
	static const char *const actions[] = { "create", "add", "set", "remove", "delete" };
	const char *text = json_string_value(json_object_get(arguments, "action"));

	for (order->action = 0; order->action < G_N_ELEMENTS(actions); order->action++)
		if (g_strcmp0(actions[order->action], text) == 0)
			return 0;
	return error_set(err, -EINVAL, "the action must be create, add, set, remove or delete");
}

int tenant_order_read(const json_t *arguments, struct tenant_order *order, struct error *err)
{
	enum wish bounce, transient;
	unsigned count = 0;

	*order = (struct tenant_order){ .members = g_hash_table_new_full(g_str_hash, g_str_equal,
									 g_free, NULL) };
	if (read_action(arguments, order, err) || read_tenant(arguments, order, err) ||
	    read_wish(arguments, "index0", &order->index0, err) ||
	    read_wish(arguments, "ipoib", &order->ipoib, err) ||
	    read_wish(arguments, "bounce", &bounce, err) ||
	    read_wish(arguments, "transient", &transient, err) ||
	    read_number(arguments, "mtu", &type_mtu, &order->mtu, err) ||
	    read_number(arguments, "rate", &type_rate, &order->rate_mbps, err) ||
	    read_members(order, json_object_get(arguments, "members"), false, &count, err) ||
	    read_members(order, json_object_get(arguments, "limited"), true, &count, err))
		return -EINVAL;
	order->bounce = bounce == WISH_YES;
	order->transient = transient == WISH_YES;
	if (order->mtu && !tenant_mtu_is_valid(order->mtu))
		return error_set(err, -EINVAL, "a tenant's mtu is at most 4096");
	if (!count && (order->action == TENANT_ADD || order->action == TENANT_REMOVE))
		return error_set(err, -EINVAL, "name at least one member");
	if (count && order->action == TENANT_DELETE)
		return error_set(err, -EINVAL, "delete takes no members; use remove");
	return 0;
}

void tenant_order_clear(struct tenant_order *order)
{
	g_clear_pointer(&order->members, g_hash_table_unref);
}
