/*
 * Partitions are handed out one at a time. A port's keys so far are a path in a trie, so ports that
 * agree share a node, and the work is one step for each membership.
 */
#include <stdlib.h>

#include "sm/policy/arena.h"
#include "sm/policy/grants/grants_private.h"

struct trie_node {
	uint32_t parent;
	uint16_t key;
	uint16_t claim; /* the first key on the path whose partition has index0 */
	uint16_t named; /* the key on the path that index0_for gives index 0 */
	uint32_t depth;
	uint32_t children_round; /* the round for which `children` holds */
	uint32_t children[2][2]; /* by whether the key is full, and is named */
	struct key_list *list;
};

/* A port's standing in this round: the most specific mention wins, and then the full one. */
enum { STANDING_FULL = 1, STANDING_STEP = 2, STANDING_FORCED = 0xfe };

static const uint8_t precedence[] = {
	[MEMBER_ALL] = 1,   [MEMBER_HOSTS] = 2,	   [MEMBER_SWITCHES] = 2, [MEMBER_ROUTERS] = 2,
	[MEMBER_GROUP] = 3, [MEMBER_MANAGERS] = 4, [MEMBER_PORT] = 5,
};

struct builder {
	struct grants *grants;
	const struct fabric *fabric;
	struct members *members;
	const struct grants *limit; /* or NULL */
	GArray *trie;
	uint32_t round;
	uint32_t *node_of_port;
	uint8_t *standing; /* by port; 0 if it is no member */
	uint16_t *named; /* by port: the key that index0_for chooses, or 0 */
	port_id *mentioned;
	unsigned mentioned_count;
};

static struct trie_node *trie_at(const struct builder *b, uint32_t index)
{
	return &g_array_index(b->trie, struct trie_node, index);
}

static const GArray *ports_of_kind(struct builder *b, enum member_kind kind)
{
	return members_ports(b->members, &(struct policy_member){ .kind = kind });
}

static void mention(struct builder *b, const GArray *ports, uint8_t standing)
{
	for (unsigned i = 0; i < ports->len; i++) {
		port_id port = g_array_index(ports, port_id, i);

		if (!b->standing[port])
			b->mentioned[b->mentioned_count++] = port;
		b->standing[port] = MAX(b->standing[port], standing);
	}
}

static void mention_members(struct builder *b, const struct policy_members *members, bool full)
{
	for (unsigned i = 0; i < members->count; i++)
		mention(b, members_ports(b->members, &members->at[i]),
			precedence[members->at[i].kind] * STANDING_STEP + full);
}

static uint32_t trie_child(struct builder *b, uint32_t index, uint16_t key, bool claims, bool named)
{
	struct trie_node *node = trie_at(b, index);
	bool full = key & PKEY_FULL;

	if (node->children_round != b->round) {
		node->children_round = b->round;
		memset(node->children, 0, sizeof(node->children));
	}
	if (node->children[full][named])
		return node->children[full][named];

	struct trie_node child = { .parent = index, .key = key, .depth = node->depth + 1 };

	child.claim = node->claim ?: claims ? key : 0;
	child.named = named ? key : node->named;
	node->children[full][named] = b->trie->len;
	g_array_append_val(b->trie, child);
	return b->trie->len - 1;
}

/* Gives the key to every port that was mentioned, and ends the round. */
static void hand_out(struct builder *b, uint16_t pkey, bool claims)
{
	b->round++;
	for (unsigned i = 0; i < b->mentioned_count; i++) {
		port_id port = b->mentioned[i];
		uint16_t key = b->standing[port] & STANDING_FULL ? pkey | PKEY_FULL : pkey;

		if (b->limit)
			key &= grants_membership(b->limit, port, pkey);
		if (key)
			b->node_of_port[port] = trie_child(b, b->node_of_port[port], key, claims,
							   b->named[port] == pkey);
		b->standing[port] = 0;
	}
	b->mentioned_count = 0;
}

/* Every port needs this key to reach the SA, and a manager needs it in full to answer. */
static void manage_infiniband(struct builder *b)
{
	mention(b, ports_of_kind(b, MEMBER_ALL), STANDING_STEP);
	mention(b, ports_of_kind(b, MEMBER_MANAGERS), STANDING_FORCED | STANDING_FULL);
}

static void keep_mentions(struct builder *b, bool (*keeps)(const struct builder *b, port_id port))
{
	unsigned kept = 0;

	for (unsigned i = 0; i < b->mentioned_count; i++) {
		port_id port = b->mentioned[i];

		if (keeps(b, port))
			b->mentioned[kept++] = port;
		else
			b->standing[port] = 0;
	}
	b->mentioned_count = kept;
}

static bool is_management_host(const struct builder *b, port_id port)
{
	return b->standing[port] & STANDING_FULL && b->fabric->ports[port].may_manage;
}

static bool takes_limited_key(const struct builder *b, port_id port)
{
	return b->fabric->ports[port].number || node_of(b->fabric, port)->enhanced_port0;
}

/*
 * Every port but a base port 0 holds the limited key. The full one is for switches, managers, and
 * those of the hosts that their switch port allows to manage and the policy makes full members.
 */
static void manage_omnipath(struct builder *b)
{
	keep_mentions(b, is_management_host);
	mention(b, ports_of_kind(b, MEMBER_SWITCHES), STANDING_FORCED | STANDING_FULL);
	mention(b, ports_of_kind(b, MEMBER_MANAGERS), STANDING_FORCED | STANDING_FULL);
	hand_out(b, PKEY_DEFAULT, false);
	mention(b, ports_of_kind(b, MEMBER_ALL), STANDING_STEP);
	keep_mentions(b, takes_limited_key);
}

static void fix_infiniband(struct key_list *list)
{
	list->fixed[0] = list->fixed[0] ?: key_list_find(list, PKEY_DEFAULT);
}

static void fix_omnipath(struct key_list *list)
{
	if (!list->fixed[0] || pkey_base(list->fixed[0]) == PKEY_DEFAULT) {
		list->index0_claimed = false;
		list->fixed[0] = pkey_base(list->keys[0]) == PKEY_DEFAULT ? 0 : list->keys[0];
	}
	list->fixed[1] = PKEY_DEFAULT;
	if (key_list_find(list, PKEY_DEFAULT) & PKEY_FULL)
		list->fixed[2] = PKEY_DEFAULT | PKEY_FULL;
}

static const struct {
	/* Adds to the policy's own mentions for the key 0x7fff, before that is handed out. */
	void (*manage)(struct builder *b);
	void (*fix_indexes)(struct key_list *list);
} dialects[DIALECT_COUNT] = {
	[DIALECT_INFINIBAND] = { manage_infiniband, fix_infiniband },
	[DIALECT_OMNIPATH] = { manage_omnipath, fix_omnipath },
};

static int by_base(const void *left, const void *right)
{
	uint16_t a = *(const uint16_t *)left, b = *(const uint16_t *)right;

	return pkey_base(a) - pkey_base(b) ?: a - b;
}

struct key_list *key_list_extend(const struct key_list *list, const uint16_t *more, unsigned count,
				 uint16_t index0, enum dialect dialect)
{
	unsigned all = list->count + count;
	struct key_list *sum = g_malloc0(sizeof(*sum) + all * sizeof(uint16_t));

	memcpy(sum->keys, list->keys, list->count * sizeof(uint16_t));
	for (unsigned i = 0; i < count; i++)
		sum->keys[list->count + i] = more[i];
	qsort(sum->keys, all, sizeof(uint16_t), by_base);
	for (unsigned i = 0; i < all; i++)
		if (i + 1 == all || pkey_base(sum->keys[i + 1]) != pkey_base(sum->keys[i]) ||
		    (dialect == DIALECT_OMNIPATH && sum->keys[i] == PKEY_DEFAULT &&
		     sum->keys[i + 1] != PKEY_DEFAULT))
			sum->keys[sum->count++] = sum->keys[i];
	sum->fixed[0] = key_list_find(sum, index0 ?: list->index0_claimed ? list->fixed[0] : 0);
	sum->index0_claimed = sum->fixed[0];
	if (sum->count)
		dialects[dialect].fix_indexes(sum);
	return sum;
}

static struct key_list *list_of(struct builder *b, struct trie_node *end)
{
	if (end->list)
		return end->list;

	struct key_list *list =
		arena_alloc(b->grants->arena, sizeof(*list) + end->depth * sizeof(uint16_t));

	for (const struct trie_node *node = end; node->depth; node = trie_at(b, node->parent))
		list->keys[list->count++] = node->key;
	qsort(list->keys, list->count, sizeof(uint16_t), by_base);
	list->fixed[0] = end->claim ?: end->named;
	list->index0_claimed = list->fixed[0];
	dialects[b->fabric->dialect].fix_indexes(list);
	return end->list = list;
}

static void mention_partition(struct builder *b, const struct policy_partition *partition)
{
	mention_members(b, &partition->full, true);
	mention_members(b, &partition->limited, false);
}

/* The most specific mention holds, and then the first. */
static void name_index0_keys(struct builder *b)
{
	const struct policy *policy = b->grants->policy;
	g_autofree uint8_t *best = g_new0(uint8_t, b->fabric->port_count);

	for (unsigned i = 0; i < policy->partitions.count; i++) {
		mention_members(b, &policy->partitions.at[i].index0_for, false);
		while (b->mentioned_count) {
			port_id port = b->mentioned[--b->mentioned_count];

			if (b->standing[port] > best[port])
				b->named[port] =
					grants_pkey_of(b->grants, &policy->partitions.at[i]);
			best[port] = MAX(best[port], b->standing[port]);
			b->standing[port] = 0;
		}
	}
}

/* Unless 0x7fff is declared, it follows the default partition, as it does where they are one. */
static void hand_out_partitions(struct builder *b)
{
	unsigned count;
	const struct policy_partition *partitions = grants_partitions(b->grants, &count),
				      *model = NULL;
	bool management_declared = false;

	for (unsigned i = 0; i < count; i++) {
		uint16_t pkey = grants_pkey_of(b->grants, &partitions[i]);

		mention_partition(b, &partitions[i]);
		if (pkey == b->grants->default_pkey)
			model = &partitions[i];
		if (pkey == PKEY_DEFAULT) {
			management_declared = true;
			dialects[b->fabric->dialect].manage(b);
		}
		hand_out(b, pkey, partitions[i].index0);
	}
	if (management_declared)
		return;
	if (model)
		mention_partition(b, model);
	dialects[b->fabric->dialect].manage(b);
	hand_out(b, PKEY_DEFAULT, false);
}

void grant_keys(struct grants *grants, const struct fabric *fabric, struct members *members,
		const struct grants *limit)
{
	g_autoptr(GArray) trie = g_array_new(FALSE, TRUE, sizeof(struct trie_node));
	g_autofree uint32_t *node_of_port = g_new0(uint32_t, fabric->port_count);
	g_autofree uint8_t *standing = g_new0(uint8_t, fabric->port_count);
	g_autofree uint16_t *named = g_new0(uint16_t, fabric->port_count);
	g_autofree port_id *mentioned = g_new(port_id, fabric->port_count);
	struct builder b = { grants,	   fabric,   members, limit,	 trie, 0,
			     node_of_port, standing, named,   mentioned, 0 };

	g_array_set_size(trie, 1);
	name_index0_keys(&b);
	hand_out_partitions(&b);
	for (port_id port = 0; port < fabric->port_count; port++)
		if (node_of_port[port])
			grants->keys[port] = list_of(&b, trie_at(&b, node_of_port[port]));
}
