#include "sm/view/words.h"

#include <glib.h>

#include "sm/core/json.h"

struct name words_node(const json_t *node)
{
	struct name name;

	g_snprintf(name.text, sizeof(name.text),
		   json_object_get(node, "has_namesake") ? "%s (%s)" : "%s",
		   json_text_at(node, "name"), json_text_at(node, "guid"));
	return name;
}

struct name words_port(const json_t *port)
{
	struct name name = { "nothing" };

	if (json_is_object(port))
		g_snprintf(name.text, sizeof(name.text), "%s[%lld]", words_node(port).text,
			   json_integer_at(port, "port"));
	if (json_integer_at(port, "index"))
		g_snprintf(strchr(name.text, 0), sizeof(name.text) - strlen(name.text), "/%lld",
			   json_integer_at(port, "index"));
	return name;
}

struct name words_cable(const json_t *cable, const char *arrow)
{
	struct name name;

	g_snprintf(name.text, sizeof(name.text), "%s %s %s",
		   words_port(json_object_get(cable, "from")).text, arrow,
		   words_port(json_object_get(cable, "to")).text);
	return name;
}

struct name words_count(const json_t *object, const char *key, const char *one, const char *many)
{
	return counted(json_integer_at(object, key), one, many);
}

struct name words_size(const json_t *object)
{
	return size_in_words((struct fabric_size){
		.switches = json_integer_at(object, "switches"),
		.host_ports = json_integer_at(object, "host_ports"),
		.cables = json_integer_at(object, "cables"),
		.aggregation_nodes = json_integer_at(object, "aggregation_nodes") });
}
