/* The inventory as text. Only one record at a time is in memory as JSON. */
#include <math.h>

#include "ib/models.h"
#include "sm/core/json.h"
#include "sm/modules/private.h"
#include "sm/view/csv.h"
#include "sm/view/view.h"

static json_t *text_or_null(const char *text)
{
	return text && *text ? json_string(text) : json_null();
}

static json_t *rounded(double value)
{
	return isnan(value) ? json_null() : json_real(round(value * 100) / 100);
}

/* No light at all shows as the least that can be measured, -40 dBm. */
static json_t *powers_json(const uint16_t *powers, unsigned lanes)
{
	json_t *list = json_array();

	for (unsigned lane = 0; lane < lanes; lane++)
		json_array_append_new(list, rounded(10 * log10(MAX(powers[lane], 1) / 1e4)));
	return list;
}

/* Lanes that send nothing are not in use. */
static json_t *lowest_json(const struct module *module, const uint16_t *powers, unsigned lanes)
{
	uint16_t lowest = UINT16_MAX;
	bool any = false;

	for (unsigned lane = 0; lane < lanes; lane++) {
		if (module->tx_lanes && module->tx_power[lane] <= 1 && module->rx_power[lane] <= 1)
			continue;
		lowest = MIN(lowest, powers[lane]);
		any = true;
	}
	json_auto_t *list = powers_json(any ? &lowest : powers, MIN(lanes, 1));

	return json_incref(json_array_get(list, 0)) ?: json_null();
}

static json_t *module_json(const struct module_reading *reading)
{
	static const char *const media[] = { [MEDIUM_COPPER] = "copper",
					     [MEDIUM_ACTIVE_COPPER] = "active copper",
					     [MEDIUM_OPTICAL] = "optical" };
	const struct module *module = &reading->module;

	return json_pack(
		"{so so so so so so so so so so so sI}", "vendor", text_or_null(module->vendor),
		"part", text_or_null(module->part), "serial", text_or_null(module->serial), "form",
		text_or_null(module_form(reading->upper_page)), "medium",
		text_or_null(media[module->medium]), "length_m", rounded(module->length ?: NAN),
		"temperature_c", rounded(module->temperature), "lowest_rx_dbm",
		lowest_json(module, module->rx_power, module->rx_lanes), "lowest_tx_dbm",
		lowest_json(module, module->tx_power, module->tx_lanes), "rx_dbm",
		powers_json(module->rx_power, module->rx_lanes), "tx_dbm",
		powers_json(module->tx_power, module->tx_lanes), "time",
		(json_int_t)(reading->time / SECONDS(1)));
}

static json_t *port_json(const struct stock *stock, port_id port)
{
	static const char *const notes[] = {
		[OUTCOME_UNREAD] = "not read yet",
		[OUTCOME_UNTOLD] = "the device does not tell",
		[OUTCOME_EMPTY] = "nothing is plugged in",
		[OUTCOME_FAILED] = "the module cannot be read",
		[OUTCOME_SILENT] = "the device did not answer",
	};
	const struct module_reading *reading =
		modules_find(stock->modules, node_of(stock->fabric, port)->guid,
			     stock->fabric->ports[port].number);
	json_t *object = json_cable(stock->fabric, port);

	json_object_set_new(object, "module", reading ? module_json(reading) : json_null());
	json_object_set_new(object, "note", text_or_null(notes[stock->ports[port].outcome]));
	return object;
}

static json_t *node_json(const struct stock *stock, node_id id)
{
	const struct node *node = &stock->fabric->nodes[id];
	json_t *object = json_node(stock->fabric, id);

	json_object_update_new(
		object, json_pack("{ss ss ss si si so so}", "type", view_node_type(node), "vendor",
				  node_vendor_name(node).text, "model", node_model_name(node).text,
				  "vendor_id", node->vendor_id, "device_id", node->device_id,
				  "firmware", text_or_null(stock->nodes[id].firmware), "psid",
				  text_or_null(stock->nodes[id].psid)));
	return object;
}

static int append(const char *text, size_t size, void *string)
{
	g_string_append_len(string, text, size);
	return 0;
}

/* Each has a line of its own. Takes over the record. */
static void put_record(GString *text, json_t *record)
{
	g_string_append(text, text->str[text->len - 1] == '[' ? "\n" : ",\n");
	json_dump_callback(record, append, text, JSON_COMPACT | JSON_REAL_PRECISION(10));
	json_decref(record);
}

char *inventory_json(const struct stock *stock, const GArray *ports, unsigned unread)
{
	const port_id *ids = (port_id *)ports->data;
	GString *text = g_string_new(NULL);

	g_string_printf(text, "{\"unread\":%u,\"nodes\":[", unread);
	for (unsigned at = 0; at < ports->len; at++)
		if (!stock->fabric->ports[ids[at]].number)
			put_record(text, node_json(stock, stock->fabric->ports[ids[at]].node));
	g_string_append(text, "\n],\"ports\":[");
	for (unsigned at = 0; at < ports->len; at++)
		if (stock->fabric->ports[ids[at]].number)
			put_record(text, port_json(stock, ids[at]));
	return g_string_free(g_string_append(text, "\n]}\n"), false);
}

enum source { OF_NODE, OF_PORT, OF_NEAR_END, OF_FAR_END, OF_MODULE };

static const struct {
	const char *heading;
	enum source source;
	const char *key;
} columns[] = {
	{ "name", OF_NODE, "name" },
	{ "guid", OF_NODE, "guid" },
	{ "port", OF_NEAR_END, "port" },
	{ "type", OF_NODE, "type" },
	{ "device_vendor", OF_NODE, "vendor" },
	{ "model", OF_NODE, "model" },
	{ "firmware", OF_NODE, "firmware" },
	{ "psid", OF_NODE, "psid" },
	{ "to_name", OF_FAR_END, "name" },
	{ "to_guid", OF_FAR_END, "guid" },
	{ "to_port", OF_FAR_END, "port" },
	{ "rate", OF_PORT, "rate" },
	{ "vendor", OF_MODULE, "vendor" },
	{ "part", OF_MODULE, "part" },
	{ "serial", OF_MODULE, "serial" },
	{ "form", OF_MODULE, "form" },
	{ "medium", OF_MODULE, "medium" },
	{ "length_m", OF_MODULE, "length_m" },
	{ "temperature_c", OF_MODULE, "temperature_c" },
	{ "lowest_rx_dbm", OF_MODULE, "lowest_rx_dbm" },
	{ "lowest_tx_dbm", OF_MODULE, "lowest_tx_dbm" },
	{ "time", OF_MODULE, "time" },
	{ "note", OF_PORT, "note" },
};

static void put_row(struct csv *csv, const json_t *node, const json_t *port)
{
	const json_t *sources[] = { node, port, json_object_get(port, "from"),
				    json_object_get(port, "to"), json_object_get(port, "module") };

	for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
		csv_value(csv, json_object_get(sources[columns[i].source], columns[i].key));
	csv_end_row(csv);
}

char *inventory_csv(const struct stock *stock, const GArray *ports)
{
	GString *text = g_string_new(NULL);
	struct csv *csv = csv_new(text);
	json_auto_t *node = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
		csv_text(csv, columns[i].heading);
	csv_end_row(csv);
	for (unsigned at = 0; at < ports->len; at++) {
		port_id id = g_array_index(ports, port_id, at);
		json_auto_t *port = stock->fabric->ports[id].number ? port_json(stock, id) : NULL;

		if (port) {
			put_row(csv, node, port);
			continue;
		}
		json_decref(node);
		node = node_json(stock, stock->fabric->ports[id].node);
	}
	csv_free(csv);
	return g_string_free(text, false);
}
