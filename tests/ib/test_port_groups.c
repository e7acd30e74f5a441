/* Groups that are copied and edited in any order stay what plain arrays would be. */
#include <glib.h>

#include "ib/port_groups.h"
#include "tests/support/suite.h"

enum { NODES = 3, TOP = 300, GROUPS = 6, CLASSES = 4, VERSIONS = 3 };

struct version {
	struct routes *routes;
	struct port_set ports[NODES][GROUPS + 1];
	uint16_t entries[NODES][TOP + 1];
};

/* As a plan has them: by class, in narrow tables, of which one holds few LIDs. */
static void start(struct version *version)
{
	struct port_groups *groups = port_groups_new(NODES, TOP);

	*version = (struct version){ .routes = routes_new(NODES, TOP) };
	version->routes->groups = groups;
	groups->class_count = CLASSES;
	for (node_id node = 1; node < NODES; node++) {
		struct group_table *table = groups->table[node] =
			group_table_new(CLASSES - 1, 1, CLASSES, node == 1 ? TOP / 2 : TOP);

		for (unsigned class_id = 1; class_id < CLASSES; class_id++) {
			table->entries[class_id] = class_id;
			version->ports[node][class_id].word[0] = 6 << class_id;
			group_table_put(table, class_id, &version->ports[node][class_id]);
		}
		for (lid_t lid = 1; lid <= table->top_lid; lid++)
			version->entries[node][lid] = groups->class_of[lid] = lid % CLASSES;
	}
}

static void edit(struct version *version, GRand *random)
{
	node_id node = g_rand_int_range(random, 0, NODES);
	unsigned group = g_rand_int_range(random, 1, GROUPS + 1),
		 kind = g_rand_int_range(random, 0, 12);
	lid_t lid = g_rand_int_range(random, 1, TOP + 1),
	      other = g_rand_int_range(random, 0, TOP + 1);

	if (kind < 5) {
		port_set_add(&version->ports[node][group], g_rand_int_range(random, 0, NO_ROUTE));
		routes_set_group(version->routes, node, group, &version->ports[node][group]);
	} else if (kind < 7) {
		routes_set_group_of(version->routes, node, lid,
				    version->entries[node][lid] = group - 1);
	} else if (kind < 11) {
		routes_alias_group(version->routes, lid, other);
		/* A table by class has no room for a LID above its own highest. */
		for (node = 0; node < NODES; node++) {
			const struct group_table *table = routes_group_table(version->routes, node);

			version->entries[node][lid] = table && lid <= table->top_lid ?
							      version->entries[node][other] :
							      NO_GROUP;
		}
	} else {
		routes_drop_groups(version->routes, node);
		memset(version->ports[node], 0, sizeof(version->ports[node]));
		memset(version->entries[node], 0, sizeof(version->entries[node]));
	}
}

static bool agree(const struct version *a, const struct version *b, node_id node)
{
	unsigned group = 0, next_group = 0;
	lid_t next_lid = 0;
	bool same = true;

	while (++group <= GROUPS) {
		struct port_set ports = routes_group(a->routes, node, group);

		same &= port_set_equals(&ports, &a->ports[node][group]);
		if (!port_set_equals(&ports, &b->ports[node][group]))
			same &= (next_group = routes_next_group_difference(
					 a->routes, b->routes, node, next_group + 1)) == group;
	}
	for (lid_t lid = 1; lid <= TOP; lid++) {
		same &= routes_group_of(a->routes, node, lid) == a->entries[node][lid];
		if (a->entries[node][lid] != b->entries[node][lid])
			same &= (next_lid = routes_next_group_of_difference(
					 a->routes, b->routes, node, next_lid + 1, TOP + 1)) == lid;
	}
	return same && !routes_next_group_difference(a->routes, b->routes, node, next_group + 1) &&
	       routes_next_group_of_difference(a->routes, b->routes, node, next_lid + 1, TOP + 1) ==
		       TOP + 1;
}

START_TEST(copies_and_their_differences_are_exact)
{
	for (unsigned seed = 0; seed < 20; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		struct version versions[VERSIONS];

		for (unsigned i = 0; i < VERSIONS; i++)
			start(&versions[i]);
		for (unsigned step = 0; step < 30; step++) {
			struct version *one = &versions[step % VERSIONS];
			const struct version *other = &versions[(step + 1 + seed % 2) % VERSIONS];

			if (g_rand_boolean(random)) {
				shared_release(one->routes);
				*one = *other;
				one->routes = routes_copy(other->routes, NODES, TOP);
			}
			edit(one, random);
			for (node_id node = 0; node < NODES; node++)
				ck_assert_msg(agree(one, other, node) && agree(other, one, node),
					      "seed %u, step %u", seed, step);
		}
		for (unsigned i = 0; i < VERSIONS; i++)
			shared_release(versions[i].routes);
	}
}
END_TEST

SUITE("port groups", copies_and_their_differences_are_exact)
