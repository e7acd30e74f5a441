/*
 * The reader for ibdiagnet's topology files, which are cabling plans by name. A line for a system,
 * with its type and name, is followed by a line for each of its cables:
 *
 *   MQM8700 leaf1
 *      P1 -4x-50G-> HCA_2 host1 mlx5_0/P1
 *      P21 -> MCS8500 core L01/U1/P7
 *
 * What a type holds inside is defined in other files. So each board or adapter that a port's name
 * mentions becomes a node, and no cables join those of one system.
 */
#include "ib/base/text.h"
#include "ib/topology/listing.h"

enum { SYSTEM_WORDS = 2, CABLE_WORDS = 5, WORDS_MAX = CABLE_WORDS + 1 };

struct words {
	unsigned count;
	struct scan at[WORDS_MAX];
};

/* A comment, or a system's list of boards, ends the words. */
static struct words split(struct scan line)
{
	struct words words = { 0 };

	while (words.count < WORDS_MAX && !scan_at_end(&line) && *line.at != '#' &&
	       !scan_word(&line, "cfg:")) {
		const char *start = line.at;

		for (struct scan ahead = line; !scan_at_end(&ahead) && ahead.at == line.at;)
			ahead.at = ++line.at;
		words.at[words.count++] = (struct scan){ start, line.at, line.line };
	}
	return words;
}

/* Where "P7" starts in "L1/P7", or NULL if the word is no port's name. */
static const char *find_port(struct scan word)
{
	do {
		if (word.end - word.at >= 2 && g_ascii_tolower(*word.at) == 'p' &&
		    g_ascii_isdigit(word.at[1]) &&
		    word.at + 1 + strspn(word.at + 1, "0123456789/") == word.end)
			return word.at;
	} while (scan_past(&word, '/'));
	return NULL;
}

/* "->", "-4x->" or "-4x-25G->". */
static bool scan_arrow(struct scan word, struct link_rate *rate)
{
	struct scan ahead;
	uint32_t width = 0, number;

	if (!scan_char(&word, '-') || word.end[-1] != '>')
		return false;
	ahead = word;
	if (scan_number(&ahead, &number) && scan_word(&ahead, "x-")) {
		width = number;
		word = ahead;
	}
	*rate = listing_scan_speed(&word, width ?: 4);
	if (!rate->speed)
		rate->width = listing_rate(width, 2.5).width;
	return true;
}

static bool is_adapter_type(struct scan type)
{
	static const char *const starts[] = { "hca", "mt2",    "mt4",  "mh",
					      "mcx", "cougar", "lion", "cheetah" };

	for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
		if (scan_word(&type, starts[i]))
			return true;
	return false;
}

/* ibdiagnet calls a system that has no name "S" and its GUID, and such a node "N" and its GUID. */
static bool parse_tagged_guid(const char *name, char tag, uint64_t *guid)
{
	return name[0] == tag && text_parse_guid(name + 1, guid);
}

static int read_port(struct builder *builder, const struct scan *system, struct scan label,
		     struct listed_port *port)
{
	const char *name = listing_text(builder, system[1].at, system[1].end);
	const char *start = find_port(label);

	port->number = start ? listing_port_number(listing_text(builder, start, label.end)) : 0;
	if (!port->number)
		return builder_error(builder, label.line,
				     "\"%s\" names no port; write it as P7, or as in mlx5_0/P1",
				     listing_text(builder, label.at, label.end));
	const char *part = listing_text(builder, label.at, start - 1);
	struct scan unit = scan_text(part);
	uint32_t index = 0;
	bool is_unit = scan_word(&unit, "u") && scan_number(&unit, &index) && scan_at_end(&unit);

	if (is_adapter_type(system[0]) || listing_is_interface(part)) {
		port->type = NODE_ADAPTER;
		port->description = is_unit ? listing_name(builder, "%s HCA-%u", name, index) :
					      listing_name(builder, "%s %s", name, part);
	} else if (!*part || (is_unit && index == 1)) {
		port->description = name;
		parse_tagged_guid(name, 'S', &port->node_guid);
	} else {
		port->type = is_unit || *part == 'N' ? 0 : NODE_SWITCH;
		port->description = listing_name(builder, "%s/%s", name, part);
	}
	parse_tagged_guid(part, 'N', &port->node_guid);
	return 0;
}

static int read_cable(struct builder *builder, const struct words *system, const struct words *line)
{
	struct listed_cable cable = { .once = true, .line = line->at[0].line };

	if (line->count != CABLE_WORDS || !scan_arrow(line->at[1], &cable.rate))
		return builder_error(
			builder, cable.line,
			"this cable is unreadable; write it as in: P1 -> HCA_1 host P1");
	if (system->count != SYSTEM_WORDS)
		return builder_error(builder, cable.line,
				     "this cable is under no system; put a line with a type and a "
				     "name above it, as in: MQM8700 leaf1");
	return read_port(builder, system->at, line->at[0], &cable.near)		 ?:
		       read_port(builder, &line->at[2], line->at[4], &cable.far) ?:
		       listing_add(builder, &cable);
}

static bool recognises(struct scan line)
{
	struct words words = split(line);

	return words.count >= 2 && find_port(words.at[0]) &&
	       scan_arrow(words.at[1], &(struct link_rate){ 0 });
}

static int read_ibdm(struct builder *builder, const char *text)
{
	struct words system = { 0 };
	int result = 0;

	for (struct scan lines = scan_start(text); !result && scan_next_line(&lines);) {
		struct words words = split(lines);

		if (!words.count)
			continue;
		if (find_port(words.at[0]) ||
		    (words.count == CABLE_WORDS && find_port(words.at[4])) ||
		    (builder->listed->len && memmem(lines.at, lines.end - lines.at, "->", 2)))
			result = read_cable(builder, &system, &words);
		else
			system = words;
	}
	return result;
}

const struct topology_format ibdm_format = { recognises, read_ibdm };
