#include "sm/core/json.h"

#include <inttypes.h>

#include "ib/names.h"

json_t *json_guid(uint64_t guid)
{
	return json_sprintf("0x%016" PRIx64, guid);
}

json_t *json_count(uint64_t count)
{
	return json_integer(count < INT64_MAX ? (json_int_t)count : INT64_MAX);
}

json_t *json_node(const struct fabric *fabric, node_id node)
{
	return json_pack("{ss so so*}", "name", node_bare_name(fabric, node).text, "guid",
			 json_guid(fabric->nodes[node].guid), "has_namesake",
			 fabric->nodes[node].has_namesake ? json_true() : NULL);
}

json_t *json_port(const struct fabric *fabric, port_id port)
{
	json_t *object = json_node(fabric, fabric->ports[port].node);

	json_object_set_new(object, "port", json_integer(fabric->ports[port].number));
	return object;
}

json_t *json_cable(const struct fabric *fabric, port_id port)
{
	port_id peer = fabric->ports[port].peer;

	return json_pack("{so so ss}", "from", json_port(fabric, port), "to",
			 peer == NO_PORT ? json_null() : json_port(fabric, peer), "rate",
			 rate_name(fabric->ports[port].rate).text);
}

const char *json_text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

json_int_t json_integer_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

double json_number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

void json_print(const json_t *value)
{
	/* Enough digits for a time since 1970 in microseconds, and few enough that 0.1 stays 0.1.
	 */
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(16));
	putchar('\n');
}
