#include "sm/sa/query/report.h"

#include "ib/attr.h"
#include "ib/routes.h"
#include "sm/sa/query/values.h"

static json_t *name_json(const char *name)
{
	return name ? json_string(name) : json_null();
}

static const uint8_t *port_zero_of(const struct report *report, unsigned index)
{
	const struct sa_table *table = report->table;
	lid_t lid = sa_get(table->layout, sa_table_record(table, index), "lid");

	for (unsigned at = index + 1; at-- && index - at <= PORT_NUMBER_MAX;) {
		const uint8_t *record = sa_table_record(table, at);

		if (sa_get(table->layout, record, "lid") != lid)
			break;
		if (!sa_get(table->layout, record, "port"))
			return record;
	}
	return NULL;
}

/* A switch's port 0 says which speed fields count. Without it, any that is set does. */
static void add_link(const struct report *report, unsigned index, json_t *object)
{
	const struct sa_layout *layout = report->table->layout;
	const uint8_t *record = sa_table_record(report->table, index);
	const uint8_t *end = port_zero_of(report, index) ?: record;
	struct port port = { .number = sa_get(layout, record, "port") };
	struct port end_port = { .capabilities = sa_get(layout, end, "capabilities") ?: UINT32_MAX,
				 .capabilities2 = sa_get(layout, end, "capabilities2") };

	attr_layout(report->dialect)->read_link(&port, &end_port, record + layout->body);
	bool up = sa_get(layout, record, "state") > PORT_DOWN && rate_mbps(port.rate);

	json_object_set_new(object, "link", name_json(up ? rate_name(port.rate).text : NULL));
	json_object_set_new(object, "rate_gbps",
			    up ? json_real(rate_mbps(port.rate) / 1000.0) : json_null());
	json_object_set_new(object, "vls", json_integer(port.vls));
}

static bool is_shown(const struct report *report, const struct sa_field *field, bool whole)
{
	/* A group, unlike a member, has no port. */
	if (report->kind->type == SA_MEMBER && !report->kind->per_member &&
	    field->flags & SA_PRIVATE)
		return false;
	return whole || field->flags & SA_COLUMN;
}

static json_t *describe(const struct report *report, unsigned index, bool whole)
{
	const struct sa_layout *layout = report->table->layout;
	const uint8_t *record = sa_table_record(report->table, index);
	const char *gid = report->kind->gid;
	json_t *object = json_object();

	if (gid && sa_field(layout, gid))
		json_object_set_new(object, "name",
				    name_json(directory_name_of_guid(
					    report->directory,
					    field_get(sa_bytes(layout, record, gid), GID_GUID))));
	for (const struct sa_field *field = layout->fields; field->name; field++) {
		if (!is_shown(report, field, whole))
			continue;
		if (field->kind == SA_LID)
			json_object_set_new(
				object, g_str_has_prefix(field->name, "to_") ? "to_name" : "name",
				name_json(directory_name_of_lid(
					report->directory,
					field_get(record, sa_element(field, 0)))));
		json_object_set_new(object, value_key(field).text,
				    value_json(field, record, whole));
	}
	if (report->kind->type == SA_PORT)
		add_link(report, index, object);
	return object;
}

json_t *report_record(const struct report *report, unsigned index)
{
	return describe(report, index, true);
}

static void add_trees(const struct report *report, const uint8_t *record, json_t *rows)
{
	const struct sa_layout *layout = report->table->layout;
	const struct sa_field *masks = sa_field(layout, "port_masks");
	lid_t lid = sa_get(layout, record, "lid");
	unsigned first_port = sa_get(layout, record, "position") * masks->bits;

	for (unsigned at = 0; at < masks->count; at++) {
		uint64_t mask = field_get(record, sa_element(masks, at));
		unsigned mlid = MLID_FIRST + sa_get(layout, record, "block") * masks->count + at;

		if (!mask)
			continue;
		json_t *ports = json_array();

		for (unsigned bit = 0; bit < masks->bits; bit++)
			if (mask & SA_BIT(bit))
				json_array_append_new(ports, json_integer(first_port + bit));
		json_array_append_new(
			rows,
			json_pack("{sosisoso}", "name",
				  name_json(directory_name_of_lid(report->directory, lid)), "lid",
				  lid, "mlid", json_sprintf("0x%04x", mlid), "ports", ports));
	}
}

json_t *report_rows(const struct report *report, unsigned index)
{
	const uint8_t *record = sa_table_record(report->table, index);
	json_t *rows = json_array();

	if (report->kind->type == SA_MFT)
		add_trees(report, record, rows);
	else
		json_array_append_new(rows, describe(report, index, false));
	return rows;
}
