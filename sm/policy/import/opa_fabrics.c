/* Reads opa-fm's virtual fabrics, with their applications, and gives each the P_Key that it has. */
#include "sm/policy/import/opa_fm.h"

enum { DEFINITIONS_MAX = 2048, ID_SETS_MAX = 32768 };

#define QOS_TAGS                                                                                   \
	"BaseSL MulticastSL FlowControlDisable Bandwidth HighPriority PktLifeTimeMult "            \
	"PreemptRank HoqLife HoqLife_Int"

static const struct {
	const char *list, *item, *include, *tags;
} catalogs[CATALOG_COUNT] = {
	[DEVICE_GROUPS] = { "DeviceGroups", "DeviceGroup", "IncludeGroup",
			    "Name SystemImageGUID NodeGUID PortGUID NodeDesc IncludeGroup NodeType "
			    "Select" },
	[APPLICATIONS] = { "Applications", "Application", "IncludeApplication",
			   "Name ServiceID ServiceIDRange ServiceIDMasked MGID MGIDRange "
			   "MGIDMasked IncludeApplication Select" },
	[QOS_GROUPS] = { "QOSGroups", "QOSGroup", NULL, "Name Enable " QOS_TAGS },
};

const struct element *opa_look_up(struct converter *c, enum catalog catalog,
				  const struct element *reference)
{
	const struct element *found =
		g_hash_table_lookup(c->catalogs[catalog], reference->text->str);

	if (!found)
		faults_error(c->draft->faults, reference->place, "no %s%s is named \"%.64s\"",
			     catalog == QOS_GROUPS ? "enabled " : "", catalogs[catalog].item,
			     reference->text->str);
	return found;
}

GPtrArray *opa_gather(struct converter *c, enum catalog catalog, const struct element *parent,
		      const char *tag)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	GPtrArray *found = g_ptr_array_new();

	for (unsigned next = 0; parent; tag = catalogs[catalog].include) {
		XML_EACH(reference, parent, tag) {
			void *definition = (void *)opa_look_up(c, catalog, reference);

			if (definition && g_hash_table_add(seen, definition))
				g_ptr_array_add(found, definition);
		}
		parent = next < found->len ? found->pdata[next++] : NULL;
	}
	return found;
}

static void define(struct converter *c, enum catalog catalog, struct element *definition)
{
	const char *name = xml_text(definition, "Name");

	opa_check_tags(c->draft, definition, catalogs[catalog].tags);
	if (catalog == QOS_GROUPS && !opa_flag(c->draft, definition, "Enable", false))
		return;
	if (g_hash_table_size(c->catalogs[catalog]) == DEFINITIONS_MAX)
		faults_error(c->draft->faults, definition->place, "there are more than %d %s",
			     DEFINITIONS_MAX, catalogs[catalog].list);
	else if (!g_hash_table_insert(c->catalogs[catalog], (char *)name, definition))
		faults_error(c->draft->faults, definition->place,
			     "another %s is named \"%.64s\" too; rename one", definition->name,
			     name);
}

static void add_select(struct converter *c, struct virtual_fabric *fabric,
		       const struct element *element)
{
	g_autofree char *word = g_ascii_strdown(element->text->str, -1);

	if (strcmp(word, "unmatchedserviceid") == 0)
		fabric->services.unmatched = true;
	else if (strcmp(word, "unmatchedmgid") == 0)
		fabric->mgids.unmatched = true;
	else if (!matches_any("sa pm", word))
		faults_error(c->draft->faults, element->place,
			     "Select must be SA, PM, UnmatchedServiceID or UnmatchedMGID");
}

static void read_application(struct converter *c, struct virtual_fabric *fabric,
			     const struct element *application)
{
	struct id_set set;

	for (const struct element *child = application->first_child; child; child = child->next) {
		GArray *sets = *child->name == 'M' ? fabric->mgids.sets : fabric->services.sets;

		if (strcmp(child->name, "Select") == 0)
			add_select(c, fabric, child);
		else if (matches_any("ServiceID ServiceIDRange ServiceIDMasked MGID MGIDRange "
				     "MGIDMasked",
				     child->name) &&
			 opa_id_set(c->draft, child, &set))
			g_array_append_val(sets, set);
	}
}

static void read_applications(struct converter *c, struct virtual_fabric *fabric)
{
	g_autoptr(GPtrArray) applications =
		opa_gather(c, APPLICATIONS, fabric->element, "Application");

	for (unsigned i = 0; i < applications->len; i++)
		read_application(c, fabric, applications->pdata[i]);
	c->id_set_count += fabric->services.sets->len + fabric->mgids.sets->len;
	if (c->id_set_count > ID_SETS_MAX)
		faults_error(
			c->draft->faults, fabric->element->place,
			"the virtual fabrics list more than %d service IDs and MGIDs; use ranges",
			ID_SETS_MAX);
}

static void read_fabric(struct converter *c, const struct element *element)
{
	struct draft *draft = c->draft;

	opa_check_tags(draft, element,
		       "Name Enable Standby PKey Security Member LimitedMember Application MaxMTU "
		       "MaxRate QOSGroup QOS " QOS_TAGS);
	if (!xml_find(element, "Enable"))
		draft_lose(draft, element->place, false,
			   "this virtual fabric has no <Enable>, so it is off, as under opa-fm");
	if (!opa_flag(draft, element, "Enable", false) || draft->faults->errors)
		return;
	if (c->fabrics_end == c->fabrics + FABRICS_MAX) {
		faults_error(draft->faults, element->place,
			     "more than %d virtual fabrics are enabled", FABRICS_MAX);
		return;
	}

	struct virtual_fabric *fabric = c->fabrics_end++;

	*fabric = (struct virtual_fabric){
		.element = element,
		.name = xml_text(element, "Name"),
		.pkey = opa_pkey(draft, xml_find(element, "PKey")),
		.secure = opa_flag(draft, element, "Security", false),
		.standby = opa_flag(draft, element, "Standby", false),
		.mtu = opa_mtu(draft, xml_find(element, "MaxMTU"), UNCAPPED),
		.rate_mbps = opa_rate(draft, xml_find(element, "MaxRate"), UNCAPPED),
		.services.sets = g_array_new(FALSE, FALSE, sizeof(struct id_set)),
		.mgids.sets = g_array_new(FALSE, FALSE, sizeof(struct id_set)),
		.full = json_array(),
		.members = json_array(),
	};
	read_applications(c, fabric);
	if (fabric->standby)
		draft_lose(draft, element->place, false,
			   "this virtual fabric stands by, so it is left out: add a partition when "
			   "it is needed");
}

static void read_catalogs(struct converter *c, const struct element *scope)
{
	for (unsigned catalog = 0; catalog < CATALOG_COUNT; catalog++)
		XML_EACH(list, scope, catalogs[catalog].list) {
			opa_check_tags(c->draft, list, catalogs[catalog].item);
			XML_EACH(definition, list, catalogs[catalog].item)
				define(c, catalog, definition);
		}
}

static void read_fabrics(struct converter *c, const struct element *scope)
{
	XML_EACH(list, scope, "VirtualFabrics") {
		opa_check_tags(c->draft, list, "VirtualFabric");
		XML_EACH(element, list, "VirtualFabric")
			read_fabric(c, element);
	}
}

/* Without a <PKey>, each secure one takes the lowest that is free, and the others share one. */
static void assign_pkeys(struct converter *c)
{
	g_autofree bool *taken = g_new0(bool, PKEY_FULL);
	uint16_t next = 1, shared = 0;

	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		taken[fabric->pkey] = true;
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++) {
		if (fabric->pkey)
			continue;
		while (taken[next])
			next++;
		fabric->pkey = fabric->secure || !shared ? next++ : shared;
		shared = fabric->secure ? shared : fabric->pkey;
	}
}

static void convert(struct converter *c)
{
	bool any = false;

	assign_pkeys(c);
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++)
		if (!fabric->standby) {
			opa_read_members(c, fabric);
			any = true;
		}
	opa_assign_sls(c);
	if (c->draft->faults->errors)
		return;
	if (!any) {
		draft_lose(c->draft, c->scopes[SCOPE_INSTANCE]->place, true,
			   "no virtual fabric is enabled: opa-fm would not start, and this policy "
			   "lets every host reach every other");
		return;
	}
	opa_add_partitions(c);
	opa_add_classes(c);
	opa_add_rules(c);
	opa_add_multicast(c);
	opa_add_delay_mtu(c);
}

static void converter_free(struct converter *c)
{
	for (struct virtual_fabric *fabric = c->fabrics; fabric < c->fabrics_end; fabric++) {
		g_array_unref(fabric->services.sets);
		g_array_unref(fabric->mgids.sets);
		json_decref(fabric->full);
		json_decref(fabric->members);
	}
	for (struct qos_group *group = c->qos_groups; group < c->qos_end; group++)
		g_free(group->class_name);
	for (unsigned catalog = 0; catalog < CATALOG_COUNT; catalog++)
		g_hash_table_unref(c->catalogs[catalog]);
	json_decref(c->device_groups);
	g_free(c);
}

void import_virtual_fabrics(struct draft *draft, const struct element *const scopes[SCOPE_COUNT])
{
	struct converter *c = g_new0(struct converter, 1);

	c->draft = draft;
	c->scopes = scopes;
	c->fabrics_end = c->fabrics;
	c->qos_end = c->qos_groups;
	c->device_groups = json_object();
	for (unsigned catalog = 0; catalog < CATALOG_COUNT; catalog++)
		c->catalogs[catalog] = g_hash_table_new(g_str_hash, g_str_equal);
	for (unsigned scope = 0; scope < SCOPE_COUNT; scope++)
		read_catalogs(c, scopes[scope]);
	for (unsigned scope = 0; scope < SCOPE_COUNT; scope++)
		read_fabrics(c, scopes[scope]);
	if (!draft->faults->errors)
		convert(c);
	converter_free(c);
}
