#include "ib/base/trie.h"

#include <glib.h>

#include "ib/base/shared.h"

/* Keys are taken from their low end, where GUIDs differ most. */
enum { STEP = 4, WAYS = 1 << STEP };

/* A leaf has an object and no children, and sits as high as its key allows. */
struct trie {
	struct shared shared;
	uint64_t key;
	const void *object;
	struct trie *children[];
};

static void destroy(void *object)
{
	struct trie *trie = object;

	for (unsigned way = 0; !trie->object && way < WAYS; way++)
		shared_release(trie->children[way]);
	shared_release(trie->object);
	g_free(trie);
}

static struct trie *node_new(uint64_t key, const void *object)
{
	struct trie *trie = g_malloc0(sizeof(*trie) + (object ? 0 : WAYS * sizeof(void *)));

	shared_init(trie, destroy);
	trie->key = key;
	trie->object = shared_hold(object);
	return trie;
}

static unsigned way_of(uint64_t key, unsigned shift)
{
	return (key >> shift) % WAYS;
}

/* A leaf counts as a branch that has only itself below it. */
static const struct trie *child_of(const struct trie *trie, unsigned shift, unsigned way)
{
	if (trie && trie->object)
		return way_of(trie->key, shift) == way ? trie : NULL;
	return trie ? trie->children[way] : NULL;
}

const void *trie_find(const struct trie *trie, uint64_t key)
{
	for (uint64_t rest = key; trie && !trie->object; rest >>= STEP)
		trie = trie->children[rest % WAYS];
	return trie && trie->key == key ? trie->object : NULL;
}

static void replace(struct trie **place, struct trie *with)
{
	shared_release(*place);
	*place = with;
}

/* A branch that is down to one leaf gives way to it. */
static void collapse(struct trie **place)
{
	struct trie *only = NULL;

	for (unsigned way = 0; way < WAYS; way++) {
		struct trie *child = (*place)->children[way];

		if (child && (only || !child->object))
			return;
		only = only ?: child;
	}
	replace(place, shared_hold(only));
}

/* NOLINTNEXTLINE(misc-no-recursion): a key has 16 steps */
static void put(struct trie **place, unsigned shift, uint64_t key, const void *object)
{
	const struct trie *old = *place;

	if (!old || (old->object && old->key == key)) {
		replace(place, object ? node_new(key, object) : NULL);
		return;
	}
	if (old->object || !shared_is_sole(old)) {
		struct trie *branch = node_new(0, NULL);

		for (unsigned way = 0; way < WAYS; way++)
			branch->children[way] = shared_hold(child_of(old, shift, way));
		replace(place, branch);
	}
	put(&(*place)->children[way_of(key, shift)], shift + STEP, key, object);
	if (!object)
		collapse(place);
}

void trie_put(struct trie **trie, uint64_t key, const void *object)
{
	if (trie_find(*trie, key) != object)
		put(trie, 0, key, object);
}

/* NOLINTNEXTLINE(misc-no-recursion): as above */
static void compare(const struct trie *before, const struct trie *after, unsigned shift,
		    trie_visitor *visit, void *context)
{
	if (before == after)
		return;
	if ((before && !before->object) || (after && !after->object) ||
	    (before && after && before->key != after->key)) {
		for (unsigned way = 0; way < WAYS; way++)
			compare(child_of(before, shift, way), child_of(after, shift, way),
				shift + STEP, visit, context);
		return;
	}
	const void *old = before ? before->object : NULL, *new = after ? after->object : NULL;

	if (old != new)
		visit(context, before ? before->key : after->key, old, new);
}

void trie_compare(const struct trie *before, const struct trie *after, trie_visitor *visit,
		  void *context)
{
	compare(before, after, 0, visit, context);
}
