#include "sm/pm/history/archive.h"

#include "ib/selection.h"
#include "sm/pm/history/slots.h"

void archive_open(struct archive *archive, struct sql *sql, const struct fabric *present)
{
	g_autoptr(GArray) slots = slots_load(sql);

	*archive = (struct archive){ sql, fabric_copy(present), pieces_load(sql),
				     g_array_new(false, false, sizeof(port_id)) };
	slots_recall_nodes(sql, archive->fabric);
	for (unsigned slot = 0; slot < slots->len; slot++) {
		port_id port = site_find(archive->fabric, g_array_index(slots, struct site, slot));

		g_array_append_val(archive->slot_ports, port);
	}
}

void archive_close(struct archive *archive)
{
	shared_release(archive->fabric);
	g_array_unref(archive->pieces);
	g_array_unref(archive->slot_ports);
}

/* The oldest go first, so from this one on the shorter pieces are all there. NULL if none is. */
static const struct piece *oldest_shorter(const GArray *pieces, unsigned span)
{
	const struct piece *oldest = NULL;

	for (unsigned i = 0; i < pieces->len; i++) {
		const struct piece *piece = &g_array_index(pieces, struct piece, i);

		if (piece->span < span && (!oldest || piece->first < oldest->first))
			oldest = piece;
	}
	return oldest;
}

static bool is_within(const GArray *chosen, unsigned count, const struct piece *piece)
{
	while (count--)
		if (g_array_index(chosen, struct piece, count).first <= piece->first &&
		    piece->first <= g_array_index(chosen, struct piece, count).last)
			return true;
	return false;
}

static int by_first(const void *a, const void *b)
{
	const struct piece *x = a, *y = b;

	return (x->first > y->first) - (x->first < y->first);
}

GArray *archive_cover(const struct archive *archive, uint64_t since, uint64_t until, bool few)
{
	static const enum span spans[] = { SPAN_DAY, SPAN_HOUR, SPAN_MINUTE };
	GArray *chosen = g_array_new(false, false, sizeof(struct piece));

	for (size_t s = 0; s < G_N_ELEMENTS(spans); s++) {
		const struct piece *shorter = oldest_shorter(archive->pieces, spans[s]);
		unsigned longer = chosen->len;

		for (unsigned i = 0; i < archive->pieces->len; i++) {
			const struct piece *piece =
				&g_array_index(archive->pieces, struct piece, i);
			bool has_parts =
				shorter &&
				(shorter->first <= piece->first ||
				 (shorter->first <= piece->last && shorter->began <= since));

			if (piece->span == spans[s] && piece->ended > since &&
			    piece->began < until &&
			    (!has_parts ||
			     (few && piece->began >= since && piece->ended <= until)) &&
			    !is_within(chosen, longer, piece))
				g_array_append_val(chosen, *piece);
		}
	}
	g_array_sort(chosen, by_first);
	return chosen;
}

struct piece_reader *archive_reader(const struct archive *archive, const bool *wanted)
{
	g_autoptr(GArray) targets = g_array_copy(archive->slot_ports);
	port_id *ports = (port_id *)targets->data;

	for (unsigned slot = 0; wanted && slot < targets->len; slot++)
		if (ports[slot] != NO_PORT && !wanted[ports[slot]])
			ports[slot] = NO_PORT;
	return piece_reader_new(archive->sql, ports, targets->len);
}

static void take_node(const struct fabric *fabric, node_id node, bool *taken)
{
	memset(taken + port_id_of(fabric, node, 1), true, fabric->nodes[node].port_count);
}

GArray *archive_select(const struct fabric *fabric, const char *names, struct error *err)
{
	g_autoptr(GArray) selection = selection_find(fabric, names, SELECT_GONE_TOO, err);
	g_autoptr(GHashTable) adapters = g_hash_table_new(g_str_hash, g_str_equal);
	g_autofree bool *taken = g_new0(bool, fabric->port_count + 1);

	if (!selection)
		return NULL;
	GArray *ports = g_array_new(false, false, sizeof(port_id));

	for (unsigned i = 0; i < selection->len; i++) {
		const struct selected *one = &g_array_index(selection, struct selected, i);
		struct node *node = &fabric->nodes[one->node];

		if (one->port != NO_PORT) {
			taken[one->port] = true;
			continue;
		}
		take_node(fabric, one->node, taken);
		/* A maker's own description names no server. */
		if (!node_is_switch(node) && *node_host_name(node).text)
			g_hash_table_add(adapters, node->description);
	}
	for (node_id node = 0; node < fabric->node_count; node++)
		if (fabric->nodes[node].absent &&
		    g_hash_table_contains(adapters, fabric->nodes[node].description))
			take_node(fabric, node, taken);
	for (port_id port = 0; port < fabric->port_count; port++)
		if (taken[port])
			g_array_append_val(ports, port);
	return ports;
}
