/* classes: sets of LIDs that every switch gives one group, so that each is worked out once. */
#pragma once

#include "ib/port_groups.h"
#include "sm/route/graph/graph.h"

struct classes {
	unsigned count; /* class 0 has no group anywhere */
	lid_t top;
	uint16_t *of; /* by LID */
	uint32_t *first; /* by class, and one more: where its LIDs start */
	lid_t *lids; /* each class's in rising order */
};

/* The LIDs of the hosts that reorder: a class for each switch's, or else for each LID. */
struct classes *classes_of_hosts(const struct graph *graph, lid_t top, const bool *reorders,
				 bool by_switch);
/* Gives each LID of the classes in a bit set a class of its own. False if all have that already. */
bool classes_part(struct classes *classes, const uint64_t *parted);
/* The goal's classes, with their numbers, and further ones where `have` tells their LIDs apart. */
struct classes *classes_common(const struct graph *graph, const struct routes *goal,
			       const struct routes *have);
void classes_free(struct classes *classes);
/* With no table yet. */
struct port_groups *classes_new_groups(const struct classes *classes, uint32_t node_count);

static inline unsigned class_size(const struct classes *classes, unsigned class_id)
{
	return classes->first[class_id + 1] - classes->first[class_id];
}

/* 0 for an empty class. */
static inline lid_t class_first_lid(const struct classes *classes, unsigned class_id)
{
	return class_size(classes, class_id) ? classes->lids[classes->first[class_id]] : 0;
}

#define for_each_lid_of(classes, class_id, lid)                                                    \
	for (const lid_t *(lid) = (classes)->lids + (classes)->first[class_id],                    \
			 *end_ = (classes)->lids + (classes)->first[(class_id) + 1];               \
	     (lid) < end_; (lid)++)

/* The ports that a table names for the LIDs of a class. */
static inline struct port_set class_static_ports(const struct classes *classes, unsigned class_id,
						 const uint8_t *row)
{
	struct port_set ports = { 0 };

	for_each_lid_of(classes, class_id, lid)
		port_set_add(&ports, row[*lid]);
	port_set_remove(&ports, NO_ROUTE);
	return ports;
}
