/*
 * agenda: the nodes that a look has business with, so that it need not go through all the others.
 *
 * Whoever sends a node something, changes its cables or raises one of a look's flags on it adds it.
 * It comes off when a look ends with none of those flags up.
 */
#pragma once

#include "sm/sweep/state.h"

static inline void agenda_add(struct sweep *sweep, node_id node)
{
	sweep->agenda[node] = true;
}

/* The nodes at both ends of its cable. */
void agenda_add_port(struct sweep *sweep, port_id port);
void agenda_add_with_neighbours(struct sweep *sweep, node_id node);
void agenda_add_all(struct sweep *sweep);
void agenda_tidy(struct sweep *sweep);

/* The first from there on, or NO_NODE and NO_PORT. */
node_id agenda_node_from(const struct sweep *sweep, node_id node);
port_id agenda_port_from(const struct sweep *sweep, port_id port);

#define for_each_agenda_node(sweep, node)                                                          \
	for (node_id node = agenda_node_from(sweep, 0); (node) != NO_NODE;                         \
	     (node) = agenda_node_from(sweep, (node) + 1))

#define for_each_agenda_port(sweep, port)                                                          \
	for (port_id port = agenda_port_from(sweep, 0); (port) != NO_PORT;                         \
	     (port) = agenda_port_from(sweep, (port) + 1))
