/* opensm.conf, upstream's or NVIDIA's: a name and a value on each line. */
#include "ib/base/time.h"
#include "sm/policy/import/draft.h"

struct option {
	const char *name, *value;
	struct place place;
};

struct conversion {
	const char *name, *path;
	bool (*convert)(struct draft *draft, const struct conversion *how,
			const struct option *option);
	uint64_t scale;
	const char *their_default; /* a value that says nothing of the site's wishes */
};

static bool parse_flag(const char *text, bool *flag)
{
	*flag = g_ascii_strcasecmp(text, "TRUE") == 0;
	return *flag || g_ascii_strcasecmp(text, "FALSE") == 0;
}

/* Numbers are read as C reads them, so a leading 0 means octal. */
static bool parse_number(const char *text, uint64_t *number)
{
	if (text[0] == '0' && g_ascii_isdigit(text[1]))
		return g_ascii_string_to_unsigned(text, 8, 0, UINT64_MAX, number, NULL);
	return value_parse_number(text, number);
}

static bool set(struct draft *draft, const struct conversion *how, uint64_t number)
{
	return draft_number(draft->policy, &policy_section, how->path, number);
}

static bool number(struct draft *draft, const struct conversion *how, const struct option *option)
{
	uint64_t value;

	return parse_number(option->value, &value) &&
	       !__builtin_mul_overflow(value, how->scale ?: 1, &value) && set(draft, how, value);
}

static bool time_code(struct draft *draft, const struct conversion *how,
		      const struct option *option)
{
	uint64_t code;

	return parse_number(option->value, &code) && code < 32 && set(draft, how, code);
}

static bool lifetime(struct draft *draft, const struct conversion *how, const struct option *option)
{
	uint64_t code;

	return parse_number(option->value, &code) &&
	       set(draft, how, CLAMP(code, 1, LIFETIME_NEVER));
}

static bool vl_code(struct draft *draft, const struct conversion *how, const struct option *option)
{
	uint64_t code;

	return parse_number(option->value, &code) && code &&
	       set(draft, how, code >= 5 ? 15 : 1 << (code - 1));
}

static bool mtu(struct draft *draft, const struct conversion *how, const struct option *option)
{
	uint64_t code;

	return parse_number(option->value, &code) && code <= 5 && set(draft, how, code);
}

static bool secret(struct draft *draft, const struct conversion *how, const struct option *option)
{
	uint64_t key;

	return parse_number(option->value, &key) &&
	       draft_number(draft->secrets, &secrets_section, how->path, key);
}

static bool path(struct draft *draft, const struct conversion *how, const struct option *option)
{
	draft_put(draft->policy, how->path, json_string(option->value));
	return true;
}

static bool guid_list(struct draft *draft, const struct conversion *how,
		      const struct option *option)
{
	g_auto(GStrv) words = g_strsplit_set(option->value, ", ", 0);
	json_auto_t *list = json_array();
	uint64_t guid;

	for (char **word = words; *word; word++) {
		if (**word && !type_guid.parse(*word, &guid))
			return false;
		if (**word)
			json_array_append_new(list, value_show_number(&type_guid, guid));
	}
	draft_put(draft->policy, how->path, json_incref(list));
	return true;
}

static bool no_enforcement(struct draft *draft, const struct conversion *how,
			   const struct option *option)
{
	bool off;

	return parse_flag(option->value, &off) && (!off || set(draft, how, false));
}

static bool enforcement(struct draft *draft, const struct conversion *how,
			const struct option *option)
{
	if (matches_any("in out", option->value))
		draft_lose(draft, option->place, false,
			   "partitions will be enforced in both directions");
	return matches_any("in out", option->value) ||
	       (strcmp(option->value, "off") == 0 && set(draft, how, false));
}

static bool routing_engine(struct draft *draft, G_GNUC_UNUSED const struct conversion *how,
			   const struct option *option)
{
	g_auto(GStrv) engines = g_strsplit_set(option->value, ", ", 0);

	for (char **engine = engines; *engine; engine++) {
		if (matches_any("ar_* dfp* kdor-hc", *engine))
			draft_lose(
				draft, option->place, true,
				"routing_engine %.32s is adaptive routing, which is not supported "
				"yet: routes will be static",
				*engine);
		else if (matches_any("lash dfsssp nue torus-2QoS", *engine))
			draft_lose(
				draft, option->place, false,
				"routing_engine %s may use several lanes: maism uses one, without "
				"deadlock, unless routing.lanes allows more",
				*engine);
		else if (**engine && !matches_any("minhop no_fallback", *engine))
			draft_lose(draft, option->place, false,
				   "routing_engine %.32s is not carried over: maism chooses its "
				   "router "
				   "from the fabric's shape",
				   *engine);
	}
	return true;
}

static bool named_file(struct draft *draft, const struct conversion *how,
		       const struct option *option)
{
	bool matters = how->scale == SOURCE_PARTITIONS || draft->qos;

	if (matters && !draft->request->sources[how->scale].text)
		draft_lose(draft, option->place, g_file_test(option->value, G_FILE_TEST_EXISTS),
			   "%s is not read: if %.256s exists, give it with %s", option->name,
			   option->value, how->path);
	return true;
}

#define NULL_TEXT "(null)"

static const struct conversion conversions[] = {
	{ "guid", "manager.port_guid", number, .their_default = "0" },
	{ "sm_priority", "manager.priority", .convert = number },
	{ "allowed_sm_guids", "manager.allowed", guid_list, .their_default = NULL_TEXT },
	{ "node_name_map_name", "manager.node_name_map", path, .their_default = NULL_TEXT },
	{ "subnet_prefix", "subnet.prefix", .convert = number },
	{ "lmc", "subnet.lmc", .convert = number },
	{ "max_op_vls", "subnet.max_vls", .convert = vl_code },
	{ "max_neighbor_mtu", "subnet.max_mtu", mtu, .their_default = "0" },
	{ "subnet_timeout", "subnet.timeout", .convert = time_code },
	{ "packet_life_time", "subnet.switch_lifetime", lifetime, .their_default = "18" },
	{ "head_of_queue_lifetime", "subnet.head_of_queue_lifetime", lifetime,
	  .their_default = "18" },
	{ "leaf_head_of_queue_lifetime", "subnet.host_head_of_queue_lifetime", lifetime,
	  .their_default = "16" },
	{ "vl_stall_count", "subnet.vl_stall_count", .convert = number },
	{ "local_phy_errors_threshold", "subnet.physical_error_threshold", .convert = number },
	{ "overrun_errors_threshold", "subnet.overrun_threshold", .convert = number },
	{ "no_partition_enforcement", "subnet.enforce_partitions", .convert = no_enforcement },
	{ "part_enforce", "subnet.enforce_partitions", enforcement, .their_default = "both" },
	{ "sweep_interval", "sweep.interval", number, .scale = SECONDS(1) },
	{ "max_wire_smps", "sweep.window", number, .their_default = "4" },
	{ "max_wire_smps_per_device", "sweep.per_device", number, .their_default = "0" },
	{ "transaction_timeout", "sweep.timeout", number, MILLISECONDS(1), "200" },
	{ "transaction_retries", "sweep.retries", number, .their_default = "3" },
	{ "routing_engine", NULL, routing_engine, .their_default = NULL_TEXT },
	{ "routing_threads_num", "routing.threads", .convert = number },
	{ "perfmgr_sweep_time_s", "pm.interval", number, SECONDS(1), "180" },
	{ "sa_etm_max_num_mcgs", "sa.groups_per_port", number, .their_default = "0" },
	{ "sa_etm_max_num_srvcs", "sa.services_per_port", number, .their_default = "0" },
	{ "sa_etm_max_num_event_subs", "sa.subscriptions_per_port", number, .their_default = "0" },
	{ "m_key_protection_level", "keys.m_key_level", .convert = number },
	{ "m_key_lease_period", "keys.m_key_lease", number, .scale = SECONDS(1) },
	{ "m_key", "m_key", .convert = secret },
	{ "sm_key", "sm_key", secret, .their_default = "1" },
	{ "sa_key", "sa_key", .convert = secret },
	{ "partition_config_file", "--partitions", named_file, SOURCE_PARTITIONS, NULL_TEXT },
	{ "qos_policy_file", "--qos-policy", named_file, SOURCE_QOS_POLICY, NULL_TEXT },
};

static const struct leftover leftovers[] = {
	{ "sharp_enabled", "0 1", "SHARP is not supported yet", true },
	{ "virt_enabled", "0 1", "mlx5 virtual ports are not supported yet", true },
	{ "tenants_policy_enabled", NULL, "write the tenants as partitions", true },
	{ "sm_inactive", NULL, "use `maism run --observe`", true },
	{ "disable_multicast", NULL, "multicast is always on", false },
	{ "event_plugin_name plugin_name", NULL, "there are no plug-ins", false },
	{ "congestion_control", NULL, "congestion control is left as it is", false },
	{ "mlnx_congestion_control", "0 1", "congestion control is left as it is", false },
	{ "allow_both_pkeys", NULL, "a port is either a full or a limited member", false },
	{ "master_sm_priority", "0", "a master keeps its own priority", false },
	{ "root_guid_file cn_guid_file io_guid_file ids_guid_file", NULL,
	  "maism finds the fabric's levels itself", false },
	{ "honor_guid2lid_file", NULL, "give the file with --guid2lid", false },
	{ "leaf_vl_stall_count", "7", "subnet.vl_stall_count holds for every port", false },
	{ "force_link_speed", "0 15", "link speeds are left as they are", false },
	{ "force_link_speed_ext", "0 31", "link speeds are left as they are", false },
	{ "force_link_speed_ext2", "0 7", "link speeds are left as they are", false },
	{ "force_link_width", "0 255", "link widths are left as they are", false },
	{ "fdr10", "0 1 255", "link speeds are left as they are", false },
	{ "sweep_on_trap use_mfttop keep_pkey_indexes", "true", "maism always does this", false },
	{ "max_rate_enum", "63", "give a QoS class a max_rate", false },
	{ "consolidate_ipv4_mask", "4294967295", "IPv4 groups have MLIDs of their own", false },
	{ "override_create_mcg_sl", "255", "a group has the SL that its creator asks for", false },
	{ "sa_pr_full_world_queries_allowed", "true", "sa.reply_size limits such queries", false },
	{ "sa_check_sgid_spoofing sa_enhanced_trust_model", NULL,
	  "the SA checks P_Keys and the SA key only", false },
	/* The details of features that have a row above. */
	{ "ar_* *_ar *_ar_* adv_routing_engine shield_mode pfrn_* hbf_* dfp_* virt_* *_virt_* "
	  "aguid_* sm_assign_guid_func cc_sw_* cc_ca_* cc_max_* ppcc_* *_key_lease_period "
	  "*_protect_bit* *_max_outstanding_mads sa_etm_* rtr_* enhanced_qos_vport0_* "
	  "fast_recovery_conf_file tenants_policy_file torus_config event_plugin_options",
	  "*", NULL, false },
	/* How OpenSM itself runs, logs, polls and computes: maism has its own ways. */
	{ "log_* *_log *_log_* *_logging* *dump* console* daemon exit_on_fatal single_thread "
	  "*_threads* max_msg_fifo_* max_wire_smps2 max_smps_timeout long_transaction_timeout "
	  "sminfo_polling_timeout polling_retry_number perfmgr* hm_* osm_stats_* enable_crashd "
	  "fsync_* use_ucast_cache nue_* use_optimized_* scatter_ports port_shifting connect_roots "
	  "*find_roots* updn_lid_* max_cas_on_spine calculate_missing_routes offsweep_* "
	  "enable_queries_during_routing force_heavy_sweep* max_seq_redisc m_key_lookup "
	  "consolidate_ipv6_snm_req *_validation validate_smps reports max_sa_reports_* drop_* "
	  "load_inform_info_from_sadb client_rereg_mode *_change_action *mepi* "
	  "mlnx_enhanced_link_enable max_topologies_per_sw auto_join_hca_wo_topo "
	  "enable_inc_mc_routing improved_lmc_* sweep_every_hup_signal standalone get_mft_tables "
	  "adaptive_timeout_sl_mask enable_vl_packing suppress_* babbling_port_policy",
	  "*", NULL, false },
	{ "prefix_routes_file", "(null) */prefix-routes.conf",
	  "the first router serves every prefix", false },
	{ "*", NULL, "maism has no such setting", false },
};

static const struct {
	const char *prefix, *path;
} table_kinds[] = {
	{ "qos_ca_", "qos.tables.hosts" },
	{ "qos_rtr_", "qos.tables.routers" },
	{ "qos_swe_", "qos.tables.switch_ports" },
	{ "qos_sw0_", "qos.tables.switch_port0" },
	{ "qos_", "qos.tables.all" },
};

/* Returns NULL unless every word is a value of that setting. */
static json_t *table_from(const char *key, const char *text)
{
	const struct setting *setting = schema_find(draft_section("qos.tables.all"), key);
	g_auto(GStrv) words = g_strsplit(text, ",", 0);
	json_auto_t *list = json_array();
	unsigned value;

	for (char **word = words; *word && json_array_size(list) < ARBITRATION_MAX; word++) {
		if (!*g_strstrip(*word))
			continue;
		if (!value_read(setting, *word, (struct place){ 0 }, NULL, &value))
			return NULL;
		json_array_append_new(list, value_show(setting, &value));
	}
	while (setting->type == &type_number && json_array_size(list) != SL_COUNT) {
		if (json_array_remove(list, SL_COUNT))
			json_array_append_new(list, json_integer(0));
	}
	return json_incref(list);
}

static bool convert_table(struct draft *draft, const struct option *option)
{
	size_t kind = 0;
	uint64_t limit;

	while (!g_str_has_prefix(option->name, table_kinds[kind].prefix))
		kind++;

	const char *name = option->name + strlen(table_kinds[kind].prefix);
	const char *key = strcmp(name, "sl2vl") == 0	  ? "sl_to_vl" :
			  strcmp(name, "vlarb_high") == 0 ? "high" :
			  strcmp(name, "vlarb_low") == 0  ? "low" :
							    "high_limit";
	g_autofree char *where = g_strconcat(table_kinds[kind].path, ".", key, NULL);

	if (matches_any("-1 " NULL_TEXT, option->value))
		return true;
	if (!draft->qos) {
		draft_lose(
			draft, option->place, false,
			"%s is not carried over, since OpenSM ignores it with QoS off: if it runs "
			"with --qos, add the line \"qos TRUE\"",
			option->name);
		return true;
	}
	if (strcmp(key, "high_limit") == 0)
		return parse_number(option->value, &limit) &&
		       draft_number(draft->policy, &policy_section, where, limit);

	json_t *table = table_from(key, option->value);

	draft_put(draft->policy, where, table);
	return table;
}

void import_opensm_default_tables(struct draft *draft)
{
	json_auto_t *defaults = json_pack(
		"{so so so si}", "sl_to_vl",
		table_from("sl_to_vl", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7"), "high",
		table_from("high", "0:4"), "low",
		table_from("low",
			   "0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4"),
		"high_limit", 0);

	json_object_update_missing(draft_object(draft->policy, "qos.tables.all"), defaults);
}

static bool is_their_default(const struct conversion *how, const char *value)
{
	uint64_t given, theirs;

	return how->their_default &&
	       (strcmp(value, how->their_default) == 0 ||
		(parse_number(value, &given) && parse_number(how->their_default, &theirs) &&
		 given == theirs));
}

static bool convert(struct draft *draft, const struct option *option)
{
	for (const struct conversion *how = conversions;
	     how < conversions + G_N_ELEMENTS(conversions); how++)
		if (strcmp(how->name, option->name) == 0)
			return is_their_default(how, option->value) ||
			       how->convert(draft, how, option);
	if (matches_any("qos_*sl2vl qos_*vlarb_high qos_*vlarb_low qos_*high_limit", option->name))
		return convert_table(draft, option);
	if (matches_any("event_plugin_name plugin_name", option->name) &&
	    strstr(option->value, "armgr"))
		draft_lose(draft, option->place, true,
			   "the armgr plug-in is adaptive routing, which is not supported yet");
	else if (!matches_any("qos m_key_per_port", option->name))
		draft_leftover(draft, leftovers, option->name, option->value, option->place);
	return true;
}

static void add_option(struct draft *draft, GArray *options, GStringChunk *strings, char *line,
		       struct place place)
{
	size_t length = strspn(line, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");
	char *value = line + length + strspn(line + length, "= \t");

	if (!length || (value == line + length && *value)) {
		faults_error(draft->faults, place,
			     "this is not a name and a value, as the lines of opensm.conf are");
		return;
	}
	if (strlen(value) > 1 && strchr("\"'", *value) && value[strlen(value) - 1] == *value) {
		value[strlen(value) - 1] = '\0';
		value++;
	}

	struct option option = { g_string_chunk_insert_len(strings, line, length),
				 g_string_chunk_insert(strings, value), place };

	if (strpbrk(option.name, G_CSET_A_2_Z))
		faults_error(draft->faults, place,
			     "OpenSM ignores a name with capitals; write it in lower case, or "
			     "remove it");
	else
		g_array_append_val(options, option);
}

static bool is_on(GHashTable *latest, const char *name)
{
	const struct option *option = g_hash_table_lookup(latest, name);
	bool on;

	return option && parse_flag(option->value, &on) && on;
}

static void finish_keys(struct draft *draft, GHashTable *latest)
{
	bool has_keys = draft->request->sources[SOURCE_GUID2MKEY].text;

	/* NVIDIA's m_key is then only the seed of each port's own key. */
	if (is_on(latest, "m_key_per_port")) {
		json_object_del(draft->secrets, "m_key");
		if (!has_keys)
			draft_lose(draft,
				   ((struct option *)g_hash_table_lookup(latest, "m_key_per_port"))
					   ->place,
				   true, "each port has its own M_Key: give them with --guid2mkey");
	}
	if (!has_keys && !json_object_get(draft->secrets, "m_key")) {
		json_object_del(draft->policy, "keys");
		return;
	}
	if (!g_hash_table_contains(latest, "m_key_protection_level"))
		draft_number(draft->policy, &policy_section, "keys.m_key_level", 0);
	if (!g_hash_table_contains(latest, "m_key_lease_period"))
		draft_number(draft->policy, &policy_section, "keys.m_key_lease", 0);
}

void import_opensm_conf(struct draft *draft, const char *text)
{
	g_autoptr(GArray) options = g_array_new(FALSE, FALSE, sizeof(struct option));
	g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
	g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);

	for (struct lines lines = { .rest = text }; lines_next(&lines);)
		add_option(draft, options, strings, lines.line, lines.place);
	for (unsigned i = 0; i < options->len; i++) {
		struct option *option = &g_array_index(options, struct option, i);

		g_hash_table_insert(latest, (char *)option->name, option);
	}
	draft->qos |= is_on(latest, "qos");
	for (unsigned i = 0; i < options->len && draft->faults->warnings <= FAULTS_LISTED_MAX;
	     i++) {
		const struct option *option = &g_array_index(options, struct option, i);

		if (g_hash_table_lookup(latest, option->name) == option && !convert(draft, option))
			draft_lose(
				draft, option->place, true,
				"%s is not carried over: its value is not one that maism can use",
				option->name);
	}
	if (draft->faults->warnings > FAULTS_LISTED_MAX)
		faults_error(draft->faults, (struct place){ 0 },
			     "more than %d settings are unknown, so this is not an opensm.conf",
			     FAULTS_LISTED_MAX);
	finish_keys(draft, latest);
}
