/* The command "history": what some ports counted together, period by period. */
#include <errno.h>
#include <math.h>

#include "ib/names.h"
#include "sm/core/json.h"
#include "sm/pm/dialect.h"
#include "sm/pm/history/history.h"
#include "sm/pm/history/inquiry.h"

struct period {
	uint64_t start, measured;
	uint64_t sums[COUNTER_COUNT];
};

static void add_up(void *sum, const struct rise *rises, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		*(uint64_t *)sum += rises[i].value;
}

static void add_piece(struct piece_reader *reader, const struct piece *piece, struct period *period)
{
	period->measured += piece->measured;
	for (enum counter counter = 0; counter < COUNTER_COUNT; counter++)
		if (counter_is_always_kept(counter))
			piece_read(reader, piece, (enum column)counter, add_up,
				   &period->sums[counter]);
}

/* The latest first. A period that is not over yet is still in its parts. */
static GPtrArray *gather(const struct inquiry *inquiry, const bool *wanted, unsigned span,
			 unsigned count)
{
	const GArray *pieces = inquiry->archive->pieces;
	struct piece_reader *reader = archive_reader(inquiry->archive, wanted);
	g_autoptr(GHashTable) by_start = g_hash_table_new(g_int64_hash, g_int64_equal);
	GPtrArray *periods = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = pieces->len; i--;) {
		const struct piece *piece = &g_array_index(pieces, struct piece, i);
		uint64_t start = piece->began / SECONDS(span) * span;
		struct period *period = g_hash_table_lookup(by_start, &start);

		if (piece->span > span || (piece->span < span && piece->summed) ||
		    MAX(piece->ended, SECONDS(start + span)) <= inquiry->since ||
		    SECONDS(start) >= inquiry->until || (!period && periods->len == count))
			continue;
		if (!period) {
			period = g_memdup2(&(struct period){ .start = start }, sizeof(*period));
			g_ptr_array_add(periods, period);
			g_hash_table_add(by_start, period);
		}
		add_piece(reader, piece, period);
	}
	piece_reader_free(reader);
	return periods;
}

/* `ticks` are those of XmitWait that the ports have in a second. */
static json_t *period_json(const struct period *period, double ticks)
{
	double seconds = round((double)period->measured / 1000) / 1000;

	return json_pack("{so sf so so so sf so}", "start", json_count(period->start), "seconds",
			 seconds, "xmit_bytes", json_count(period->sums[COUNTER_XMIT_DATA]),
			 "rcv_bytes", json_count(period->sums[COUNTER_RCV_DATA]), "xmit_wait",
			 json_count(period->sums[COUNTER_XMIT_WAIT]), "congestion",
			 ticks * seconds > 0 ?
				 MIN((double)period->sums[COUNTER_XMIT_WAIT] / ticks / seconds, 1) :
				 0,
			 "errors", errors_json(period->sums));
}

/* By port: it is one of `ports`, and has a cable or a history. A port alone is always wanted. */
static bool *find_wanted(const struct archive *archive, GArray *ports)
{
	g_autofree bool *known = g_new0(bool, archive->fabric->port_count);
	bool *wanted = g_new0(bool, archive->fabric->port_count);
	unsigned kept = 0;

	for (unsigned slot = 0; slot < archive->slot_ports->len; slot++)
		if (g_array_index(archive->slot_ports, port_id, slot) != NO_PORT)
			known[g_array_index(archive->slot_ports, port_id, slot)] = true;
	for (unsigned i = 0; i < ports->len; i++) {
		port_id port = g_array_index(ports, port_id, i);

		wanted[port] = known[port] || archive->fabric->ports[port].peer != NO_PORT ||
			       ports->len == 1;
		if (wanted[port])
			g_array_index(ports, port_id, kept++) = port;
	}
	g_array_set_size(ports, kept);
	return wanted;
}

static bool are_of_one_switch(const struct fabric *fabric, const GArray *ports)
{
	const struct node *node = node_of(fabric, g_array_index(ports, port_id, 0));

	return node_is_switch(node) && ports->len == node->port_count &&
	       node == node_of(fabric, g_array_index(ports, port_id, ports->len - 1));
}

json_t *answer_history(struct inquiry *inquiry)
{
	const struct history_span *span = history_span(json_text_at(inquiry->arguments, "by"));
	json_int_t count = json_integer_at(inquiry->arguments, "count");
	bool has_hosts = *json_text_at(inquiry->arguments, "hosts");
	const struct fabric *fabric = inquiry->archive->fabric;
	double ticks = 0;

	if (!span || count < 1)
		return inquiry_refuse(inquiry, -EINVAL,
				      "ask for at least one period, by minute, hour or day");
	g_autoptr(GArray) ports = inquiry_ports(inquiry, has_hosts ? "hosts" : "port");

	if (!ports)
		return NULL;
	port_id first = g_array_index(ports, port_id, 0);
	bool lacks_port = !has_hosts && are_of_one_switch(fabric, ports);
	g_autofree bool *wanted = find_wanted(inquiry->archive, ports);

	if (!ports->len || (lacks_port && ports->len > 1))
		return inquiry_refuse(inquiry, -EINVAL,
				      "%s has no single cable; name a port, as \"%s[1]\"",
				      node_name(fabric, fabric->ports[first].node).text,
				      node_name(fabric, fabric->ports[first].node).text);
	g_autoptr(GPtrArray) periods =
		gather(inquiry, wanted, span->seconds, MIN(count, span->kept));
	json_t *list = json_array();

	for (unsigned i = 0; i < ports->len; i++)
		ticks += link_ticks(fabric->dialect,
				    fabric->ports[g_array_index(ports, port_id, i)].rate);
	for (unsigned i = periods->len; i--;)
		json_array_append_new(list, period_json(periods->pdata[i], ticks));
	return json_pack("{so* so ss so}", "cable",
			 ports->len == 1 ? json_cable(fabric, g_array_index(ports, port_id, 0)) :
					   NULL,
			 "hosts", inquiry_hosts_json(inquiry, ports, wanted), "by", span->name,
			 "periods", list);
}
