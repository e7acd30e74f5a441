/*
 * directory: the names of nodes, as far as a query needs them, learnt from NodeRecords.
 *
 * It asks for single nodes while that is cheaper than the whole table.
 */
#pragma once

#include "ib/fabric.h"
#include "ib/name_map.h"
#include "sm/sa/query/client.h"

struct directory;

/* What a name stands for. */
struct named_port {
	lid_t lid;
	uint64_t guid; /* the end port's */
	int number; /* the switch port that followed the name, or -1 */
	bool shares_lid; /* so only its GID names it */
};

/* `map` may be NULL. Both must outlive the directory. */
struct directory *directory_new(const struct sa_client *client, const struct name_map *map);
void directory_free(struct directory *directory);

/* Gives each end port that a name or a list stands for: all of an adapter's, or a server's. */
int directory_resolve(struct directory *directory, const char *text, GArray *ports,
		      struct error *err);

/* NULL if the SA tells of no such port. */
const char *directory_name_of_lid(struct directory *directory, lid_t lid);
const char *directory_name_of_guid(struct directory *directory, uint64_t port_guid);
/* Takes in NodeRecords that came in another way. */
void directory_learn(struct directory *directory, const struct sa_table *nodes);
