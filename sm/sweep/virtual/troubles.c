/* One open problem for each kind of trouble, however many virtual ports have it. */
#include <inttypes.h>

#include "sm/sweep/virtual/private.h"

static const struct {
	const char *kind;
	enum severity severity;
	const char *text;
} problems[TROUBLE_COUNT] = {
	[TROUBLE_NO_GUID] = { "vport_without_guid", SEVERITY_WARNING,
			      "has GUID 0, and so is not brought up. Give it one on its host: `ip "
			      "link "
			      "set IFACE vf N port_guid GUID`, and node_guid likewise" },
	[TROUBLE_DUPLICATE] = { "vport_duplicate_guid", SEVERITY_ERROR,
				"and so gets no partition. Give one of the two a GUID of its own; "
				"if the "
				"other's host is dead, `maism port disable` it" },
	[TROUBLE_NOT_WANTED] = { "vports_off", SEVERITY_WARNING,
				 "waits to be brought up. Set subnet.virtual_ports to true, and "
				 "reload" },
	[TROUBLE_UNPROVED] = { "vports_unproved", SEVERITY_WARNING,
			       "does not answer for its virtual ports as expected, so they are "
			       "left "
			       "alone. Please report this, with its firmware version and the "
			       "output of "
			       "`smpdump LID 0xffb1 0x10000`" },
	[TROUBLE_UNSUPPORTED] = { "vports_unsupported", SEVERITY_WARNING,
				  "announces virtual ports, but not in a form that is known, so it "
				  "gets "
				  "none. Check its firmware version" },
	[TROUBLE_TOO_MANY] = { "vports_too_many", SEVERITY_WARNING,
			       "shows virtual ports beyond its capacity or index 1,023, which are "
			       "left "
			       "alone. Make fewer on it" },
	[TROUBLE_STUCK] = { "vports_inactive", SEVERITY_WARNING,
			    "does not take the requests for its virtual ports; each sweep tries "
			    "again. See `maism events`, and reset its link with `maism port "
			    "reset`" },
	[TROUBLE_KEYS_UNFIT] = { "vport_partitions_unfit", SEVERITY_WARNING,
				 "is in more partitions than it holds P_Keys, or has another key "
				 "in use "
				 "at index 0. Take it out of some, or restart its function" },
	[TROUBLE_KEPT_KEYS] = { "vport_keys_inherited", SEVERITY_WARNING,
				"keeps partitions of an earlier manager, which `maism topology "
				"--format json` "
				"shows. Declare them, with their members, in the policy or as "
				"tenants" },
};

void trouble_note(struct virtual *virtual, port_id endpoint, enum trouble trouble, bool present)
{
	void *key = GUINT_TO_POINTER(endpoint);

	if (present ? g_hash_table_add(virtual->troubles[trouble], key) :
		      g_hash_table_remove(virtual->troubles[trouble], key))
		virtual->unreported |= 1U << trouble;
}

void troubles_forget(struct virtual *virtual, port_id endpoint)
{
	for (enum trouble trouble = TROUBLE_NO_GUID; trouble < TROUBLE_COUNT; trouble++)
		trouble_note(virtual, endpoint, trouble, false);
}

static void find_least(void *id, void *same G_GNUC_UNUSED, void *least)
{
	*(port_id *)least = MIN(*(port_id *)least, GPOINTER_TO_UINT(id));
}

static void name_original(GString *text, const struct model *model, uint64_t guid)
{
	const struct vport *vport = vports_find_guid(&model->vports, guid);
	port_id port = vport ? vport->id : fabric_find_port(model->fabric, guid);
	node_id node = fabric_find_node(model->fabric, guid);

	g_string_append_printf(text, "has the GUID 0x%016" PRIx64 " of %s, ", guid,
			       port != NO_PORT ? endpoint_name(model->fabric, port).text :
			       node != NO_NODE ? node_name(model->fabric, node).text :
						 "a port that is away");
}

static void report(struct virtual *virtual, enum trouble trouble)
{
	const struct model *model = virtual->model;
	unsigned count = g_hash_table_size(virtual->troubles[trouble]);
	port_id example = NO_PORT;

	if (!count || !(model->term || model->subnet->observe)) {
		journal_close_problem(model->journal, problems[trouble].kind, "");
		return;
	}
	g_hash_table_foreach(virtual->troubles[trouble], find_least, &example);
	const struct vport *vport = vports_find(&model->vports, example);
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "%s%s ", is_vport(example) ? "virtual port " : "",
			endpoint_name(model->fabric, example).text);
	if (trouble == TROUBLE_DUPLICATE)
		name_original(text, model, vport ? vport->guid : 0);
	g_string_append(text, problems[trouble].text);
	if (count > 1)
		g_string_append_printf(text, ". The same goes for %u more", count - 1);
	journal_open_problem(model->journal, problems[trouble].severity, problems[trouble].kind, "",
			     "%s", text->str);
}

void troubles_report(struct virtual *virtual)
{
	for (enum trouble trouble = TROUBLE_NO_GUID; trouble < TROUBLE_COUNT; trouble++)
		if (virtual->unreported >> trouble & 1)
			report(virtual, trouble);
	virtual->unreported = 0;
}
