/* Long runs of reads, cut into slices that fit between passes. */
#include "sm/sweep/smp/private.h"

/* Enough devices to fill the window, and so few reads of each that a slice is soon over. */
enum { NODES_PER_SLICE = 32, READS_PER_NODE = 16 };

struct run {
	node_id node;
	GArray *reads;
	unsigned done, sent;
};

struct slices {
	struct exchange *exchange;
	GArray *runs;
	bool in_flight;
};

static void run_clear(void *run)
{
	g_array_unref(((struct run *)run)->reads);
}

static struct run *run_at(const struct slices *slices, unsigned index)
{
	return &g_array_index(slices->runs, struct run, index);
}

struct slices *slices_new(struct exchange *exchange)
{
	struct slices *slices = g_new(struct slices, 1);

	*slices = (struct slices){ exchange, g_array_new(false, false, sizeof(struct run)), false };
	g_array_set_clear_func(slices->runs, run_clear);
	return slices;
}

void slices_free(struct slices *slices)
{
	g_array_unref(slices->runs);
	g_free(slices);
}

void slices_clear(struct slices *slices)
{
	g_array_set_size(slices->runs, 0);
	slices->in_flight = false;
}

bool slices_have_room(const struct slices *slices)
{
	return slices->runs->len < NODES_PER_SLICE;
}

void slices_add(struct slices *slices, void *owner, struct operation read)
{
	node_id node = node_id_of(slices->exchange->fabric, read.port);

	if (!slices->runs->len || run_at(slices, slices->runs->len - 1)->node != node) {
		struct run run = { .node = node, .reads = g_array_new(false, false, sizeof(read)) };

		g_array_append_val(slices->runs, run);
	}
	read.owner = owner;
	g_array_append_val(run_at(slices, slices->runs->len - 1)->reads, read);
}

void slices_drop(struct slices *slices, node_id node)
{
	for (unsigned index = 0; index < slices->runs->len; index++)
		if (run_at(slices, index)->node == node)
			g_array_set_size(run_at(slices, index)->reads, 0);
}

bool slices_send(struct slices *slices)
{
	for (unsigned index = 0; index < slices->runs->len; index++) {
		struct run *run = run_at(slices, index);

		for (; run->sent < MIN(run->reads->len, run->done + READS_PER_NODE); run->sent++) {
			struct operation read =
				g_array_index(run->reads, struct operation, run->sent);

			exchange_add(slices->exchange, read.owner, read, NULL);
		}
	}
	return slices->in_flight = slices->runs->len > 0;
}

void slices_end(struct slices *slices)
{
	slices->in_flight = false;
	for (unsigned index = slices->runs->len; index--;) {
		struct run *run = run_at(slices, index);

		run->done = run->sent;
		if (run->done >= run->reads->len)
			g_array_remove_index(slices->runs, index);
	}
}

void slices_yield(struct slices *slices)
{
	if (!slices->in_flight)
		return;
	exchange_cancel(slices->exchange);
	slices->in_flight = false;
	for (unsigned index = 0; index < slices->runs->len; index++)
		run_at(slices, index)->sent = run_at(slices, index)->done;
}
