/*
 * builder: a fabric while its file is being read. Private to the readers.
 *
 * A file lists each cable at both of its ends, and may name a node before its record. So readers
 * only note what each line claims, and builder_finish() joins the ends that agree.
 */
#pragma once

#include <glib.h>

#include "ib/topology/cabling_plan.h"
#include "ib/topology/scan.h"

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
	bool may_repeat; /* another line may say the same */
};

struct builder {
	const char *name;
	struct error *err;
	struct fabric *fabric;
	GArray *ends; /* struct cable_end */
	GArray *lines; /* unsigned, by node: where its record is */
	GHashTable *named; /* name to node_id + 1 */
	GArray *listed; /* struct listed_cable, from a reader of a list of cables */
	GStringChunk *texts;
	struct cabling_plan *plan; /* NULL if what the file leaves open is to get defaults */
};

int builder_error(const struct builder *builder, unsigned line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* For a line that starts as one of `what` does, and cannot be read to its end. */
int builder_incomplete(const struct builder *builder, unsigned line, const char *what);

/* `key` holds the node's GUID, and a name too if other lines use that. */
int builder_add_node(struct builder *builder, unsigned line, enum node_type type,
		     struct node_key key, uint32_t port_count, node_id *node);
void builder_describe(struct builder *builder, node_id node, const char *text, const char *end);
int builder_address(struct builder *builder, unsigned line, port_id port, uint64_t guid,
		    uint32_t lid, uint32_t lmc);
/* Returns `guid`, which the file does not give. */
uint64_t builder_made_up(struct builder *builder, uint64_t guid);
/* The file gives the Gb/s of its links, and not their widths. */
void builder_note_totals(struct builder *builder);
int builder_finish(struct builder *builder);

struct topology_format {
	/* The first line of a file that some format recognises decides which reads all of it. */
	bool (*recognises)(struct scan line);
	int (*read)(struct builder *builder, const char *text);
};

extern const struct topology_format records_format, port_list_format, iblinkinfo_format, lst_format,
	opareport_format, ibdm_format, ndt_format, topoconfig_format;

/* Fills an empty fabric. */
int topology_generate(const char *spec, struct fabric *fabric, struct error *err);
