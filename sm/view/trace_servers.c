#include "sm/view/trace_servers.h"

#include <errno.h>
#include <inttypes.h>

#include "ib/selection.h"

/* One adaptive path of a large tree has hundreds of cables, and each takes kilobytes to tell. */
enum { PATHS_MAX = 1024, HOPS_MAX = 20000 };

/* What trace_path() is asked about. */
struct end {
	char *name;
	struct name server; /* empty if it is in none */
	const char *rail; /* the rest of its description */
};

static void end_clear(void *end)
{
	g_free(((struct end *)end)->name);
}

static const struct end *end_at(const GArray *ends, unsigned index)
{
	return &g_array_index(ends, struct end, index);
}

static int compare_ends(const void *one, const void *other)
{
	const struct end *a = one, *b = other;

	return strcmp(a->server.text, b->server.text) ?: strverscmp(a->rail, b->rail);
}

/* What may be one of a port's several LIDs, or a virtual port, is left as it is. */
static GArray *ends_of(const struct fabric *fabric, const char *text)
{
	g_autoptr(GArray) selection = selection_find(fabric, text, 0, NULL);
	GArray *ends = g_array_new(false, false, sizeof(struct end));

	g_array_set_clear_func(ends, end_clear);
	if (!selection || (selection->len == 1 && g_ascii_isdigit(*text)))
		return g_array_append_vals(ends, &(struct end){ g_strdup(text), .rail = "" }, 1);
	for (unsigned at = 0; at < selection->len; at++) {
		const struct selected *one = &g_array_index(selection, struct selected, at);
		const struct node *node = &fabric->nodes[one->node];
		struct end end = { .server = node_host_name(node) };

		end.rail = node->description + strlen(end.server.text);
		/* Written as a namesake is, it is found with no search. */
		end.name = g_strdup_printf(one->port == NO_PORT ? "%s (0x%016" PRIx64 ")" :
								  "%s (0x%016" PRIx64 ")[%d]",
					   node->description, one->guid, one->number);
		g_array_append_val(ends, end);
	}
	g_array_sort(ends, compare_ends);
	return ends;
}

/* How many ends from `first` on are in its server. */
static unsigned server_size(const GArray *ends, unsigned first)
{
	const char *server = end_at(ends, first)->server.text;
	unsigned next = first + 1;

	while (*server && next < ends->len && g_str_equal(server, end_at(ends, next)->server.text))
		next++;
	return next - first;
}

/* The adapter of the same name, or else the one in the same place. */
static const struct end *partner(const struct end *ends, unsigned count, const struct end *of,
				 unsigned place)
{
	const struct end *in_place = &ends[place % MAX(count, 1)];

	for (unsigned at = 0; at < count && !g_str_equal(in_place->rail, of->rail); at++)
		if (g_str_equal(ends[at].rail, of->rail))
			return &ends[at];
	return in_place;
}

static void pair_rails(const struct end *from, unsigned from_count, const struct end *to,
		       unsigned to_count, GPtrArray *pairs)
{
	if (*from->server.text && g_str_equal(from->server.text, to->server.text))
		return;
	for (unsigned at = 0; at < MAX(from_count, to_count); at++) {
		bool leads = from_count >= to_count;

		g_ptr_array_add(pairs,
				(leads ? &from[at] : partner(from, from_count, &to[at], at))->name);
		g_ptr_array_add(pairs,
				(leads ? partner(to, to_count, &from[at], at) : &to[at])->name);
	}
}

json_t *trace_servers(const struct snapshot *snapshot, const struct readings *readings,
		      const char *from, const char *to, struct error *err)
{
	g_autoptr(GArray) sources = ends_of(snapshot->fabric, from);
	g_autoptr(GArray) targets = ends_of(snapshot->fabric, to);
	g_autoptr(GPtrArray) pairs = g_ptr_array_new();
	json_auto_t *paths = json_array();
	bool arrives = true;
	size_t hops = 0;

	if (sources->len == 1 && targets->len == 1)
		return trace_path(snapshot, readings, from, to, err);
	for (unsigned i = 0; i < sources->len; i += server_size(sources, i))
		for (unsigned j = 0; j < targets->len && pairs->len <= 2 * PATHS_MAX;
		     j += server_size(targets, j))
			pair_rails(end_at(sources, i), server_size(sources, i), end_at(targets, j),
				   server_size(targets, j), pairs);
	if (!pairs->len || pairs->len > 2 * PATHS_MAX) {
		error_set(err, -EINVAL, "%s",
			  pairs->len ? "those are over 1,024 paths; name fewer, or ask `maism "
				       "report` about a job's hosts" :
				       "those are one server; name two of its adapters, by their "
				       "whole descriptions");
		return NULL;
	}
	for (unsigned at = 0; at < pairs->len; at += 2) {
		json_t *path =
			trace_path(snapshot, readings, pairs->pdata[at], pairs->pdata[at + 1], err);

		if (!path)
			return NULL;
		arrives &= json_is_true(json_object_get(path, "arrives"));
		json_array_append_new(paths, path);
		hops += json_array_size(json_object_get(path, "other_hops"));
		if (at && hops > HOPS_MAX) {
			error_set(err, -EINVAL,
				  "those paths have over 20,000 adaptive hops; name fewer, or ask "
				  "`maism report` about a job's hosts");
			return NULL;
		}
	}
	json_t *result = json_copy(json_array_get(paths, 0));

	json_object_update_new(result, json_pack("{sb sO}", "arrives", arrives, "paths", paths));
	return result;
}
