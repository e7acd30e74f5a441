/* A verdict in words. */
#include <errno.h>
#include <glib.h>

#include "ib/names.h"
#include "ib/verify/verify.h"

enum { LOOP_LINKS_IN_ERROR = 6 };

static const char *const causes[] = {
	[LOSS_NO_ENTRY] = "has no entry for it",
	[LOSS_NO_CABLE] = "sends it to a port that has no cable",
	[LOSS_WRONG_PORT] = "delivers it to the wrong port",
	[LOSS_CIRCLES] = "sends it round in circles",
	[LOSS_NO_LANE] = "has no lane for it",
	[LOSS_BAD_CHOICE] = "has a port in its group that leads to no switch",
};

static void add_loop_title(GString *text, const struct verdict *verdict)
{
	g_string_append_printf(text, "credit loop through %s",
			       counted(verdict->loop_length, "cable", "cables").text);
}

static void add_loss_title(GString *text, const struct verdict *verdict)
{
	g_string_append_printf(text, "%s to %s",
			       counted(verdict->lost_count, "lost path", "lost paths").text,
			       counted(verdict->lost_lids, "LID", "LIDs").text);
}

static void add_loss(GString *text, const struct lost_path *lost, const struct fabric *fabric)
{
	const struct port *to = &fabric->ports[lost->to];

	g_string_append_printf(
		text, "from %s to LID %u (%s): %s %s", node_name(fabric, lost->from).text,
		lost->lid,
		(to->number ? port_name(fabric, lost->to) : node_name(fabric, to->node)).text,
		node_name(fabric, lost->at).text, causes[lost->cause]);
}

static void add_others(GString *text, const struct verdict *verdict, const struct fabric *fabric,
		       const char *end)
{
	if (verdict->clash_count)
		g_string_append_printf(text, "%s of LIDs, such as %s and %s on LID %u%s",
				       counted(verdict->clash_count, "clash", "clashes").text,
				       port_name(fabric, verdict->clash[0]).text,
				       port_name(fabric, verdict->clash[1]).text,
				       MAX(fabric->ports[verdict->clash[0]].lid,
					   fabric->ports[verdict->clash[1]].lid),
				       end);
	if (verdict->off_tree_count)
		g_string_append_printf(text, "%s off the multicast tree, such as %s%s",
				       counted(verdict->off_tree_count, "switch", "switches").text,
				       node_name(fabric, verdict->off_tree).text, end);
}

int verdict_error(const struct verdict *verdict, const struct fabric *fabric, struct error *err)
{
	g_autoptr(GString) text = g_string_new(NULL);

	if (verdict_is_sound(verdict))
		return 0;
	if (verdict->loop_length) {
		add_loop_title(text, verdict);
		g_string_append_printf(text, " on lane %u:", verdict->loop[0].lane);
		for (unsigned i = 0; i < MIN(verdict->loop_length, LOOP_LINKS_IN_ERROR); i++)
			g_string_append_printf(text, "%s %s", i ? " ->" : "",
					       port_name(fabric, verdict->loop[i].exit).text);
		g_string_append(text,
				verdict->loop_length > LOOP_LINKS_IN_ERROR ? " -> ...; " : "; ");
	}
	if (verdict->lost_count) {
		add_loss_title(text, verdict);
		g_string_append(text, ", such as ");
		add_loss(text, verdict->lost, fabric);
		g_string_append(text, "; ");
	}
	add_others(text, verdict, fabric, "; ");
	return error_set(err, -EINVAL, "%.*s", (int)text->len - 2, text->str);
}

static void add_loop(GString *text, const struct verdict *verdict, const struct fabric *fabric)
{
	add_loop_title(text, verdict);
	g_string_append(text, ", each waiting for the next:\n");
	for (unsigned i = 0; i < MIN(verdict->loop_length, VERDICT_LOOP_MAX); i++) {
		const struct loop_link *link = &verdict->loop[i];

		g_string_append_printf(
			text, "  %s -> %s, lane %u, ", port_name(fabric, link->exit).text,
			port_name(fabric, fabric->ports[link->exit].peer).text, link->lane);
		if (link->lid)
			g_string_append_printf(text, "packets for LID %u\n", link->lid);
		else
			g_string_append(text, "multicast\n");
	}
	if (verdict->loop_length > VERDICT_LOOP_MAX)
		g_string_append_printf(text, "  and %u more\n",
				       verdict->loop_length - VERDICT_LOOP_MAX);
}

char *verdict_describe(const struct verdict *verdict, const struct fabric *fabric)
{
	GString *text = g_string_new(NULL);

	if (verdict->loop_length)
		add_loop(text, verdict, fabric);
	if (verdict->lost_count) {
		add_loss_title(text, verdict);
		g_string_append(text, ":\n");
	}
	for (unsigned i = 0; i < MIN(verdict->lost_lids, VERDICT_LOST_MAX); i++) {
		g_string_append(text, "  ");
		add_loss(text, &verdict->lost[i], fabric);
		g_string_append_c(text, '\n');
	}
	if (verdict->lost_lids > VERDICT_LOST_MAX)
		g_string_append_printf(text, "  and to %u more\n",
				       verdict->lost_lids - VERDICT_LOST_MAX);
	add_others(text, verdict, fabric, "\n");
	return g_string_free(text, false);
}
