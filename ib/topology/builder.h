/*
 * builder: a fabric while its file is being read. Private to the readers.
 *
 * A file lists each cable at both of its ends, and may name a node before its record. So readers
 * only note what each line claims, and builder_finish() joins the ends that agree.
 */
#pragma once

#include <glib.h>

#include "ib/fabric.h"

/* How a line refers to a node: by GUID, or else by a name, which is no string of its own. */
struct node_key {
	uint64_t guid;
	const char *name;
	uint32_t length;
};

struct cable_end {
	struct node_key far_node;
	uint32_t far_number;
	port_id port;
	unsigned line;
};

struct builder {
	const char *name;
	struct error *err;
	struct fabric *fabric;
	GArray *ends; /* struct cable_end */
	GArray *lines; /* unsigned, by node: where its record is */
	GHashTable *named; /* name to node_id + 1 */
};

int builder_error(const struct builder *builder, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* `key` holds the node's GUID, and a name too if other lines use that. */
int builder_add_node(struct builder *builder, unsigned line, enum node_type type,
		     struct node_key key, uint32_t port_count, node_id *node);
void builder_describe(struct builder *builder, node_id node, const char *text, const char *end);
int builder_address(struct builder *builder, unsigned line, port_id port, uint64_t guid,
		    uint32_t lid, uint32_t lmc);
int builder_finish(struct builder *builder);

/* The readers. Each leaves the fabric empty if the text holds nothing in its format. */
int read_records(struct builder *builder, const char *text);
int read_port_list(struct builder *builder, const char *text);

/* Fills an empty fabric. */
int topology_generate(const char *spec, struct fabric *fabric, struct error *err);
