/* opensm.conf, upstream's or NVIDIA's: a name and a value on each line. */
#include "ib/base/time.h"
#include "ib/name_map.h"
#include "sm/policy/import/opensm.h"

#define NULL_TEXT "(null)"

struct conversion {
	const char *name, *path;
	/* False if maism cannot do as OpenSM does. */
	bool (*convert)(struct draft *draft, const struct conversion *how,
			const struct opensm_option *option);
	uint64_t scale;
	const char *their_default; /* a value that says nothing of the site's wishes */
	uint64_t their_max; /* OpenSM passes over a larger number; 0 is the largest of all */
};

static bool read_number(struct draft *draft, const struct conversion *how,
			const struct opensm_option *option, uint64_t *number)
{
	if (opensm_number(option->value, number) && *number <= (how->their_max ?: UINT64_MAX))
		return true;
	draft_lose(draft, option->place, false,
		   "%s has no valid value, so it is skipped, as by OpenSM", option->name);
	return false;
}

static bool set(struct draft *draft, const struct conversion *how, uint64_t number)
{
	return draft_number(draft->policy, &policy_section, how->path, number);
}

static bool set_nearest(struct draft *draft, const struct conversion *how,
			const struct opensm_option *option, uint64_t wish)
{
	const struct setting *setting = schema_find(&policy_section, how->path);
	uint64_t nearest = CLAMP(wish, setting->min, setting->max);

	if (nearest != wish)
		draft_lose(draft, option->place, false, "%s is out of maism's range, so %s is %s",
			   option->name, how->path, value_format(setting->type, nearest).text);
	return set(draft, how, nearest);
}

static bool exact(struct draft *draft, const struct conversion *how,
		  const struct opensm_option *option)
{
	uint64_t value;

	return !read_number(draft, how, option, &value) || set(draft, how, value);
}

static bool tuning(struct draft *draft, const struct conversion *how,
		   const struct opensm_option *option)
{
	uint64_t value;

	return !read_number(draft, how, option, &value) ||
	       set_nearest(draft, how, option, MIN(value, UINT32_MAX) * (how->scale ?: 1));
}

/* Here 0 means no limit. */
static bool limit(struct draft *draft, const struct conversion *how,
		  const struct opensm_option *option)
{
	uint64_t value;

	return opensm_number(option->value, &value) && !value ?
		       set_nearest(draft, how, option, UINT64_MAX) :
		       tuning(draft, how, option);
}

static bool lifetime(struct draft *draft, const struct conversion *how,
		     const struct opensm_option *option)
{
	uint64_t code;

	return !read_number(draft, how, option, &code) ||
	       set(draft, how, CLAMP(code, 1, LIFETIME_NEVER));
}

static bool vl_code(struct draft *draft, const struct conversion *how,
		    const struct opensm_option *option)
{
	uint64_t code;

	return !read_number(draft, how, option, &code) || !code ||
	       set(draft, how, code >= 5 ? 15 : 1 << (code - 1));
}

static bool secret(struct draft *draft, const struct conversion *how,
		   const struct opensm_option *option)
{
	uint64_t key;

	return !read_number(draft, how, option, &key) ||
	       draft_number(draft->secrets, &secrets_section, how->path, key);
}

static bool name_map(struct draft *draft, const struct conversion *how,
		     const struct opensm_option *option)
{
	g_autofree char *path = g_canonicalize_filename(option->value, NULL);
	struct error err;
	struct name_map *map =
		g_file_test(path, G_FILE_TEST_IS_REGULAR) ? name_map_load(path, &err) : NULL;

	if (map)
		draft_put(draft->policy, how->path, json_string(path));
	else
		draft_lose(draft, option->place, false,
			   "%s is not carried over, since %.256s cannot be read here: once it can, "
			   "name it in %s",
			   option->name, path, how->path);
	shared_release(map);
	return true;
}

static bool guid_list(struct draft *draft, const struct conversion *how,
		      const struct opensm_option *option)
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
	if (json_array_size(list))
		draft_put(draft->policy, how->path, json_incref(list));
	return true;
}

static bool is_true(const struct opensm_option *option)
{
	return option && strcmp(option->value, "TRUE") == 0;
}

static bool no_enforcement(struct draft *draft, const struct conversion *how,
			   const struct opensm_option *option)
{
	return !is_true(option) || set(draft, how, false);
}

static bool enforcement(struct draft *draft, const struct conversion *how,
			const struct opensm_option *option)
{
	if (strcmp(option->value, "off") == 0)
		return set(draft, how, false);
	draft_lose(draft, option->place, false, "partitions will be enforced in both directions");
	return true;
}

/* 0 leaves adapters alone, 1 disables virtual ports, and 2 enables them. */
static bool virtualization(struct draft *draft, const struct conversion *how,
			   const struct opensm_option *option)
{
	uint64_t mode;

	return !read_number(draft, how, option, &mode) || mode < 2 || set(draft, how, true);
}

static bool routing_engine(struct draft *draft, G_GNUC_UNUSED const struct conversion *how,
			   const struct opensm_option *option)
{
	g_auto(GStrv) engines = g_strsplit_set(option->value, ", ", 0);

	for (char **engine = engines; *engine; engine++) {
		if (matches_any(OPENSM_ADAPTIVE_ENGINES, *engine))
			continue;
		if (matches_any("lash dfsssp nue torus-2QoS", *engine))
			draft_lose(
				draft, option->place, false,
				"routing_engine %s may choose lanes by SL: maism uses up to two, "
				"chosen by the turn, so that any SL is free of deadlock",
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
		       const struct opensm_option *option)
{
	bool matters = how->scale == SOURCE_PARTITIONS || draft->opensm.qos;

	if (matters && !draft->request->sources[how->scale].text)
		draft_lose(draft, option->place, g_file_test(option->value, G_FILE_TEST_EXISTS),
			   "%s is not read: if %.256s exists, give it with %s", option->name,
			   option->value, how->path);
	return true;
}

static const struct conversion conversions[] = {
	{ "guid", "manager.port_guid", exact, .their_default = "0" },
	{ "sm_priority", "manager.priority", exact, .their_max = 15 },
	{ "allowed_sm_guids", "manager.allowed", guid_list, .their_default = NULL_TEXT },
	{ "node_name_map_name", "manager.node_name_map", name_map, .their_default = NULL_TEXT },
	{ "subnet_prefix", "subnet.prefix", .convert = exact },
	{ "lmc", "subnet.lmc", exact, .their_max = 7 },
	{ "max_op_vls", "subnet.max_vls", vl_code, .their_max = UINT8_MAX },
	{ "max_neighbor_mtu", "subnet.max_mtu", exact, .their_default = "0", .their_max = 5 },
	{ "subnet_timeout", "subnet.timeout", exact, .their_max = 31 },
	{ "packet_life_time", "subnet.switch_lifetime", lifetime, .their_default = "18" },
	{ "head_of_queue_lifetime", "subnet.head_of_queue_lifetime", lifetime,
	  .their_default = "18" },
	{ "leaf_head_of_queue_lifetime", "subnet.host_head_of_queue_lifetime", lifetime,
	  .their_default = "16" },
	{ "vl_stall_count", "subnet.vl_stall_count", .convert = tuning },
	{ "local_phy_errors_threshold", "subnet.physical_error_threshold", .convert = tuning },
	{ "overrun_errors_threshold", "subnet.overrun_threshold", .convert = tuning },
	{ "no_partition_enforcement", "subnet.enforce_partitions", .convert = no_enforcement },
	{ "part_enforce", "subnet.enforce_partitions", enforcement, .their_default = "both" },
	{ "virt_enabled", "subnet.virtual_ports", virtualization, .their_max = 2 },
	{ "sweep_interval", "sweep.interval", limit, .scale = SECONDS(1) },
	{ "max_wire_smps", "sweep.window", limit, .their_default = "4" },
	{ "max_wire_smps_per_device", "sweep.per_device", tuning, .their_default = "0" },
	{ "transaction_timeout", "sweep.timeout", tuning, MILLISECONDS(1), .their_default = "200" },
	{ "transaction_retries", "sweep.retries", tuning, .their_default = "3" },
	{ "routing_engine", NULL, routing_engine, .their_default = NULL_TEXT },
	{ "routing_threads_num", "routing.threads", .convert = tuning },
	{ "perfmgr_sweep_time_s", "pm.interval", tuning, SECONDS(1), .their_default = "180" },
	{ "sa_etm_max_num_mcgs", "sa.groups_per_port", tuning, .their_default = "0" },
	{ "sa_etm_max_num_srvcs", "sa.services_per_port", tuning, .their_default = "0" },
	{ "sa_etm_max_num_event_subs", "sa.subscriptions_per_port", tuning, .their_default = "0" },
	{ "m_key_protection_level", "keys.m_key_level", .convert = tuning },
	{ "m_key_lease_period", "keys.m_key_lease", tuning, .scale = SECONDS(1) },
	{ "m_key", "m_key", secret, .their_default = "0" },
	{ "sm_key", "sm_key", secret, .their_default = "1" },
	{ "sa_key", "sa_key", .convert = secret },
	{ "partition_config_file", "--partitions", named_file, SOURCE_PARTITIONS,
	  .their_default = NULL_TEXT },
	{ "qos_policy_file", "--qos-policy", named_file, SOURCE_QOS_POLICY,
	  .their_default = NULL_TEXT },
};

static bool is_their_default(const struct conversion *how, const char *value)
{
	uint64_t given, theirs;

	return how->their_default &&
	       (strcmp(value, how->their_default) == 0 ||
		(opensm_number(value, &given) && opensm_number(how->their_default, &theirs) &&
		 given == theirs));
}

static const struct conversion *conversion_of(const struct opensm_option *option)
{
	for (size_t i = 0; i < G_N_ELEMENTS(conversions); i++)
		if (strcmp(conversions[i].name, option->name) == 0)
			return &conversions[i];
	return NULL;
}

/* Such a line leaves an earlier one in force. */
static bool lacks_its_number(const struct opensm_option *option)
{
	const struct conversion *how = conversion_of(option);
	uint64_t number;

	return how && !opensm_number(option->value, &number) &&
	       (how->convert == exact || how->convert == tuning || how->convert == limit ||
		how->convert == lifetime || how->convert == vl_code || how->convert == secret ||
		how->convert == virtualization);
}

static bool convert(struct draft *draft, const struct opensm_option *option)
{
	const struct conversion *how = conversion_of(option);

	if (how)
		return is_their_default(how, option->value) || how->convert(draft, how, option);
	if (!opensm_table(draft, option))
		opensm_leftover(draft, option);
	return true;
}

/* False unless the line is a name in lower case, and after a blank its value. */
static bool add_option(GArray *options, GStringChunk *strings, char *line, struct place place)
{
	size_t length = strspn(line, G_CSET_a_2_z G_CSET_DIGITS "_");
	char *value = line + length + strspn(line + length, " \t");

	if (!length || value == line + length || *value == '=')
		return false;
	if (strlen(value) > 1 && strchr("\"'", *value) && value[strlen(value) - 1] == *value) {
		value[strlen(value) - 1] = '\0';
		value++;
	}

	struct opensm_option option = { g_string_chunk_insert_len(strings, line, length),
					g_string_chunk_insert(strings, value), place };

	g_array_append_val(options, option);
	return true;
}

static void read_options(struct draft *draft, const char *text, GArray *options,
			 GStringChunk *strings)
{
	for (struct lines lines = { .rest = text }; lines_next(&lines);)
		if (!add_option(options, strings, lines.line, lines.place))
			draft_lose(
				draft, lines.place, false,
				"this line is skipped, as by OpenSM, which takes a name in lower "
				"case, a blank and a value");
	if (!options->len)
		faults_error(draft->faults, (struct place){ 0 },
			     "no line is a name and a value, so this is not an opensm.conf");
}

static void read_switches(struct draft *draft, GHashTable *latest)
{
	const struct opensm_option *qos = g_hash_table_lookup(latest, "qos");
	const struct opensm_option *validation =
		g_hash_table_lookup(latest, "ipoib_mcgroup_creation_validation");

	if (draft->opensm.qos && !is_true(qos))
		draft_lose(draft, qos ? qos->place : (struct place){ 0 }, false,
			   "this does not say \"qos TRUE\": leave --qos-policy out, unless OpenSM "
			   "runs with --qos");
	draft->opensm.qos |= is_true(qos);
	draft->opensm.any_mgid = validation && !is_true(validation);
	/* These limits hold only in that model. */
	if (!is_true(g_hash_table_lookup(latest, "sa_enhanced_trust_model")))
		for (size_t i = 0; i < G_N_ELEMENTS(conversions); i++)
			if (g_str_has_prefix(conversions[i].name, "sa_etm_"))
				g_hash_table_remove(latest, conversions[i].name);
}

static void take_option(struct draft *draft, struct opensm_option *option)
{
	if (g_ascii_strcasecmp(option->value, "true") == 0 && !is_true(option)) {
		draft_lose(draft, option->place, false,
			   "%s is off, as under OpenSM, which knows TRUE in capitals only",
			   option->name);
		option->value = "FALSE";
	}
	if (!convert(draft, option))
		draft_lose(draft, option->place, true,
			   "%s is not carried over: its value is not one that maism can use",
			   option->name);
}

static void finish_keys(struct draft *draft, GHashTable *latest)
{
	bool has_keys = draft->request->sources[SOURCE_GUID2MKEY].text;
	const struct opensm_option *per_port = g_hash_table_lookup(latest, "m_key_per_port");

	/* NVIDIA's m_key is then only the seed of each port's own key. */
	if (is_true(per_port)) {
		json_object_del(draft->secrets, "m_key");
		if (!has_keys)
			draft_lose(draft, per_port->place, true,
				   "each port has its own M_Key: give them with --guid2mkey");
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

static void convert_topology(struct draft *draft, GHashTable *latest)
{
	const struct opensm_option *file = g_hash_table_lookup(latest, "topo_config_file");

	if (!is_true(g_hash_table_lookup(latest, "topo_config_enabled")) || !file ||
	    strcmp(file->value, NULL_TEXT) == 0)
		return;
	draft_plan(draft, file->value, file->place);
	draft_put(draft->policy, "topology.enforce", json_pack("[ss]", "cables", "guids"));
}

void import_opensm_conf(struct draft *draft, const char *text)
{
	g_autoptr(GArray) options = g_array_new(FALSE, FALSE, sizeof(struct opensm_option));
	g_autoptr(GStringChunk) strings = g_string_chunk_new(4096);
	g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);

	read_options(draft, text, options, strings);
	for (unsigned i = 0; i < options->len; i++) {
		struct opensm_option *option = &g_array_index(options, struct opensm_option, i);

		if (!lacks_its_number(option))
			g_hash_table_insert(latest, (char *)option->name, option);
	}
	read_switches(draft, latest);
	for (unsigned i = 0; i < options->len && draft->faults->warnings <= FAULTS_LISTED_MAX;
	     i++) {
		struct opensm_option *option = &g_array_index(options, struct opensm_option, i);

		if (g_hash_table_lookup(latest, option->name) == option || lacks_its_number(option))
			take_option(draft, option);
	}
	if (draft->faults->warnings > FAULTS_LISTED_MAX)
		faults_error(draft->faults, (struct place){ 0 },
			     "more than %d settings are unknown, so this is not an opensm.conf",
			     FAULTS_LISTED_MAX);
	if (is_true(g_hash_table_lookup(latest, "congestion_control")))
		opensm_congestion(draft, &g_array_index(options, struct opensm_option, 0),
				  options->len);
	convert_topology(draft, latest);
	opensm_adaptive(draft, latest);
	finish_keys(draft, latest);
}
