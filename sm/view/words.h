/* words: the ports, cables and counts of JSON reports, put as ib/names.h does. */
#pragma once

#include <jansson.h>

#include "ib/names.h"

struct name words_node(const json_t *node);
/* "leaf1[7]"; or "nothing" for JSON's null. */
struct name words_port(const json_t *port);
/* "leaf1[7] <-> spine2[3]", with that or another arrow. */
struct name words_cable(const json_t *cable, const char *arrow);
/* The count under `key`, as "1 switch" or "2 switches". */
struct name words_count(const json_t *object, const char *key, const char *one, const char *many);
/* An object's "switches", "host_ports", "aggregation_nodes" and "cables". */
struct name words_size(const json_t *object);
