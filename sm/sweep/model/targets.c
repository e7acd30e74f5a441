#include "sm/sweep/model/targets.h"

#include <errno.h>
#include <inttypes.h>

#include "sm/core/roll.h"

enum { BY_SHOWN = 1, BY_ACCEPTED = 2 };

struct views {
	const struct fabric *shown, *accepted;
	uint8_t *chosen; /* by node: which of the two names select it */
};

static GArray *select_in(const struct model *model, const struct fabric *fabric, const char *text,
			 enum target_kind kind, struct error *err)
{
	return kind == TARGET_GONE_TOO ? roll_select(model->ledger, fabric, text, err) :
					 selection_find(fabric, text, 0, err);
}

static void mark(const struct views *views, const GArray *selection, uint8_t by)
{
	for (unsigned at = 0; selection && at < selection->len; at++) {
		node_id node = g_array_index(selection, struct selected, at).node;

		if (node != NO_NODE)
			views->chosen[node] |= by;
	}
}

/* One that is away, or that shows no host's name as while it boots, claims nothing. */
static bool claims_a_name(const struct views *views, node_id id)
{
	const struct node *node = &views->shown->nodes[id];

	return !node->absent &&
	       !g_str_equal(node->description, views->accepted->nodes[id].description) &&
	       *node_host_name(node).text;
}

static node_id find_disputed(const struct views *views)
{
	for (node_id id = 0; id < views->shown->node_count; id++)
		if ((views->chosen[id] == BY_SHOWN || views->chosen[id] == BY_ACCEPTED) &&
		    claims_a_name(views, id))
			return id;
	return NO_NODE;
}

/* Without its domain. */
static char *server_of(const struct fabric *fabric, node_id node)
{
	struct name host = node_host_name(&fabric->nodes[node]);

	return g_ascii_strdown(host.text,
			       g_ascii_isdigit(*host.text) ? -1 : (gssize)strcspn(host.text, "."));
}

/* Where new names are asked for: an adapter that has left a chosen server, or joined one. */
static node_id find_mover(const struct views *views)
{
	g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) chosen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (node_id id = 0; id < views->shown->node_count; id++) {
		g_hash_table_add(known, server_of(views->accepted, id));
		if (views->chosen[id])
			g_hash_table_add(chosen, server_of(views->shown, id));
	}
	g_hash_table_remove(known, "");
	g_hash_table_remove(chosen, "");
	for (node_id id = 0; id < views->shown->node_count; id++) {
		g_autofree char *was = server_of(views->accepted, id);
		g_autofree char *is = server_of(views->shown, id);

		if (!g_str_equal(was, is) &&
		    (views->chosen[id] ?
			     g_hash_table_contains(known, is) :
			     !views->shown->nodes[id].absent && g_hash_table_contains(chosen, was)))
			return id;
	}
	return NO_NODE;
}

static bool refuse_renamed(const struct views *views, node_id id, struct error *err)
{
	if (id == NO_NODE)
		return false;
	const struct node *node = &views->shown->nodes[id];

	error_set(err, -EINVAL,
		  "nothing was changed, because \"%s\" (0x%016" PRIx64 ") now calls itself \"%s\". "
		  "If that is right, run `maism accept 0x%016" PRIx64 "` first. If not, give GUIDs",
		  views->accepted->nodes[id].description, node->guid, node->description,
		  node->guid);
	return true;
}

/* A server's name vouches only for adapters that were one server before. */
static bool refuse_strangers(const struct views *views, const GArray *selection, struct error *err)
{
	g_autoptr(GHashTable) last = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (unsigned at = 0; selection && at < selection->len; at++) {
		node_id node = g_array_index(selection, struct selected, at).node;
		g_autofree char *server = server_of(views->shown, node);
		const struct node *was = &views->accepted->nodes[node];
		const struct node *other = g_hash_table_lookup(last, server);

		g_hash_table_insert(last, g_strdup(server), (void *)was);
		if (!*server || !other ||
		    g_str_equal(node_host_name(other).text, node_host_name(was).text))
			continue;
		error_set(err, -EINVAL,
			  "nothing was changed, because adapters of several servers now call "
			  "themselves %s: 0x%016" PRIx64 " was \"%s\", and 0x%016" PRIx64
			  " was \"%s\". Accept each by itself, by its GUID",
			  server, other->guid, other->description, was->guid, was->description);
		return true;
	}
	return false;
}

GArray *targets_select(const struct model *model, const char *text, enum target_kind kind,
		       struct error *err)
{
	const struct fabric *fabric = model->fabric;
	g_autoptr(GArray) by_shown = select_in(model, fabric, text, kind, err);
	struct fabric *accepted = names_as_accepted(model);

	if (!accepted)
		return g_steal_pointer(&by_shown);
	/* It is the operator who names a switch. */
	for (node_id id = 0; id < fabric->node_count; id++)
		if (node_is_switch(&fabric->nodes[id]))
			accepted->nodes[id] = fabric->nodes[id];

	g_autoptr(GArray) by_accepted =
		kind == TARGET_AS_SHOWN ? NULL : select_in(model, accepted, text, kind, NULL);
	g_autofree uint8_t *chosen = g_new0(uint8_t, fabric->node_count);
	const struct views views = { fabric, accepted, chosen };

	mark(&views, by_shown, BY_SHOWN);
	mark(&views, by_accepted, BY_ACCEPTED);

	bool is_refused = kind == TARGET_AS_SHOWN ? refuse_strangers(&views, by_shown, err) :
			  by_accepted ? refuse_renamed(&views, find_disputed(&views), err) :
					refuse_renamed(&views, find_mover(&views), err);

	shared_release(accepted);
	if (is_refused)
		return NULL;
	return by_accepted ? g_steal_pointer(&by_accepted) : g_steal_pointer(&by_shown);
}
