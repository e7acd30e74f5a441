/* multicast_tree: prunes the plan's spanning tree to a group's members. It does no I/O. */
#pragma once

#include "ib/routes.h"
#include "sm/core/membership.h"

struct tree_pruner;

struct tree_pruner *tree_pruner_new(const struct fabric *fabric, const struct routes *routes);
void tree_pruner_free(struct tree_pruner *pruner);

/* Calls `output` for each switch port by which the group's packets must leave. */
void tree_prune(struct tree_pruner *pruner, const struct mlid_members *group,
		void (*output)(void *context, port_id port), void *context);

/* The port's cable joins two switches, or one to itself, and is no branch of the tree. */
bool tree_excludes(const struct fabric *fabric, const struct routes *routes, port_id port);
