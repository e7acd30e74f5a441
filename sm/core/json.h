/* json: the shapes in which every command reports GUIDs, nodes, ports and cables. */
#pragma once

#include <jansson.h>

#include "ib/fabric.h"

/* Each of these returns a new reference. */

/* "0x" and 16 hex digits. */
json_t *json_guid(uint64_t guid);
/* An integer, which stops at INT64_MAX as Jansson's do. */
json_t *json_count(uint64_t count);
/* {"name", "guid"}, and "has_namesake": true if the name does not tell it from another. */
json_t *json_node(const struct fabric *fabric, node_id node);
/* {"name", "guid", "port"}: the name and GUID are the node's. */
json_t *json_port(const struct fabric *fabric, port_id port);
/* {"from": port, "to": port, "rate": "4xEDR"}. "to" is null if the port has no cable. */
json_t *json_cable(const struct fabric *fabric, port_id port);

/* A member's text, or "" if it is missing or no string. */
const char *json_text_at(const json_t *object, const char *key);
/* A member's number, or 0 if it is missing or no number. */
json_int_t json_integer_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);

/* What --json prints: indented, with a final newline, on standard output. */
void json_print(const json_t *value);
