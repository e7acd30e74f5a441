#include "hw/sim/server/control.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>

#include "ib/base/text.h"
#include "ib/selection.h"

/* A word of an order, and the most that its kind allows. */
struct word {
	struct order *order;
	const char *text;
	uint64_t max;
};

/* Returns false for a word of the wrong form. It may say more in the order's `err`. */
typedef bool parser(const struct word *word, union argument *out);

struct kind {
	const char *name;
	parser *parse;
	const char *expected;
	uint64_t max;
};

static const struct sim_command *const tables[] = { sim_fault_commands, sim_report_commands,
						    sim_vport_commands, sim_adaptive_commands };

json_t *order_refuse(struct order *order, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(order->err.text, sizeof(order->err.text), format, args);
	va_end(args);
	return NULL;
}

uint16_t order_pkey(const struct order *order, port_id port, unsigned index)
{
	struct sim_port_facts facts;

	if (order->count > index)
		return order->arguments[index].number;
	sim_port_facts(order->sim, port, &facts);
	return facts.pkeys[0];
}

/* Today's names and LIDs come first. A node that is off is found by the name that it began with. */
static bool resolve(struct order *order, const char *word, node_id *node, port_id *port)
{
	if (!order->now)
		order->now = sim_fabric(order->sim);
	if (!names_resolve(order->now, word, node, port, &order->err))
		return true;
	return !names_resolve(order->control->fabric, word, node, port, NULL) &&
	       order->now->nodes[*node].absent;
}

static bool parse_node(const struct word *word, union argument *out)
{
	port_id port;

	return resolve(word->order, word->text, &out->node, &port);
}

static bool parse_node_or_all(const struct word *word, union argument *out)
{
	out->node = NO_NODE;
	return !strcmp(word->text, "all") || parse_node(word, out);
}

/* Without a number: a switch's port 0, or an adapter's first port that has a cable. */
static bool parse_port(const struct word *word, union argument *out)
{
	const struct fabric *fabric = word->order->control->fabric;
	node_id node;

	if (!resolve(word->order, word->text, &node, &out->port))
		return false;
	if (out->port != NO_PORT)
		return true;
	out->port = port_id_of(fabric, node, !node_is_switch(&fabric->nodes[node]));
	for (unsigned number = fabric->nodes[node].port_count; number; number--)
		if (!node_is_switch(&fabric->nodes[node]) &&
		    port_of(fabric, node, number)->peer != NO_PORT)
			out->port = port_id_of(fabric, node, number);
	return true;
}

static bool parse_end_port(const struct word *word, union argument *out)
{
	if (!parse_port(word, out))
		return false;
	out->port = end_port_of(word->order->control->fabric, out->port);
	return true;
}

static bool parse_number(const struct word *word, union argument *out)
{
	bool hex = !g_ascii_strncasecmp(word->text, "0x", 2);

	return g_ascii_string_to_unsigned(word->text + 2 * hex, hex ? 16 : 10, 0, word->max,
					  &out->number, NULL);
}

static bool parse_milliseconds(const struct word *word, union argument *out)
{
	char *end;
	double time = g_ascii_strtod(word->text, &end) * MILLISECONDS(1);

	if (end == word->text || *end || !(time >= 0 && time <= (double)word->max))
		return false;
	out->duration = llround(time);
	return true;
}

static bool parse_share(const struct word *word, union argument *out)
{
	char *end;

	out->share = g_ascii_strtod(word->text, &end);
	if (end != word->text && *end == '%') {
		out->share /= 100;
		end++;
	}
	return end != word->text && !*end && out->share >= 0 && out->share <= 1;
}

static bool parse_switch(const struct word *word, union argument *out)
{
	out->on = !strcmp(word->text, "on");
	return out->on || !strcmp(word->text, "off");
}

static bool parse_text(const struct word *word, union argument *out)
{
	out->text = word->text;
	return strlen(word->text) <= word->max;
}

static bool parse_guid(const struct word *word, union argument *out)
{
	return text_parse_guid(word->text, &out->number) && out->number;
}

static bool parse_any_guid(const struct word *word, union argument *out)
{
	return !strcmp(word->text, "0") || text_parse_guid(word->text, &out->number);
}

static bool parse_own_lid(const struct word *word, union argument *out)
{
	return out->on = !strcmp(word->text, "own-lid");
}

static bool parse_quirk(const struct word *word, union argument *out)
{
	while (out->number < QUIRK_COUNT && strcmp(sim_quirk_name(out->number), word->text) != 0)
		out->number++;
	return out->number < QUIRK_COUNT;
}

static bool parse_rate(const struct word *word, union argument *out)
{
	return !strcmp(word->text, "full") || rate_parse(word->text, &out->rate);
}

static bool parse_counter(const struct word *word, union argument *out)
{
	return counter_parse(word->text, &out->counter);
}

static bool parse_mgid(const struct word *word, union argument *out)
{
	return inet_pton(AF_INET6, word->text, out->gid) == 1 && out->gid[0] == 0xff;
}

#define A_TIME "a number of milliseconds from 0 to 3600000, such as 20 or 0.05"

static const struct kind kinds[] = {
	{ "NODE", parse_node, NULL, 0 },
	{ "NODE|all", parse_node_or_all, NULL, 0 },
	{ "PORT", parse_port, NULL, 0 },
	{ "HOST", parse_end_port, NULL, 0 },
	{ "on|off", parse_switch, "on or off", 0 },
	{ "SHARE", parse_share, "a share from 0 to 1, or a percentage such as 5%", 0 },
	{ "TEXT", parse_text, "a text of at most 64 bytes", DESCRIPTION_SIZE },
	{ "SERIAL", parse_text, "a text of at most 16 bytes", 16 },
	{ "CELSIUS", parse_number, NULL, INT8_MAX },
	{ "MICROWATTS", parse_number, NULL, UINT16_MAX / 10 },
	{ "GUID", parse_guid, "a GUID such as 0x0002c90300001000", 0 },
	{ "GUID|0", parse_any_guid, "a GUID such as 0x0002c90300001000, or 0", 0 },
	{ "own-lid", parse_own_lid, "own-lid", 0 },
	{ "QUIRK", parse_quirk, "a quirk's name; `vport quirks` lists them", 0 },
	{ "INDEX", parse_number, NULL, UINT16_MAX },
	{ "RATE|full", parse_rate, "a width and speed such as 2xEDR, or full", 0 },
	{ "COUNTER", parse_counter, "a counter's name; `counters PORT` lists them", 0 },
	{ "MGID", parse_mgid, "a multicast GID such as ff12:401b:ffff::ffff:ffff", 0 },
	{ "VALUE", parse_number, NULL, UINT64_MAX },
	{ "MILLISECONDS", parse_milliseconds, A_TIME, SECONDS(3600) },
	{ "JITTER", parse_milliseconds, A_TIME, SECONDS(3600) },
	{ "QUEUE", parse_number, NULL, SIM_SMP_BUFFER_MAX },
	{ "GROUPS", parse_number, NULL, 4095 },
	{ "TRAP", parse_number, NULL, UINT16_MAX },
	{ "PKEY", parse_number, NULL, UINT16_MAX },
	{ "LID", parse_number, NULL, UINT16_MAX },
	{ "SL", parse_number, NULL, 31 },
	{ "BYTES", parse_number, NULL, UINT16_MAX },
	{ "ATTRIBUTE", parse_number, NULL, UINT16_MAX },
	{ "MODIFIER", parse_number, NULL, UINT32_MAX },
};

static int parse_argument(struct order *order, char *kind_name, const char *word)
{
	const struct kind *kind = kinds;

	g_strstrip(g_strdelimit(kind_name, "[]", ' '));
	while (strcmp(kind->name, kind_name) != 0)
		kind++;
	if (kind->parse(&(struct word){ order, word, kind->max },
			&order->arguments[order->count++]))
		return 0;
	if (kind->parse == parse_number)
		return error_set(&order->err, -EINVAL,
				 "%s is \"%s\", but must be a number from 0 to %" PRIu64,
				 kind->name, word, kind->max);
	if (kind->expected)
		return error_set(&order->err, -EINVAL, "\"%s\" is not %s", word, kind->expected);
	return -ENOENT;
}

static int parse_arguments(struct order *order, const struct sim_command *command, char **words)
{
	g_auto(GStrv) names = g_strsplit(command->arguments, " ", 0);
	unsigned given = g_strv_length(words);
	int code = 0;

	if (given > g_strv_length(names) || (names[given] && names[given][0] != '['))
		return error_set(&order->err, -EINVAL, "the command is: %s%s%s", command->name,
				 names[0] ? " " : "", command->arguments);
	for (unsigned i = 0; !code && i < given; i++)
		code = parse_argument(order, names[i], words[i]);
	return code;
}

static const struct sim_command *find_command(char **words)
{
	g_autofree char *pair = words[0] ? g_strjoin(" ", words[0], words[1], NULL) : NULL;

	for (size_t i = 0; pair && i < G_N_ELEMENTS(tables); i++)
		for (const struct sim_command *command = tables[i]; command->name; command++)
			if (strchr(command->name, ' ') ? words[1] && !strcmp(command->name, pair) :
							 !strcmp(command->name, words[0]))
				return command;
	return NULL;
}

/* What a first argument stands for if that is several nodes or ports, as they were at the start. */
static GArray *find_several(const struct control *control, const struct sim_command *command,
			    const char *word)
{
	bool is_device = g_regex_match_simple("^(NODE|PORT|HOST)\\b", command->arguments, 0, 0);
	node_id node;
	port_id port;

	if (!word || !is_device || !names_resolve(control->fabric, word, &node, &port, NULL))
		return NULL;
	return selection_find(control->fabric, word, 0, NULL);
}

static json_t *run_once(struct order *order, const struct sim_command *command, char **words,
			int *code)
{
	order->count = 0;
	*code = parse_arguments(order, command, words);
	return *code ? NULL : command->run(order);
}

/* For each in turn, until one fails. A program runs on a server's first adapter. */
static json_t *run_each(struct order *order, const struct sim_command *command, char **words,
			const GArray *several, int *code)
{
	json_auto_t *results = json_array();
	g_autofree char **own = g_memdup2(words, (g_strv_length(words) + 1) * sizeof(*words));

	for (unsigned at = 0; at < several->len; at++) {
		const struct selected *one = &g_array_index(several, struct selected, at);
		g_autofree char *name = g_strdup_printf(
			one->port == NO_PORT ? "0x%016" PRIx64 : "0x%016" PRIx64 "[%d]", one->guid,
			one->number);

		own[0] = name;
		json_t *result = run_once(order, command, own, code);

		if (!result || g_str_equal(command->name, "host"))
			return result;
		if (!json_is_null(result))
			json_array_append_new(results, result);
	}
	return json_array_size(results) ? json_pack("{sO}", "each", results) : json_null();
}

int control_run(const struct control *control, char **words, char **reply)
{
	const struct sim_command *command = find_command(words);
	struct order order = { .control = control, .sim = control->sim };
	json_auto_t *result = NULL;
	int code = -EINVAL;
	char **given = command ? words + 1 + !!strchr(command->name, ' ') : NULL;
	g_autoptr(GArray) several = command ? find_several(control, command, *given) : NULL;

	if (several)
		result = run_each(&order, command, given, several, &code);
	else if (command)
		result = run_once(&order, command, given, &code);
	else
		order_refuse(&order,
			     "there is no command \"%s\"; `maism sim ctl --help` lists them",
			     words[0] ? words[0] : "");
	shared_release(order.now);
	if (!result) {
		*reply = g_malloc(sizeof(order.err.text));
		text_clean(*reply, order.err.text, sizeof(order.err.text) - 1);
		return code ? code : -ENOENT;
	}
	*reply = json_dumps(result,
			    JSON_COMPACT | JSON_ENCODE_ANY); /* GLib allocates with malloc() too */
	return 0;
}

char *control_help(void)
{
	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		for (const struct sim_command *command = tables[i]; command->name; command++)
			g_string_append_printf(text, "  %s%s%s\n        %s\n", command->name,
					       command->arguments[0] ? " " : "", command->arguments,
					       command->summary);
	return g_string_free(text, false);
}
