/* The multicast groups of partitions.conf: those that OpenSM makes, with what it gives them. */
#include "sm/policy/file/validate.h"
#include "sm/policy/import/opensm.h"

enum { MTU_CODE_MAX = 5, SIGNATURE_SA = 0xa01b };

/* In OpenSM's order, which settles what an abbreviation means. */
static const struct {
	const char *name;
	size_t offset;
	uint64_t max; /* it skips a larger value; of the others it keeps the low bits */
	uint64_t mask;
} known_flags[] = {
	{ "mtu", offsetof(struct group_flags, mtu), UINT64_MAX, UINT32_MAX },
	{ "rate", offsetof(struct group_flags, rate), UINT64_MAX, UINT32_MAX },
	{ "scope", offsetof(struct group_flags, scopes), 15, 15 },
	{ "Q_Key", offsetof(struct group_flags, qkey), UINT64_MAX, UINT32_MAX },
	{ "TClass", offsetof(struct group_flags, traffic_class), UINT64_MAX, UINT8_MAX },
	{ "sl", offsetof(struct group_flags, sl), SL_COUNT - 1, SL_COUNT - 1 },
	{ "FlowLabel", offsetof(struct group_flags, flow_label), 0xfffff, 0xfffff },
};

static void set_flag(const struct opensm_groups *groups, struct group_flags *flags, size_t index,
		     const char *value)
{
	char *end = NULL;
	uint64_t number = value ? g_ascii_strtoull(value, &end, 0) : 0;
	bool clean = value && *value && !*end && number <= known_flags[index].mask;
	bool scope = known_flags[index].offset == offsetof(struct group_flags, scopes);
	bool strict = known_flags[index].max != UINT64_MAX && !scope;

	if (!value || number > known_flags[index].max || (strict && !clean) || (scope && !number)) {
		draft_lose(groups->draft, *groups->place, false,
			   "%s has no valid value, so it is skipped, as by OpenSM",
			   known_flags[index].name);
		return;
	}
	number &= known_flags[index].mask;
	if (!clean)
		draft_lose(groups->draft, *groups->place, false,
			   "%s is read as %" G_GUINT64_FORMAT ", as by OpenSM",
			   known_flags[index].name, number);
	if (scope)
		flags->scopes |= 1 << number;
	else
		memcpy((char *)flags + known_flags[index].offset, &number, sizeof(number));
}

void opensm_group_flag(const struct opensm_groups *groups, struct group_flags *flags,
		       const char *name, const char *value)
{
	struct suggestion suggestion = { .word = name };

	if (!*name)
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(known_flags); i++) {
		suggestion_offer(&suggestion, known_flags[i].name);
		if (opensm_abbreviates(name, known_flags[i].name)) {
			set_flag(groups, flags, i, value);
			return;
		}
	}
	suggestion_offer(&suggestion, "ipoib");
	suggestion_offer(&suggestion, "indx0");
	suggestion_offer(&suggestion, "defmember");
	draft_lose(groups->draft, *groups->place, false,
		   "the flag \"%.64s\" is skipped, as by OpenSM%s", name,
		   suggestion_text(&suggestion, ""));
}

static bool exists(const struct opensm_groups *groups, const uint8_t mgid[16])
{
	g_autoptr(GBytes) key = g_bytes_new_static(mgid, 16);

	return g_hash_table_contains(groups->mgids, key);
}

static void broadcast_mgid(unsigned pkey, unsigned scope, uint8_t mgid[16])
{
	multicast_mgid(&(struct policy_multicast){ .scope = scope }, pkey, mgid);
}

static bool is_broadcast(const uint8_t mgid[16], unsigned pkey, unsigned scope)
{
	uint8_t broadcast[16];

	broadcast_mgid(pkey, scope, broadcast);
	return memcmp(mgid, broadcast, sizeof(broadcast)) == 0;
}

static void leave_out(const struct opensm_groups *groups, const uint8_t mgid[16],
		      const char *reason)
{
	json_auto_t *shown = type_mgid.show(mgid);

	draft_lose(groups->draft, *groups->place, false,
		   "the group %s is not made, as under OpenSM: %s", json_string_value(shown),
		   reason);
}

static bool lacks_broadcast(const struct opensm_groups *groups, unsigned pkey,
			    const uint8_t mgid[16])
{
	unsigned scope = mgid[1] & 0xf;
	uint8_t broadcast[16];

	broadcast_mgid(pkey, scope, broadcast);
	return !groups->draft->opensm.any_mgid && mgid_is_ip(mgid) &&
	       !is_broadcast(mgid, pkey, scope) && !exists(groups, broadcast);
}

/* NULL if there is none. */
static const char *obstacle(const struct opensm_groups *groups, unsigned pkey,
			    const struct group_flags *flags, const uint8_t mgid[16])
{
	bool reserved = mgid[1] & 0xe0 || ((mgid[2] << 8 | mgid[3]) == SIGNATURE_SA &&
					   (mgid[1] & 0xf) == SCOPE_SUBNET);

	if (!flags->mtu || flags->mtu > MTU_CODE_MAX)
		return "mtu takes a code, from 1 for 256 bytes to 5 for 4096";
	if (flags->rate > UINT8_MAX || !rate_code_mbps(flags->rate))
		return "rate takes a code, such as 3 for 10 Gb/s";
	if (lacks_broadcast(groups, pkey, mgid))
		return "no broadcast group has its scope; is the flag ipoib missing?";
	if (reserved && !mgid_is_ip(mgid) && !groups->draft->opensm.any_mgid)
		return "its MGID is a reserved one";
	return NULL;
}

/* A broadcast group states everything, so that a predecessor's group cannot override it. */
static void write_group(json_t *group, const struct group_flags *flags, bool broadcast)
{
	const struct section *section = draft_section("partitions.broadcast");

	draft_number(group, section, "mtu", flags->mtu);
	draft_number(group, section, "rate", rate_code_mbps(flags->rate));
	draft_number(group, section, "sl", flags->sl);
	draft_number(group, section, "qkey", flags->qkey);
	if (broadcast || flags->traffic_class)
		draft_number(group, section, "traffic_class", flags->traffic_class);
	if (broadcast || flags->flow_label)
		draft_number(group, section, "flow_label", flags->flow_label);
	if (broadcast)
		draft_number(group, section, "scope", SCOPE_SUBNET);
}

/* Of two groups with one MGID, the first holds. */
static void make_group(const struct opensm_groups *groups, struct opensm_partition *partition,
		       const struct group_flags *flags, const uint8_t mgid[16])
{
	const char *reason = obstacle(groups, partition->pkey, flags, mgid);

	if (exists(groups, mgid))
		return;
	if (reason) {
		leave_out(groups, mgid, reason);
		return;
	}
	g_hash_table_add(groups->mgids, g_bytes_new(mgid, 16));
	if (is_broadcast(mgid, partition->pkey, SCOPE_SUBNET)) {
		json_object_set(partition->settings, "ipoib", json_true());
		write_group(draft_object(partition->settings, "broadcast"), flags, true);
		return;
	}

	json_t *group = json_pack("{so}", "mgid", type_mgid.show(mgid));

	write_group(group, flags, false);
	json_array_append_new(draft_array(partition->settings, "multicast"), group);
}

void opensm_add_broadcast(const struct opensm_groups *groups, struct opensm_partition *partition,
			  const struct group_flags *flags)
{
	struct group_flags own = *flags;
	uint8_t mgid[16];

	if (own.scopes & ~(1 << SCOPE_SUBNET))
		draft_lose(
			groups->draft, *groups->place, false,
			"as under OpenSM, scope holds for the mgid lines, and the broadcast group "
			"keeps to this subnet");
	own.qkey = own.qkey ?: IPOIB_QKEY;
	broadcast_mgid(partition->pkey, SCOPE_SUBNET, mgid);
	make_group(groups, partition, &own, mgid);
}

/* Returns whether a group waits for its broadcast group. */
static bool make_line(const struct opensm_groups *groups, const struct group_line *line,
		      bool may_wait)
{
	bool waits = false;
	uint8_t mgid[16];

	if (exists(groups, line->mgid))
		return false;
	memcpy(mgid, line->mgid, sizeof(mgid));
	for (unsigned scope = 1; scope < 16; scope++) {
		if (!((line->flags.scopes ?: 1 << SCOPE_SUBNET) & 1 << scope))
			continue;
		mgid[1] = (mgid[1] & 0xf0) | scope;
		if (may_wait && lacks_broadcast(groups, line->partition->pkey, mgid))
			waits = true;
		else
			make_group(groups, line->partition, &line->flags, mgid);
	}
	return waits;
}

void opensm_finish_groups(struct opensm_groups *groups)
{
	for (unsigned i = 0; i < groups->waiting->len; i++) {
		const struct group_line *line =
			&g_array_index(groups->waiting, struct group_line, i);

		groups->place = &line->place;
		make_line(groups, line, false);
	}
}

static const char *ip_obstacle(unsigned pkey, const struct group_flags *head,
			       const struct group_flags *own, const uint8_t mgid[16])
{
	unsigned held = mgid[4] << 8 | mgid[5];

	if (held && held != (pkey | PKEY_FULL) && !is_broadcast(mgid, PKEY_DEFAULT, SCOPE_SUBNET))
		return "its MGID holds another P_Key than its partition's, with the top bit set";
	if (own->mtu != head->mtu || own->rate != head->rate)
		return "an IP group must have the mtu and rate of its partition";
	return NULL;
}

void opensm_add_group(const struct opensm_groups *groups, struct opensm_partition *partition,
		      const struct group_flags *head, const char *text)
{
	g_auto(GStrv) parts = g_strsplit(*text ? text : " ", ",", 0);
	struct policy_multicast written = { 0 };
	struct group_flags own = *head;

	if (!type_mgid.read(g_strstrip(parts[0]), *groups->place, NULL, written.mgid)) {
		draft_lose(groups->draft, *groups->place, false,
			   "no group is made of \"%.64s\", since it is not %s", parts[0],
			   type_mgid.expected);
		return;
	}
	own.traffic_class = 0;
	for (char **part = parts + 1; *part; part++) {
		const char *value = opensm_split_pair(*part);

		opensm_group_flag(groups, &own, *part, value);
	}
	if (mgid_is_ip(written.mgid)) {
		const char *reason = ip_obstacle(partition->pkey, head, &own, written.mgid);

		if (reason) {
			leave_out(groups, written.mgid, reason);
			return;
		}
		own.qkey = own.qkey ?: IPOIB_QKEY;
	}

	struct group_line line = { partition, own, .place = *groups->place };

	multicast_mgid(&written, partition->pkey, line.mgid);
	if (make_line(groups, &line, true))
		g_array_append_val(groups->waiting, line);
}
