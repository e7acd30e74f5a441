/* The web page, and the routes under /api/v1. */
#include "sm/api/routes.h"

#include <errno.h>
#include <glib.h>

#include "sm/core/json.h"

#define V1 "/api/v1"
#define MEMBERS "partition:s members:l limited:l index0:b bounce:b"

enum { TOP_COUNT = 20, HISTORY_COUNT = 24 };

static json_t *list_routes(json_t *result G_GNUC_UNUSED, const json_t *arguments G_GNUC_UNUSED)
{
	const struct api_route *tables[] = { own_routes, ufm_routes };
	json_t *list = json_array();

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		for (const struct api_route *route = tables[i]; route->path; route++)
			json_array_append_new(list, json_pack("{ss ss ss}", "method", route->method,
							      "path", route->path, "parameters",
							      route->parameters ?: ""));
	return json_pack("{ss so}", "version", MAISM_VERSION, "routes", list);
}

static int default_format(json_t *arguments, struct error *err G_GNUC_UNUSED)
{
	return json_object_update_missing_new(arguments, json_pack("{ss}", "format", "json"));
}

static int plain_topology(json_t *arguments, struct error *err)
{
	json_object_set_new(arguments, "plain", json_true());
	return default_format(arguments, err);
}

static int default_top(json_t *arguments, struct error *err G_GNUC_UNUSED)
{
	return json_object_update_missing_new(arguments, json_pack("{si}", "count", TOP_COUNT));
}

static int default_history(json_t *arguments, struct error *err G_GNUC_UNUSED)
{
	return json_object_update_missing_new(
		arguments, json_pack("{ss si}", "by", "hour", "count", HISTORY_COUNT));
}

static int default_ack(json_t *arguments, struct error *err G_GNUC_UNUSED)
{
	return json_object_update_missing_new(arguments, json_pack("{ss}", "action", "silence"));
}

static int name_partition(json_t *arguments, struct error *err G_GNUC_UNUSED)
{
	json_object_set(arguments, "partition", json_object_get(arguments, "name"));
	return 0;
}

/* A body that was forgotten must not empty the tenant. */
static int want_a_list(json_t *arguments, struct error *err)
{
	return json_object_get(arguments, "members") || json_object_get(arguments, "limited") ?
		       0 :
		       error_set(err, -EINVAL, "give members, if only as an empty list");
}

static json_t *bare_body(json_t *result, const json_t *arguments G_GNUC_UNUSED)
{
	return json_incref(json_object_get(result, "body"));
}

/* `export` has no route: no call shows an M_Key. */
const struct api_route own_routes[] = {
	{ "GET", .path = API_PAGE_PATH },
	{ "GET", V1, .present = list_routes },
	{ "GET", V1 "/status", .command = "status" },
	{ "GET", V1 "/map", "map", "cabling:s poll:s virtual:b", NULL, default_format, bare_body },
	{ "GET", V1 "/leader", .command = "leader" },
	{ "GET", V1 "/events", "events",
	  .parameters = "after:i after_copied:i since:i until:i hosts:s limit:i" },
	{ "GET", V1 "/policy", .command = "policy" },
	{ "GET", V1 "/topology", "topology", "format:s hosts:s", NULL, plain_topology, bare_body },
	{ "GET", V1 "/inventory", "inventory", "nodes:s format:s refresh:b", NULL, default_format,
	  bare_body },
	{ "GET", V1 "/trace", "trace", .parameters = "from:s to:s" },
	{ "GET", V1 "/top", "top", "count:i hosts:s since:i until:i", .translate = default_top },
	{ "GET", V1 "/findings", .command = "findings" },
	{ "GET", V1 "/history", "history", "port:s hosts:s by:s count:i since:i until:i",
	  .translate = default_history },
	{ "GET", V1 "/report", "report", .parameters = "hosts:s since:i until:i count:i all:b" },
	{ "GET", V1 "/metrics", "metrics", .parameters = "from:i" },
	{ "POST", V1 "/reload", "reload", .parameters = "dry_run:b force:b" },
	{ "POST", V1 "/drain", "drain", .parameters = "target:s force:b" },
	{ "POST", V1 "/undrain", "undrain", .parameters = "target:s" },
	{ "POST", V1 "/port", "port", .parameters = "target:s action:s force:b" },
	{ "POST", V1 "/accept", "accept", .parameters = "target:s all:b" },
	{ "POST", V1 "/ack", "ack", "port:s finding:s action:s", .translate = default_ack },
	{ "POST", V1 "/rebalance", "rebalance", .parameters = "dry_run:b" },
	{ "POST", V1 "/handover", .command = "handover" },
	{ "GET", V1 "/partitions", "partitions", .parameters = "members:b" },
	{ "POST", V1 "/partitions", "partition",
	  "name:s pkey:n ipoib:b mtu:n rate:s members:l limited:l index0:b bounce:b", "create",
	  .translate = name_partition },
	{ "GET", V1 "/partitions/{partition}", "partitions", .parameters = "partition:s" },
	{ "DELETE", V1 "/partitions/{partition}", "partition", "partition:s bounce:b",
	  .action = "delete" },
	{ "POST", V1 "/partitions/{partition}/members", "partition", MEMBERS, .action = "add" },
	{ "PUT", V1 "/partitions/{partition}/members", "partition", MEMBERS, "set",
	  .translate = want_a_list },
	{ "DELETE", V1 "/partitions/{partition}/members/{members}", "partition",
	  "partition:s members:l bounce:b", .action = "remove" },
	{ 0 },
};
