/* The SL-to-VL and arbitration tables of opensm.conf. */
#include "sm/policy/import/opensm.h"

enum { VL_DISCARD = 15 };

static const struct {
	const char *prefix, *path;
} roles[] = {
	{ "qos_ca_", "qos.tables.hosts" },
	{ "qos_rtr_", "qos.tables.routers" },
	{ "qos_swe_", "qos.tables.switch_ports" },
	{ "qos_sw0_", "qos.tables.switch_port0" },
	{ "qos_", "qos.tables.all" },
};

/* OpenSM takes a number, or 0, and then skips one byte, whatever that is. */
static unsigned next_number(const char **text, unsigned modulus, bool *odd)
{
	char *end;
	uint64_t number = g_ascii_strtoull(*text, &end, 0);

	*odd |= number >= modulus || (**text && end == *text);
	*text = end + (*end != '\0');
	return (uint32_t)number % modulus;
}

static json_t *sl_to_vl(const char *text, bool *odd)
{
	json_t *list = json_array();

	for (unsigned sl = 0; sl < SL_COUNT; sl++)
		json_array_append_new(list, json_integer(next_number(&text, VL_DISCARD + 1, odd)));
	return list;
}

static json_t *arbitration(const char *text, bool *odd)
{
	json_t *list = json_array();

	while (*text && json_array_size(list) < ARBITRATION_MAX) {
		struct arbitration_entry entry;

		entry.vl = next_number(&text, VL_DISCARD, odd);
		entry.weight = next_number(&text, UINT8_MAX + 1, odd);
		json_array_append_new(list, type_arbitration.show(&entry));
	}
	return list;
}

static json_t *high_limit(const char *text, bool *odd)
{
	uint64_t limit;

	*odd = !opensm_number(text, &limit) || limit > UINT8_MAX;
	return *odd ? NULL : json_integer(limit);
}

static const struct {
	const char *theirs, *ours;
	json_t *(*read)(const char *text, bool *odd);
	const char *fallback;
} tables[] = {
	{ "sl2vl", "sl_to_vl", sl_to_vl, "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7" },
	{ "vlarb_high", "high", arbitration, "0:4" },
	{ "vlarb_low", "low", arbitration,
	  "0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4" },
	{ "high_limit", "high_limit", high_limit, "0" },
};

static void convert(struct draft *draft, const struct opensm_option *option, size_t role,
		    size_t table)
{
	g_autofree char *path = g_strconcat(roles[role].path, ".", tables[table].ours, NULL);
	bool odd = false;

	if (matches_any("-1 (null)", option->value))
		return;
	if (!draft->opensm.qos) {
		draft_lose(
			draft, option->place, false,
			"%s is not carried over, since OpenSM ignores it with QoS off: if it runs "
			"with --qos, add the line \"qos TRUE\"",
			option->name);
		return;
	}
	draft_put(draft->policy, path, tables[table].read(option->value, &odd));
	if (odd)
		draft_lose(draft, option->place, false,
			   "%s is not well formed, and is read as OpenSM reads it; see %s",
			   option->name, path);
}

bool opensm_table(struct draft *draft, const struct opensm_option *option)
{
	for (size_t role = 0; role < G_N_ELEMENTS(roles); role++) {
		if (!g_str_has_prefix(option->name, roles[role].prefix))
			continue;

		const char *name = option->name + strlen(roles[role].prefix);

		for (size_t table = 0; table < G_N_ELEMENTS(tables); table++) {
			if (strcmp(name, tables[table].theirs) != 0)
				continue;
			convert(draft, option, role, table);
			return true;
		}
	}
	return false;
}

void opensm_default_tables(struct draft *draft)
{
	json_t *all = draft_object(draft->policy, "qos.tables.all");
	bool odd = false;

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		if (!json_object_get(all, tables[i].ours))
			json_object_set_new(all, tables[i].ours,
					    tables[i].read(tables[i].fallback, &odd));
}
