/* opa-fm's virtual fabrics that have one P_Key become one partition. */
#include "sm/policy/import/opa_fm.h"

/* A group with every node of a type, which ranks as other groups do. */
static char *group_of_type(struct converter *c, const char *type)
{
	json_t *groups = draft_object(c->draft->policy, "groups"), *group;
	json_auto_t *wanted = json_pack("{ss}", "type", type);
	g_autofree char *wish = g_strconcat("every-", type, NULL);
	const char *name;

	json_object_foreach(groups, name, group)
		if (json_equal(group, wanted))
			return g_strdup(name);

	char *fresh = draft_name(groups, wish, "group");

	json_object_set(groups, fresh, wanted);
	return fresh;
}

static bool holds_group(const json_t *names)
{
	for (size_t i = 0; i < json_array_size(names); i++)
		if (!matches_any("all hosts switches managers",
				 json_string_value(json_array_get(names, i))))
			return true;
	return false;
}

/* To opa-fm a full membership always wins, and here the most specific mention does. */
static void let_full_win(struct converter *c, const struct virtual_fabric *first, json_t *full,
			 json_t *limited)
{
	bool managers = opa_names_hold(limited, "managers") && !opa_names_hold(limited, "all");

	if (managers && holds_group(full))
		draft_lose(c->draft, first->element->place, false,
			   "the manager is now a limited member even if it is in a group that is "
			   "full: if so, add its port GUID to the full members");
	for (size_t i = 0; holds_group(limited) && i < json_array_size(full); i++) {
		const char *name = json_string_value(json_array_get(full, i));

		if (matches_any("hosts switches", name)) {
			g_autofree char *group = group_of_type(c, *name == 'h' ? "host" : "switch");

			json_array_set_new(full, i, json_string(group));
		}
	}
}

static void set_members(struct converter *c, const struct virtual_fabric *first)
{
	json_auto_t *full = json_array(), *members = json_array(), *limited = json_array();

	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		if (fabric->partition == first->partition) {
			opa_names_add(full, fabric->full);
			opa_names_add(members, fabric->members);
		}
	for (size_t i = 0; i < json_array_size(members); i++) {
		const char *name = json_string_value(json_array_get(members, i));

		if (!opa_names_hold(full, name) &&
		    !(strcmp(name, "managers") == 0 && opa_names_hold(full, "hosts")))
			draft_add_once(limited, name);
	}
	let_full_win(c, first, full, limited);
	if (json_array_size(full))
		json_object_set(first->partition, "full", full);
	if (json_array_size(limited))
		json_object_set(first->partition, "limited", limited);
}

struct virtual_fabric *opa_first_with(struct converter *c, uint16_t pkey)
{
	struct virtual_fabric *fabric = c->fabrics;

	while (fabric->standby || fabric->pkey != pkey)
		fabric++;
	return fabric;
}

/* Whether it brings ports to its key that a virtual fabric in between may have given another. */
static bool comes_late(struct converter *c, const struct virtual_fabric *fabric)
{
	json_auto_t *earlier = json_array();
	bool between = false;

	for (struct virtual_fabric *at = opa_first_with(c, fabric->pkey); at < fabric; at++)
		if (at->pkey == fabric->pkey)
			opa_names_add(earlier, at->members);
		else
			between |= !at->standby && at->pkey != PKEY_DEFAULT;
	for (size_t i = 0; between && i < json_array_size(fabric->members); i++)
		if (!opa_names_hold(earlier, json_string_value(json_array_get(fabric->members, i))))
			return true;
	return false;
}

/* opa-fm puts a port's first virtual fabric at index 0, and maism its lowest key. */
static void claim_index0(struct converter *c)
{
	uint16_t lowest_later = PKEY_DEFAULT;
	unsigned count = c->fabrics_end - c->fabrics;
	unsigned open = 0; /* those after one that has every port decide nothing */
	bool claim = false;

	while (open < count && (c->fabrics[open].pkey == PKEY_DEFAULT ||
				!opa_names_hold(c->fabrics[open].members, "all")))
		open++;
	for (unsigned i = count; i--;) {
		const struct virtual_fabric *fabric = &c->fabrics[i];

		if (fabric->standby || fabric->pkey == PKEY_DEFAULT)
			continue;
		if (i <= open && comes_late(c, fabric))
			draft_lose(
				c->draft, fabric->element->place, false,
				"this virtual fabric now ranks with the first that has the P_Key "
				"0x%04x, so its ports may get another key at index 0: compare "
				"with `opasaquery -o pkey`",
				fabric->pkey);
		if (opa_first_with(c, fabric->pkey) != fabric)
			continue;
		claim |= i <= open && fabric->pkey > lowest_later;
		lowest_later = MIN(lowest_later, fabric->pkey);
		if (claim)
			json_object_set(fabric->partition, "index0", json_true());
	}
}

void opa_add_partitions(struct converter *c)
{
	json_t *partitions = draft_object(c->draft->policy, "partitions");

	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++) {
		if (fabric->standby)
			continue;

		struct virtual_fabric *first = opa_first_with(c, fabric->pkey);

		if (first == fabric) {
			g_autofree char *name = draft_name(partitions, fabric->name, "partition");

			first->partition = json_pack("{so}", "pkey",
						     value_show_number(&type_pkey, fabric->pkey));
			json_object_set_new(partitions, name, first->partition);
			first->partition_name =
				json_object_iter_key(json_object_iter_at(partitions, name));
		}
		fabric->partition = first->partition;
		fabric->partition_name = first->partition_name;
	}
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		if (!fabric->standby && opa_first_with(c, fabric->pkey) == fabric)
			set_members(c, fabric);
	claim_index0(c);
}
