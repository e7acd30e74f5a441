/* opa-fm's virtual fabrics. Those with one P_Key become a partition, and each with QoS a class. */
#include "sm/core/json.h"
#include "sm/policy/import/opa_fm.h"
#include "sm/policy/pattern.h"

enum { FABRICS_MAX = 1024, INCLUDE_DEPTH_MAX = 32 };

/* Definitions by name, from both scopes. */
enum catalog { DEVICE_GROUPS, APPLICATIONS, QOS_GROUPS, CATALOG_COUNT };

static const char *const catalog_names[CATALOG_COUNT][2] = {
	[DEVICE_GROUPS] = { "DeviceGroups", "DeviceGroup" },
	[APPLICATIONS] = { "Applications", "Application" },
	[QOS_GROUPS] = { "QOSGroups", "QOSGroup" },
};

struct virtual_fabric {
	const struct element *element;
	uint64_t pkey;
	const char *partition_name;
	json_t *partition, *services;
	bool catches_all, carries_ip;
};

struct converter {
	struct draft *draft;
	GHashTable *catalogs[CATALOG_COUNT];
	GHashTable *group_names; /* of the device groups that have become groups */
	GHashTable *class_names; /* of the QoS groups that have become classes */
	struct virtual_fabric fabrics[FABRICS_MAX];
	unsigned count;
};

static const struct element *look_up(struct converter *c, enum catalog catalog,
				     const struct element *reference)
{
	const struct element *found =
		g_hash_table_lookup(c->catalogs[catalog], reference->text->str);

	if (!found)
		faults_error(c->draft->faults, reference->place, "no %s is named \"%.64s\"",
			     catalog_names[catalog][1], reference->text->str);
	return found;
}

/* Adds a definition and all that it includes to `found`, each once. */
static void gather(struct converter *c, enum catalog catalog, const struct element *reference,
		   GPtrArray *found, unsigned depth)
{
	const struct element *definition = look_up(c, catalog, reference);

	if (!definition || g_ptr_array_find(found, definition, NULL))
		return;
	if (depth == INCLUDE_DEPTH_MAX || found->len == FABRICS_MAX) {
		faults_error(c->draft->faults, reference->place,
			     "includes are nested too deeply or too widely here");
		return;
	}
	g_ptr_array_add(found, (void *)definition);
	XML_EACH(include, definition,
		 catalog == APPLICATIONS ? "IncludeApplication" : "IncludeGroup")
		gather(c, catalog, include, found, depth + 1);
}

static void add_description(struct converter *c, json_t *group, const struct element *element)
{
	const char *text = element->text->str;

	if (!*text || strstr(text, ":[") || !pattern_is_valid(text)) {
		draft_lose(c->draft, element->place, true,
			   "this NodeDesc is left out: a pattern cannot name ports, or hold a "
			   "stray bracket");
		return;
	}
	if (strchr(text, '?'))
		draft_lose(c->draft, element->place, false,
			   "\"?\" now stands for exactly one character");
	json_array_append_new(draft_array(group, "descriptions"), json_string(text));
}

/* The group for the GUIDs and descriptions that a device group lists itself, or "" if none. */
static const char *own_group(struct converter *c, const struct element *definition)
{
	json_auto_t *group = json_object();
	char *name = g_hash_table_lookup(c->group_names, definition);
	uint64_t guid;

	if (name)
		return name;
	for (const struct element *child = definition->first_child; child; child = child->next) {
		if (strcmp(child->name, "NodeDesc") == 0)
			add_description(c, group, child);
		else if (strcmp(child->name, "SystemImageGUID") == 0)
			draft_lose(c->draft, child->place, true,
				   "SystemImageGUID is left out: list its nodes' GUIDs");
		else if (!matches_any("NodeGUID PortGUID", child->name))
			continue;
		else if (!type_guid.parse(child->text->str, &guid))
			faults_error(c->draft->faults, child->place, "%s must be %s", child->name,
				     type_guid.expected);
		else
			json_array_append_new(draft_array(group, *child->name == 'N' ?
									 "node_guids" :
									 "port_guids"),
					      value_show_number(&type_guid, guid));
	}

	json_t *groups = draft_object(c->draft->policy, "groups");

	name = json_object_size(group) ? draft_name(groups, xml_text(definition, "Name"), "group") :
					 g_strdup("");
	if (*name)
		json_object_set(groups, name, group);
	g_hash_table_insert(c->group_names, (void *)definition, name);
	return name;
}

static void add_selection(struct converter *c, json_t *members, const struct element *element,
			  bool management)
{
	/* Only hosts that are allowed to manage ever get the full management key. */
	static const struct {
		const char *theirs, *ours;
		bool management_only;
	} selections[] = {
		{ "all", "all", false },
		{ "self", "managers", false },
		{ "fi", "hosts", false },
		{ "sw", "switches", false },
		{ "swe0", "switches", false },
		{ "allmgmtallowed", "all", true },
		{ "hfidirectconnect", NULL, true },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(selections); i++) {
		if (g_ascii_strcasecmp(element->text->str, selections[i].theirs) != 0 ||
		    (selections[i].management_only && !management))
			continue;
		if (selections[i].ours)
			draft_add_once(members, selections[i].ours);
		return;
	}
	draft_lose(c->draft, element->place, true,
		   "the selection \"%.64s\" is left out: list its ports in a group",
		   element->text->str);
}

static void add_members(struct converter *c, const struct virtual_fabric *fabric, const char *tag,
			const char *key)
{
	g_autoptr(GPtrArray) groups = g_ptr_array_new();
	json_t *members = draft_array(fabric->partition, key);

	XML_EACH(reference, fabric->element, tag)
		gather(c, DEVICE_GROUPS, reference, groups, 0);
	for (unsigned i = 0; i < groups->len; i++) {
		const struct element *definition = groups->pdata[i];

		if (*own_group(c, definition))
			draft_add_once(members, own_group(c, definition));
		for (const struct element *child = definition->first_child; child;
		     child = child->next)
			if (matches_any("Select NodeType", child->name))
				add_selection(c, members, child, fabric->pkey == PKEY_DEFAULT);
	}
}

static bool holds(const json_t *array, const char *text)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (strcmp(json_string_value(json_array_get(array, i)), text) == 0)
			return true;
	return false;
}

/* To opa-fm a full membership always wins, and here the most specific one does. */
static void settle_members(struct converter *c, const struct virtual_fabric *fabric)
{
	json_t *full = json_object_get(fabric->partition, "full");
	json_t *limited = json_object_get(fabric->partition, "limited");

	for (size_t i = json_array_size(limited); i--;) {
		const char *name = json_string_value(json_array_get(limited, i));

		if (holds(full, "all") || holds(full, name))
			json_array_remove(limited, i);
		else if (!matches_any("all hosts switches", name) &&
			 (holds(full, "hosts") || holds(full, "switches")))
			draft_lose(c->draft, fabric->element->place, false,
				   "the ports of \"%s\" are now limited members even if their type "
				   "is full",
				   name);
	}
	if (!json_array_size(full))
		json_object_del(fabric->partition, "full");
	if (!json_array_size(limited))
		json_object_del(fabric->partition, "limited");
}

static void add_service(struct converter *c, struct virtual_fabric *fabric,
			const struct element *element)
{
	g_auto(GStrv) halves = g_strsplit(element->text->len ? element->text->str : " ", "*", 2);
	struct policy_range range;
	uint64_t mask = UINT64_MAX;

	if (!type_range.read(halves[0], element->place, NULL, &range) ||
	    (halves[1] && !value_parse_number(halves[1], &mask))) {
		faults_error(c->draft->faults, element->place, "this is not a valid %s",
			     element->name);
	} else if (~mask & (~mask + 1)) {
		draft_lose(c->draft, element->place, false,
			   "this mask is left out, since it is not a range");
	} else if (!range.first && (range.last | ~mask) == UINT64_MAX) {
		fabric->catches_all = true;
	} else {
		range.last |= ~mask;
		json_array_append_new(fabric->services, type_range.show(&range));
	}
}

static void add_applications(struct converter *c, struct virtual_fabric *fabric)
{
	g_autoptr(GPtrArray) applications = g_ptr_array_new();

	XML_EACH(reference, fabric->element, "Application")
		gather(c, APPLICATIONS, reference, applications, 0);
	for (unsigned i = 0; i < applications->len; i++) {
		const struct element *application = applications->pdata[i];

		for (const struct element *child = application->first_child; child;
		     child = child->next) {
			g_autofree char *text = g_ascii_strdown(child->text->str, -1);

			if (g_str_has_prefix(child->name, "ServiceID"))
				add_service(c, fabric, child);
			fabric->catches_all |= strcmp(text, "unmatchedserviceid") == 0;
			fabric->carries_ip |= matches_any("Select MGID*", child->name) &&
					      matches_any("unmatchedmgid 0:0-* 0xff??401b*", text);
		}
	}
}

static const struct virtual_fabric *first_with(const struct converter *c, uint64_t pkey,
					       unsigned *count)
{
	const struct virtual_fabric *first = NULL;

	*count = 0;
	for (unsigned i = c->count; i--;) {
		if (c->fabrics[i].pkey == pkey) {
			first = &c->fabrics[i];
			++*count;
		}
	}
	return first;
}

static void add_partition(struct converter *c, struct virtual_fabric *fabric)
{
	json_t *partitions = draft_object(c->draft->policy, "partitions");
	unsigned count;

	if (!fabric->pkey) {
		uint64_t pkey = 1;

		while (first_with(c, pkey, &count))
			pkey++;
		fabric->pkey = pkey;
		draft_lose(
			c->draft, fabric->element->place, true,
			"this virtual fabric has no PKey, and gets 0x%04x: write down the one that "
			"`opareport -o vfinfo` shows",
			(unsigned)pkey);
	}

	const struct virtual_fabric *first = first_with(c, fabric->pkey, &count);

	if (first == fabric) {
		g_autofree char *name =
			draft_name(partitions, xml_text(fabric->element, "Name"), "partition");

		fabric->partition =
			json_pack("{so}", "pkey", value_show_number(&type_pkey, fabric->pkey));
		json_object_set_new(partitions, name, fabric->partition);
		fabric->partition_name =
			json_object_iter_key(json_object_iter_at(partitions, name));
	}
	fabric->partition = first->partition;
	fabric->partition_name = first->partition_name;
	add_members(c, fabric, "Member", "full");
	add_members(c, fabric, "LimitedMember",
		    xml_flag(fabric->element, "Security", false) ? "limited" : "full");
	settle_members(c, fabric);
	add_applications(c, fabric);
	if (json_array_size(fabric->services) && !fabric->catches_all &&
	    fabric->pkey != PKEY_DEFAULT)
		draft_lose(c->draft, fabric->element->place, false,
			   "a service ID no longer chooses the partition: this virtual fabric's "
			   "applications must ask for its P_Key, and any other may use it");
}

/* opa-fm puts a port's first virtual fabric at index 0, and maism its lowest key. */
static void claim_index0(struct converter *c)
{
	uint64_t lowest_later = PKEY_DEFAULT;
	bool claim = false;
	unsigned count;

	for (unsigned i = c->count; i--;) {
		const struct virtual_fabric *fabric = &c->fabrics[i];

		if (fabric->pkey == PKEY_DEFAULT || first_with(c, fabric->pkey, &count) != fabric)
			continue;
		claim |= fabric->pkey > lowest_later;
		lowest_later = MIN(lowest_later, fabric->pkey);
		if (claim)
			json_object_set(fabric->partition, "index0", json_true());
	}
}

static void copy_value(struct converter *c, const struct element *parent, const char *tag,
		       json_t *object, const char *section_path, const char *key)
{
	const struct element *element = xml_find(parent, tag);
	const struct section *section = draft_section(section_path);
	const struct value_type *type = schema_find(section, key)->type;
	uint64_t number;

	if (!element || g_ascii_strcasecmp(element->text->str, "unlimited") == 0)
		return;
	/* Three lanes of 25 Gb/s have no code of their own. */
	if (!type->parse(g_ascii_strcasecmp(element->text->str, "75g") ? element->text->str : "80G",
			 &number) ||
	    !draft_number(object, section, key, number))
		faults_error(c->draft->faults, element->place, "%s must be %s", tag,
			     type->expected);
}

static const char *add_class(struct converter *c, const struct virtual_fabric *fabric)
{
	const struct element *reference = xml_find(fabric->element, "QOSGroup");
	const struct element *qos = reference ? look_up(c, QOS_GROUPS, reference) : fabric->element;
	json_auto_t *class = json_object();

	copy_value(c, fabric->element, "MaxMTU", class, "qos.classes", "max_mtu");
	copy_value(c, fabric->element, "MaxRate", class, "qos.classes", "max_rate");
	if (reference ? !qos : !xml_flag(qos, "QOS", false)) {
		if (json_object_size(class))
			draft_lose(c->draft, fabric->element->place, false,
				   "MaxMTU and MaxRate are not carried over without QoS: give this "
				   "traffic a class");
		return "default";
	}
	if (g_hash_table_contains(c->class_names, qos))
		return g_hash_table_lookup(c->class_names, qos);
	if (xml_flag(qos, "HighPriority", false))
		json_object_set(class, "priority", json_true());
	else
		copy_value(c, qos, "Bandwidth", class, "qos.classes", "share");
	copy_value(c, qos, "BaseSL", class, "qos.classes", "sl");
	for (const struct element *child = qos->first_child; child; child = child->next)
		if (matches_any(
			    "PreemptRank FlowControlDisable HoqLife PktLifeTimeMult MulticastSL",
			    child->name) &&
		    strcmp(child->text->str, "0") != 0)
			draft_lose(c->draft, child->place, false,
				   "%s is not carried over: a class has an SL, and a share or "
				   "priority",
				   child->name);

	json_t *classes = draft_object(c->draft->policy, "qos.classes");
	char *name = draft_name(classes, xml_text(qos, "Name"), "class");

	json_object_set(classes, name, class);
	g_hash_table_insert(c->class_names, (void *)qos, name);
	return name;
}

/* There is always a default class, and it and every class without a share need 1%. */
static void leave_room(struct converter *c, json_t *classes)
{
	json_t *largest = NULL, *class;
	uint64_t total = !json_object_get(classes, "default"), most = 0, share;
	const char *name;

	json_object_foreach(classes, name, class) {
		if (!type_percent.parse(json_text_at(class, "share"), &share))
			share = !json_object_get(class, "priority");
		total += share;
		largest = share > most ? class : largest;
		most = MAX(most, share);
	}
	if (total <= 100 || total - 100 >= most)
		return;
	draft_number(largest, draft_section("qos.classes"), "share", most - (total - 100));
	draft_lose(c->draft, (struct place){ 0 }, false,
		   "the largest share is lowered by %u%%, to leave room for the default class",
		   (unsigned)total - 100);
}

/* Rules for services go before those for a whole partition. */
static void add_qos(struct converter *c)
{
	json_auto_t *by_service = json_array(), *by_partition = json_array();
	unsigned count;

	for (const struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics + c->count;
	     fabric++) {
		json_auto_t *rule = json_pack("{ss s[s]}", "class", add_class(c, fabric),
					      "partitions", fabric->partition_name);

		first_with(c, fabric->pkey, &count);
		if (count == 1 || fabric->catches_all || !json_array_size(fabric->services)) {
			if (strcmp(json_text_at(rule, "class"), "default") != 0)
				json_array_append(by_partition, rule);
		} else {
			json_object_set(rule, "service_ids", fabric->services);
			json_array_append(by_service, rule);
		}
	}
	if (!g_hash_table_size(c->class_names))
		return;
	json_array_extend(by_service, by_partition);
	draft_put(c->draft->policy, "qos.rules", json_incref(by_service));
	leave_room(c, draft_object(c->draft->policy, "qos.classes"));
}

static json_t *group_settings(struct converter *c, const struct element *group)
{
	static const char *const tags[][2] = {
		{ "MTU", "mtu" },
		{ "Rate", "rate" },
		{ "SL", "sl" },
		{ "QKey", "qkey" },
		{ "TClass", "traffic_class" },
		{ "FlowLabel", "flow_label" },
	};
	json_t *settings = json_object();

	for (size_t i = 0; i < G_N_ELEMENTS(tags); i++)
		copy_value(c, group, tags[i][0], settings, "partitions.broadcast", tags[i][1]);
	return settings;
}

static void set_broadcast(json_t *partition, json_t *settings)
{
	json_object_set(partition, "ipoib", json_true());
	json_object_set(partition, "broadcast", settings);
}

static void add_mgid(struct converter *c, json_t *partition, const struct element *element,
		     json_t *settings)
{
	g_auto(GStrv) halves = g_strsplit(element->text->str, ":", 2);
	uint64_t high, low;

	if (!halves[0] || !halves[1] || !value_parse_number(halves[0], &high) ||
	    !value_parse_number(halves[1], &low) || high >> 56 != 0xff) {
		faults_error(c->draft->faults, element->place, "this is not a multicast GID");
		return;
	}

	uint64_t mgid[2] = { GUINT64_TO_BE(high), GUINT64_TO_BE(low) };

	if (high >> 32 == 0xff12401b && low == UINT32_MAX) {
		set_broadcast(partition, settings);
		return;
	}

	json_t *group = json_pack("{so}", "mgid", type_mgid.show(mgid));

	json_object_update(group, settings);
	json_array_append_new(draft_array(partition, "multicast"), group);
}

/* A group without MGIDs stands for IPoIB's, in each virtual fabric that carries IP. */
static void add_multicast(struct converter *c, const struct element *group)
{
	json_auto_t *settings = group_settings(c, group);
	const char *name = xml_text(group, "VirtualFabric");
	bool listed = xml_find(group, "MGID");
	uint64_t pkey = 0;

	if (!type_pkey.parse(xml_text(group, "PKey"), &pkey))
		pkey = 0;
	for (const struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics + c->count;
	     fabric++) {
		if ((pkey && pkey != fabric->pkey) ||
		    (*name && strcmp(name, xml_text(fabric->element, "Name")) != 0) ||
		    (!fabric->carries_ip && !(listed && (pkey || *name))))
			continue;
		if (!listed && !json_object_get(fabric->partition, "ipoib"))
			set_broadcast(fabric->partition, settings);
		XML_EACH(mgid, group, "MGID")
			add_mgid(c, fabric->partition, mgid, settings);
		if (listed)
			return;
	}
}

static void add_fabric(struct converter *c, const struct element *element)
{
	const struct element *pkey = xml_find(element, "PKey");
	struct virtual_fabric fabric = { .element = element };

	if (!xml_flag(element, "Enable", true) || xml_flag(element, "Standby", false))
		return;
	if (c->count == FABRICS_MAX)
		faults_error(c->draft->faults, element->place,
			     "there are more than %d virtual fabrics", FABRICS_MAX);
	else if (pkey && !type_pkey.parse(pkey->text->str, &fabric.pkey))
		faults_error(c->draft->faults, pkey->place, "PKey must be %s", type_pkey.expected);
	else
		c->fabrics[c->count++] = fabric;
}

static void read_scope(struct converter *c, const struct element *scope)
{
	for (unsigned catalog = 0; catalog < CATALOG_COUNT; catalog++)
		XML_EACH(list, scope, catalog_names[catalog][0])
			XML_EACH(definition, list, catalog_names[catalog][1])
				g_hash_table_insert(c->catalogs[catalog],
						    (char *)xml_text(definition, "Name"),
						    definition);
	XML_EACH(list, scope, "VirtualFabrics")
		XML_EACH(element, list, "VirtualFabric")
			add_fabric(c, element);
}

void import_virtual_fabrics(struct draft *draft, struct element *const scopes[SCOPE_COUNT])
{
	g_autoptr(GHashTable) group_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) class_names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autofree struct converter *c = g_new0(struct converter, 1);

	c->draft = draft;
	c->group_names = group_names;
	c->class_names = class_names;
	for (unsigned catalog = 0; catalog < CATALOG_COUNT; catalog++)
		c->catalogs[catalog] = g_hash_table_new(g_str_hash, g_str_equal);
	for (unsigned scope = 0; scope < SCOPE_COUNT; scope++)
		read_scope(c, scopes[scope]);
	for (unsigned i = 0; i < c->count; i++) {
		c->fabrics[i].services = json_array();
		add_partition(c, &c->fabrics[i]);
	}
	claim_index0(c);
	add_qos(c);
	for (unsigned scope = SCOPE_COUNT; scope--;) {
		const struct element *multicast = xml_find(scopes[scope], "Sm/Multicast");

		XML_EACH(group, multicast, "MulticastGroup")
			if (xml_flag(group, "Create", true))
				add_multicast(c, group);
	}
	for (unsigned i = 0; i < c->count; i++)
		json_decref(c->fabrics[i].services);
	for (unsigned catalog = 0; catalog < CATALOG_COUNT; catalog++)
		g_hash_table_unref(c->catalogs[catalog]);
}
