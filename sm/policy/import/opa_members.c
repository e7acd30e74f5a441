/* opa-fm's device groups, as the members and groups of a policy. */
#include "sm/policy/import/opa_fm.h"
#include "sm/policy/pattern.h"

enum { RANGE_DIGITS_MAX = 5 };

/* A group has one type, so descriptions that name ports need groups of their own. */
enum reach { REACH_NONE, REACH_SWITCHES, REACH_HOSTS, REACH_ALL };

struct bound {
	unsigned value, zeros, digits;
};

static bool take_bound(const char **text, char end, struct bound *bound)
{
	size_t width = strspn(++*text, G_CSET_DIGITS);

	bound->zeros = width > 1 ? strspn(*text, "0") : 0;
	bound->digits = width - bound->zeros;
	bound->value = g_ascii_strtoull(*text, NULL, 10);
	*text += width;
	return **text == end && bound->digits && bound->digits <= RANGE_DIGITS_MAX;
}

/* Steps from a '[' to its ']', if opa-fm takes what is between. */
static bool take_range(const char **text, struct bound *first, struct bound *last)
{
	return **text == '[' && take_bound(text, '-', first) && take_bound(text, ']', last) &&
	       first->value <= last->value &&
	       (first->digits != last->digits || first->zeros == last->zeros);
}

/* A range with zeros in front takes no number that is wider than its first. */
static void append_range(GString *pattern, struct bound first, struct bound last)
{
	unsigned width = first.zeros + first.digits;
	uint64_t widest = 0;

	for (unsigned i = 0; i < width && widest < last.value; i++)
		widest = widest * 10 + 9;
	g_string_append_printf(pattern, "[%0*u-%0*u]", width, first.value, width,
			       first.zeros && widest < last.value ? (unsigned)widest : last.value);
}

/* An adapter has only port 1, and only a switch's port 0 is a member of anything. */
static enum reach reach_of_ports(const char *text)
{
	struct bound first, last;

	if (!take_range(&text, &first, &last) || text[1])
		return REACH_NONE;
	return (first.value ? 0 : REACH_SWITCHES) |
	       (first.value <= 1 && last.value ? REACH_HOSTS : 0);
}

static enum reach convert_description(const char *text, GString *pattern)
{
	struct bound first, last;

	g_string_append_c(pattern, PATTERN_STRICT);
	for (const char *at = text; *at; at++) {
		if (*at == ':')
			return reach_of_ports(at + 1);
		if (strchr(PATTERN_PLAIN_BYTES "*?", *at))
			g_string_append_c(pattern, *at);
		else if ((at == text || !strchr("*?", at[-1])) && take_range(&at, &first, &last))
			append_range(pattern, first, last);
		else
			return REACH_NONE;
	}
	return *text && pattern_is_valid(pattern->str) ? REACH_ALL : REACH_NONE;
}

static void add_description(struct converter *c, json_t *const groups[],
			    const struct element *element)
{
	g_autoptr(GString) pattern = g_string_new(NULL);
	enum reach reach = convert_description(element->text->str, pattern);

	if (reach != REACH_ALL && strstr(element->text->str, ":[") &&
	    json_object_get(groups[REACH_ALL], "descriptions"))
		draft_lose(c->draft, element->place, true,
			   "a node that matches both this NodeDesc and one above it is now a "
			   "member, though opa-fm kept to these ports: put this one first if that "
			   "is right");
	if (reach)
		json_array_append_new(draft_array(groups[reach], "descriptions"),
				      json_string(pattern->str));
	else
		draft_lose(c->draft, element->place, false,
			   "this NodeDesc is left out, since under opa-fm it gives no port a key: "
			   "check its brackets, ports and punctuation");
}

static void add_guid(struct converter *c, json_t *group, const struct element *element)
{
	uint64_t guid = opa_guid(c->draft, element);

	if (!guid)
		return;
	if (strcmp(element->name, "SystemImageGUID") == 0)
		draft_lose(c->draft, element->place, true,
			   "SystemImageGUID now selects only the node that has this GUID: add the "
			   "system's other nodes to node_guids");
	json_array_append_new(
		draft_array(group, *element->name == 'P' ? "port_guids" : "node_guids"),
		value_show_number(&type_guid, guid));
}

/* The groups for the GUIDs and descriptions that a device group lists itself, made once. */
static const json_t *own_groups(struct converter *c, const struct element *definition)
{
	const char *wish = xml_text(definition, "Name");
	json_t *names = json_object_get(c->device_groups, wish);

	if (names)
		return names;
	names = json_array();
	json_object_set_new(c->device_groups, wish, names);

	json_t *const groups[] = {
		[REACH_SWITCHES] = json_pack("{ss}", "type", "switch"),
		[REACH_HOSTS] = json_pack("{ss}", "type", "host"),
		[REACH_ALL] = json_object(),
	};
	json_t *map = draft_object(c->draft->policy, "groups");

	for (const struct element *child = definition->first_child; child; child = child->next)
		if (strcmp(child->name, "NodeDesc") == 0)
			add_description(c, groups, child);
		else if (matches_any("SystemImageGUID NodeGUID PortGUID", child->name))
			add_guid(c, groups[REACH_ALL], child);
	for (enum reach reach = REACH_ALL; reach; reach--) {
		if (json_object_size(groups[reach]) > (reach != REACH_ALL)) {
			g_autofree char *name = draft_name(map, wish, "group");

			json_object_set(map, name, groups[reach]);
			draft_add_once(names, name);
		}
		json_decref(groups[reach]);
	}
	return names;
}

static void add_selection(struct converter *c, json_t *members, const struct element *element,
			  bool management)
{
	static const struct {
		const char *tag, *words, *ours, *loss;
		const char *for_management; /* which only hosts that may manage get in full */
	} selections[] = {
		{ "NodeType", "fi", "hosts", NULL, NULL },
		{ "NodeType", "sw", "switches", NULL, NULL },
		{ "Select", "all", "all", NULL, NULL },
		{ "Select", "self", "managers", NULL, NULL },
		{ "Select", "swe0", "switches", NULL, NULL },
		{ "Select", "allmgmtallowed allsms", "managers", "now selects only the managers",
		  "all" },
		{ "Select", "tfis", NULL, "is left out", NULL },
		{ "Select", "hfidirectconnect", NULL, "is left out", "managers" },
	};
	g_autofree char *word = g_ascii_strdown(element->text->str, -1);

	for (size_t i = 0; i < G_N_ELEMENTS(selections); i++) {
		const char *exact = management ? selections[i].for_management : NULL;

		if (strcmp(selections[i].tag, element->name) != 0 ||
		    !matches_any(selections[i].words, word))
			continue;
		if (exact || selections[i].ours)
			draft_add_once(members, exact ?: selections[i].ours);
		if (!exact && selections[i].loss)
			draft_lose(c->draft, element->place, true,
				   "\"%s\" %s: list its ports in a group", element->text->str,
				   selections[i].loss);
		return;
	}
	faults_error(c->draft->faults, element->place, "%s must be %s", element->name,
		     *element->name == 'N' ?
			     "FI or SW" :
			     "All, Self, SWE0, AllMgmtAllowed, HFIDirectConnect or TFIs");
}

static void add_members(struct converter *c, const struct virtual_fabric *fabric, const char *tag,
			json_t *members)
{
	g_autoptr(GPtrArray) definitions = opa_gather(c, DEVICE_GROUPS, fabric->element, tag);

	for (unsigned i = 0; i < definitions->len; i++) {
		const struct element *definition = definitions->pdata[i];

		opa_names_add(members, own_groups(c, definition));
		for (const struct element *child = definition->first_child; child;
		     child = child->next)
			if (matches_any("Select NodeType", child->name))
				add_selection(c, members, child, fabric->pkey == PKEY_DEFAULT);
	}
}

bool opa_names_hold(const json_t *names, const char *name)
{
	for (size_t i = 0; i < json_array_size(names); i++)
		if (strcmp(json_string_value(json_array_get(names, i)), name) == 0 ||
		    strcmp(json_string_value(json_array_get(names, i)), "all") == 0)
			return true;
	return false;
}

void opa_names_add(json_t *names, const json_t *more)
{
	for (size_t i = 0; i < json_array_size(more); i++) {
		const char *name = json_string_value(json_array_get(more, i));

		if (strcmp(name, "all") == 0)
			json_array_clear(names);
		if (!opa_names_hold(names, name))
			json_array_append_new(names, json_string(name));
	}
}

void opa_read_members(struct converter *c, struct virtual_fabric *fabric)
{
	json_auto_t *full = json_array(), *limited = json_array();

	add_members(c, fabric, "Member", full);
	add_members(c, fabric, "LimitedMember", fabric->secure ? limited : full);
	opa_names_add(fabric->full, full);
	opa_names_add(fabric->members, full);
	opa_names_add(fabric->members, limited);
}
