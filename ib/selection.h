/*
 * selection: the nodes and ports that an operator's words stand for, and the shortest words for
 * some ports.
 *
 * A name is a description, a GUID or a LID; a server's name, which means all its adapters; or a
 * switch's own name, which for a director means all its boards. "[7]", ":7" or "/7" after it names
 * a port. Names make lists as Slurm's do: "gpu[01-64],leaf1[7],leaf2:[1-4]". Nodes that share a
 * name by accident are refused with their GUIDs, and so is a list that can be read in two ways.
 */
#pragma once

#include <glib.h>

#include "ib/names.h"

enum { WHOLE_NODE = -1 };

struct selected {
	node_id node;
	port_id port; /* NO_PORT for the whole node */
	uint64_t guid; /* the node's */
	int number; /* the port's, or WHOLE_NODE */
};

enum selection_flag {
	/* Absent nodes count, unless one that is present has taken their description. */
	SELECT_GONE_TOO = 1,
};

/*
 * Of struct selected, in the order given, each once and at least one; or NULL. A node that has no
 * ports is one of which only the name is known: it takes any number, and `port` stays NO_PORT.
 */
GArray *selection_find(const struct fabric *fabric, const char *text, unsigned flags,
		       struct error *err);
/* Of port_id, each once: those that are named, and all that have a cable on a whole node. */
GArray *selection_ports(const struct fabric *fabric, const GArray *selection);

/*
 * "gpu[01-64], gpu[65-66] mlx5_0, leaf1[7]", which selection_find() reads back. A server stands for
 * all its cabled ports, and an adapter for its only one. What goes beyond `room` bytes is left
 * out, and said to be. Free it with g_free().
 */
char *ports_in_words(const struct fabric *fabric, const port_id *ports, unsigned count,
		     size_t room);
/* The same for names as text, of which only the first words fold: "gpu[01-64] mlx5_0[1]". */
char *names_in_words(const GPtrArray *names, size_t room);
