/* The multicast groups that opa-fm makes in advance, each in the virtual fabric that it fits. */
#include "sm/policy/file/validate.h"
#include "sm/policy/import/opa_fm.h"

#define MGID(high, low) ((wide_id)(high) << 64 | (low))
#define IPV4(low) MGID(0xff12401b00000000, low)
#define IPV6(low) MGID(0xff12601b00000000, low)

enum { DEFAULT_MTU_BYTES = 2048, DEFAULT_RATE_MBPS = 25000, PKEY_SHIFT = 80, FAMILY_SIZE = 4 };
enum { MULTICAST_GROUPS_MAX = 64, MGIDS_MAX = 32 };

/* What a <MulticastGroup> without MGIDs stands for. A family is made whole or not at all. */
static const wide_id ip_families[][FAMILY_SIZE] = {
	{ IPV4(0xffffffff), IPV4(0x01), IPV4(0x16), IPV4(0xfb) },
	{ IPV6(0x01), IPV6(0x02), IPV6(0x16), IPV6(0xfb) },
};

struct multicast {
	const struct element *element;
	const char *fabric_name;
	uint16_t pkey;
	unsigned mtu, rate_mbps, sl, qkey, traffic_class, flow_label;
	GHashTable *made; /* the MGIDs of all groups so far, as text */
};

static bool lists(const struct virtual_fabric *fabric, wide_id mgid)
{
	for (unsigned i = 0; i < fabric->mgids.sets->len; i++) {
		const struct id_set *set = &g_array_index(fabric->mgids.sets, struct id_set, i);

		if ((mgid & set->mask) >= set->first && (mgid & set->mask) <= set->last)
			return true;
	}
	return false;
}

static bool carries(struct converter *c, const struct virtual_fabric *fabric, wide_id mgid)
{
	if (lists(fabric, mgid))
		return true;
	if (!fabric->mgids.unmatched)
		return false;
	for (struct virtual_fabric *other = c->fabrics; other < c->fabrics_end; other++)
		if (lists(other, mgid))
			return false;
	return true;
}

static bool fits(struct converter *c, const struct multicast *group,
		 const struct virtual_fabric *fabric, const wide_id *mgids, unsigned count)
{
	if ((*group->fabric_name && strcmp(group->fabric_name, fabric->name) != 0) ||
	    (group->pkey && group->pkey != fabric->pkey) || group->mtu > fabric->mtu ||
	    group->rate_mbps > fabric->rate_mbps ||
	    (group->sl != POLICY_UNSET && group->sl != fabric->qos->stated_multicast_sl))
		return false;
	for (unsigned i = 0; i < count; i++)
		if (!carries(c, fabric, mgids[i]))
			return false;
	return true;
}

static wide_id key_field(const struct virtual_fabric *fabric)
{
	return (wide_id)(fabric->pkey | PKEY_FULL) << PKEY_SHIFT;
}

static json_t *settings_of(const struct multicast *group, const struct virtual_fabric *fabric)
{
	const struct section *section = draft_section("partitions.broadcast");
	json_t *settings = json_object();

	draft_number(settings, section, "mtu", group->mtu);
	draft_number(settings, section, "rate", group->rate_mbps);
	draft_number(settings, section, "sl", fabric->qos->multicast_sl);
	draft_number(settings, section, "qkey", group->qkey);
	draft_number(settings, section, "traffic_class", group->traffic_class);
	draft_number(settings, section, "flow_label", group->flow_label);
	return settings;
}

/* An IP group takes these from its broadcast group, and the rest are 0 unless they are given. */
static void drop_implied(json_t *settings, const json_t *broadcast)
{
	for (const char *const *key = (const char *const[]){ "mtu", "rate", "qkey", NULL }; *key;
	     key++)
		if (json_equal(json_object_get(settings, *key), json_object_get(broadcast, *key)))
			json_object_del(settings, *key);
	for (const char *const *key = (const char *const[]){ "traffic_class", "flow_label", NULL };
	     *key; key++)
		if (!json_integer_value(json_object_get(settings, *key)))
			json_object_del(settings, *key);
}

static void make(struct converter *c, const struct multicast *group,
		 const struct virtual_fabric *fabric, wide_id mgid)
{
	const wide_id key_mask = (wide_id)UINT16_MAX << PKEY_SHIFT;
	uint64_t bytes[2] = { GUINT64_TO_BE(mgid >> 64), GUINT64_TO_BE(mgid) };
	bool ip = mgid_is_ip((uint8_t *)bytes);

	if (mgid >> 120 != 0xff ||
	    (ip && mgid & key_mask && (mgid & key_mask) != key_field(fabric))) {
		draft_lose(c->draft, group->element->place, true,
			   "an MGID here is left out: it must start with 0xff and, for IP, hold "
			   "the P_Key 0x%04x",
			   fabric->pkey | PKEY_FULL);
		return;
	}
	mgid |= ip ? key_field(fabric) : 0;
	bytes[0] = GUINT64_TO_BE(mgid >> 64);

	json_auto_t *text = type_mgid.show(bytes), *settings = settings_of(group, fabric);

	if (!g_hash_table_add(group->made, g_strdup(json_string_value(text))))
		return;
	if (mgid == (ip_families[0][0] | key_field(fabric))) {
		json_object_set(fabric->partition, "ipoib", json_true());
		json_object_set(fabric->partition, "broadcast", settings);
		return;
	}

	json_t *declared = json_pack("{sO}", "mgid", text);

	drop_implied(settings, ip ? json_object_get(fabric->partition, "broadcast") : NULL);
	json_object_update(declared, settings);
	json_array_append_new(draft_array(fabric->partition, "multicast"), declared);
}

static bool make_if_it_fits(struct converter *c, const struct multicast *group,
			    const struct virtual_fabric *fabric, const wide_id *mgids,
			    unsigned count)
{
	if (!fits(c, group, fabric, mgids, count))
		return false;
	for (unsigned i = 0; i < count && !fabric->standby; i++)
		make(c, group, fabric, mgids[i]);
	return true;
}

static bool add_ip_groups(struct converter *c, const struct multicast *group)
{
	wide_id mgids[FAMILY_SIZE];
	bool any = false;

	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		for (size_t family = 0; family < G_N_ELEMENTS(ip_families); family++) {
			for (unsigned i = 0; i < FAMILY_SIZE; i++)
				mgids[i] = ip_families[family][i] | key_field(fabric);
			any |= make_if_it_fits(c, group, fabric, mgids, FAMILY_SIZE);
		}
	return any;
}

static bool add_listed_groups(struct converter *c, const struct multicast *group)
{
	wide_id mgids[MGIDS_MAX];
	unsigned count = 0;
	struct id_set set;
	bool any = false;

	XML_EACH(element, group->element, "MGID")
		if (count == MGIDS_MAX)
			return !faults_error(c->draft->faults, element->place,
					     "a MulticastGroup may have %d MGIDs; split it",
					     MGIDS_MAX);
		else if (opa_id_set(c->draft, element, &set))
			mgids[count++] = set.first;
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		any |= make_if_it_fits(c, group, fabric, mgids, count);
	return any;
}

static void add_group(struct converter *c, const struct element *element, GHashTable *made)
{
	struct draft *draft = c->draft;
	const struct multicast group = {
		.element = element,
		.fabric_name = xml_text(element, "VirtualFabric"),
		.pkey = opa_pkey(draft, xml_find(element, "PKey")),
		.mtu = opa_mtu(draft, opa_either(element, "MTU"), mtu_code(DEFAULT_MTU_BYTES)),
		.rate_mbps = opa_rate(draft, opa_either(element, "Rate"), DEFAULT_RATE_MBPS),
		.sl = opa_number(draft, xml_find(element, "SL"), SL_COUNT - 1, POLICY_UNSET),
		.qkey = opa_number(draft, xml_find(element, "QKey"), UINT32_MAX, 0),
		.traffic_class = opa_number(draft, xml_find(element, "TClass"), UINT8_MAX, 0),
		.flow_label = opa_number(draft, xml_find(element, "FlowLabel"), 0xfffff, 0),
		.made = made,
	};

	opa_check_tags(draft, element,
		       "Create VirtualFabric PKey MTU MTU_Int Rate Rate_Int SL QKey FlowLabel "
		       "TClass MGID");
	if (!(xml_find(element, "MGID") ? add_listed_groups : add_ip_groups)(c, &group))
		draft_lose(
			draft, element->place, false,
			"this MulticastGroup is left out, since it fits no virtual fabric: check "
			"their applications, MaxMTU, MaxRate and SLs");
}

void opa_add_multicast(struct converter *c)
{
	g_autoptr(GHashTable) made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) groups = g_ptr_array_new();

	for (unsigned scope = 0; scope < SCOPE_COUNT; scope++) {
		const struct element *multicast = xml_find(c->scopes[scope], "Sm/Multicast");

		XML_EACH(element, multicast, "MulticastGroup")
			if (opa_flag(c->draft, element, "Create", true))
				g_ptr_array_add(groups, element);
	}
	if (groups->len > MULTICAST_GROUPS_MAX) {
		faults_error(c->draft->faults, c->scopes[SCOPE_INSTANCE]->place,
			     "there are more than %d MulticastGroups", MULTICAST_GROUPS_MAX);
		return;
	}
	/* Of two with one MGID the first holds, and those that list theirs go first. */
	for (unsigned implicit = 0; implicit < 2; implicit++)
		for (unsigned i = 0; i < groups->len; i++)
			if ((xml_find(groups->pdata[i], "MGID") == NULL) == implicit)
				add_group(c, groups->pdata[i], made);
}
