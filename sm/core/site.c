#include "sm/core/site.h"

#include "ib/base/text.h"
#include "ib/wire.h"
#include "sm/core/json.h"

enum { END_GUID = FIELD(0, 0, 64), END_PORT = FIELD(8, 0, 8) };

struct site site_of(const struct fabric *fabric, port_id port)
{
	if (port == NO_PORT)
		return (struct site){ 0 };
	struct site site = { node_of(fabric, port)->guid, .port = fabric->ports[port].number };
	port_id peer = fabric->ports[port].peer;

	if (peer != NO_PORT) {
		site.peer_guid = node_of(fabric, peer)->guid;
		site.peer_port = fabric->ports[peer].number;
	}
	return site;
}

struct site site_of_node(const struct fabric *fabric, node_id node)
{
	return (struct site){ .guid = fabric->nodes[node].guid };
}

struct site site_reversed(struct site site)
{
	return (struct site){ site.peer_guid, site.guid, site.peer_port, site.port };
}

bool site_equal(struct site a, struct site b)
{
	return a.guid == b.guid && a.port == b.port && a.peer_guid == b.peer_guid &&
	       a.peer_port == b.peer_port;
}

port_id site_find(const struct fabric *fabric, struct site site)
{
	node_id node = site.guid ? fabric_find_node(fabric, site.guid) : NO_NODE;

	return node == NO_NODE || site.port > fabric->nodes[node].port_count ?
		       NO_PORT :
		       port_id_of(fabric, node, site.port);
}

port_id site_find_cable(const struct fabric *fabric, struct site site)
{
	port_id port = site_find(fabric, site);
	struct site now = site_of(fabric, port);

	return now.peer_guid == site.peer_guid && now.peer_port == site.peer_port ? port : NO_PORT;
}

static void end_to_json(struct site site, json_t *object, const char *guid, const char *port)
{
	if (site.guid)
		json_object_set_new(object, guid, json_guid(site.guid));
	if (site.guid && site.port)
		json_object_set_new(object, port, json_integer(site.port));
}

void site_to_json(struct site site, json_t *object)
{
	end_to_json(site, object, "guid", "port");
	end_to_json(site_reversed(site), object, "peer_guid", "peer_port");
}

struct site site_from_json(const json_t *object)
{
	struct site site = { .port = json_integer_at(object, "port"),
			     .peer_port = json_integer_at(object, "peer_port") };

	text_parse_guid(json_text_at(object, "guid"), &site.guid);
	text_parse_guid(json_text_at(object, "peer_guid"), &site.peer_guid);
	return site;
}

void site_write(struct site site, uint8_t *bytes)
{
	field_put(bytes, END_GUID, site.guid);
	field_put(bytes, END_PORT, site.port);
	field_put(bytes + SITE_END_SIZE, END_GUID, site.peer_guid);
	field_put(bytes + SITE_END_SIZE, END_PORT, site.peer_port);
}

struct site site_read(const uint8_t *bytes)
{
	return (struct site){ .guid = field_get(bytes, END_GUID),
			      .port = field_get(bytes, END_PORT),
			      .peer_guid = field_get(bytes + SITE_END_SIZE, END_GUID),
			      .peer_port = field_get(bytes + SITE_END_SIZE, END_PORT) };
}
