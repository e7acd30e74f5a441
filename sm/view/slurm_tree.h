/*
 * slurm_tree: a fabric as Slurm wants it. A switch has either hosts or lower switches, a server
 * stands under one switch only, and a job must fit under one. Where the cabling is no such tree,
 * switches are merged or made up to fit.
 */
#pragma once

#include <glib.h>

#include "ib/fabric.h"

struct slurm_switch {
	const char *name;
	bool is_leaf;
	GPtrArray *members; /* names: of hosts for a leaf, and otherwise of switches */
	GPtrArray *merged; /* the names of the real switches, if it stands for several; or NULL */
};

struct slurm_tree {
	GArray *switches; /* each after its members */
	GPtrArray *not_found; /* of the hosts that were asked for */
	unsigned nameless; /* ports of adapters that show no host's name */
	GStringChunk *texts;
};

/* `hosts` is NULL for all. */
struct slurm_tree slurm_tree_make(const struct fabric *fabric, const char *const *hosts);
void slurm_tree_free(struct slurm_tree *tree);
