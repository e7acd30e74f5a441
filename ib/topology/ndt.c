/*
 * The reader for UFM's NDT sheets, which are cabling plans by name, in CSV:
 *
 *   #StartDevice,StartPort,EndDevice,EndPort,LinkType
 *   leaf1,Port 21,core,Blade 16_Port 2/20,Data
 *   host1,host1 mlx5_0,leaf1,Port 1,Data
 *
 * Columns are found by their headings, among any others. A director's port names a board, a chip on
 * it and the chip's port; each chip becomes a node.
 */
#include "ib/topology/listing.h"

enum column { START_DEVICE, START_PORT, END_DEVICE, END_PORT, SPEED, COLUMN_COUNT };
enum { NO_COLUMN = -1, CELLS_MAX = 1024, CELL_BYTES_MAX = 256, LANES = 4, MBPS_MIN = 2500 };

static const char *const headings[] = { "StartDevice", "StartPort", "EndDevice", "EndPort",
					"Speed" };

struct sheet {
	char separator;
	int columns[COLUMN_COUNT];
};

/* One cell, without its quotes. A quoted one may go on in later lines if `scan` has a number. */
static bool scan_cell(struct scan *scan, char separator, GString *cell)
{
	g_string_truncate(cell, 0);
	scan->at += strspn(scan->at, " ");
	for (bool quoted = *scan->at == '"' && scan->at++; quoted;)
		if (scan->at == scan->end) {
			if (!scan->line || !scan_next_line(scan))
				return false;
			g_string_append_c(cell, ' ');
		} else if (*scan->at == '"' && *++scan->at != '"') {
			quoted = false;
		} else {
			g_string_append_c(cell, *scan->at++);
		}
	for (; scan->at < scan->end && *scan->at != separator; scan->at++)
		g_string_append_c(cell, *scan->at);
	return true;
}

/* NULL if a quote is never closed. */
static GPtrArray *scan_row(struct scan *scan, char separator)
{
	g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GString) cell = g_string_new(NULL);

	do {
		if (!scan_cell(scan, separator, cell))
			return NULL;
		g_string_truncate(cell, CELL_BYTES_MAX);
		g_string_replace(cell, "\u00a0", " ", 0);
		if (cells->len < CELLS_MAX)
			g_ptr_array_add(cells, g_strstrip(g_strdup(cell->str)));
	} while (scan->at < scan->end && scan->at++);
	return g_steal_pointer(&cells);
}

/* "#Fields:StartDevice" and "start device" are the same. */
static bool is_heading(const char *cell, enum column column)
{
	struct scan scan = scan_text(cell);

	scan_char(&scan, '#');
	scan_word(&scan, "fields:");
	for (const char *letter = headings[column]; *letter; letter++) {
		scan_char(&scan, '_');
		if (!scan_word(&scan, (char[]){ g_ascii_tolower(*letter), '\0' }))
			return false;
	}
	return scan_at_end(&scan);
}

static bool find_columns(struct scan line, struct sheet *sheet)
{
	line.line = 0;
	for (const char *separator = ",;\t|"; *separator; separator++) {
		struct scan scan = line;
		g_autoptr(GPtrArray) cells = scan_row(&scan, *separator);

		sheet->separator = *separator;
		for (enum column column = 0; column < COLUMN_COUNT; column++) {
			sheet->columns[column] = NO_COLUMN;
			for (int i = cells ? (int)cells->len : 0; i--;)
				if (is_heading(cells->pdata[i], column))
					sheet->columns[column] = i;
		}
		if (sheet->columns[START_DEVICE] != NO_COLUMN)
			return true;
	}
	return false;
}

/* "Blade 16_Port 2/20" */
static bool read_blade(struct builder *builder, const char *device, const char *label,
		       struct listed_port *port)
{
	struct scan scan = scan_text(label);
	uint32_t blade, chip;

	if (!scan_word(&scan, "blade") || !scan_number(&scan, &blade))
		return false;
	scan_char(&scan, '_');
	if (!scan_word(&scan, "port") || !scan_number(&scan, &chip) || !scan_char(&scan, '/') ||
	    !scan_number(&scan, &port->number) || !scan_at_end(&scan))
		return false;
	port->type = NODE_SWITCH;
	port->description = listing_name(builder, "%s/L%02u/U%u", device, blade, chip);
	return true;
}

/* "host1 mlx5_0" or "mlx5_0", perhaps with a port as in "mlx5_0/P2". */
static bool read_interface(struct builder *builder, const char *device, const char *label,
			   struct listed_port *port)
{
	size_t length = strlen(device);
	bool whole = g_ascii_strncasecmp(label, device, length) == 0 && label[length] == ' ';
	const char *interface = whole ? label + length + 1 : label;
	const char *slash = strchrnul(interface, '/');

	if (!whole && !listing_is_interface(interface))
		return false;
	port->type = NODE_ADAPTER;
	port->number = *slash ? listing_port_number(slash + 1) : 1;
	port->description =
		listing_name(builder, "%s %s", device, listing_text(builder, interface, slash));
	return port->number;
}

static int read_port(struct builder *builder, unsigned line, const char *device, const char *label,
		     struct listed_port *port)
{
	const char *last_word = strrchr(device, ' ');

	if (!*device || !*label)
		return builder_error(builder, line,
				     "one end of this cable has no %s; fill the cell in",
				     *device ? "port" : "device");
	port->number = listing_port_number(label);
	if (port->number) {
		/* A switch may be called "rack7 ib1". */
		bool is_host =
			last_word && listing_is_interface(last_word + 1) &&
			(g_ascii_strncasecmp(last_word, " ib", 3) != 0 || last_word[3] == 'p');

		port->type = is_host ? NODE_ADAPTER : 0;
		port->description = listing_name(builder, "%s", device);
		return 0;
	}
	if (read_blade(builder, device, label, port) ||
	    read_interface(builder, device, label, port))
		return 0;
	return builder_error(
		builder, line,
		"\"%s\" names no port; write a switch's own number for it as in \"Port "
		"21\", a director's as \"Blade 16_Port 2/20\", and a host's as \"host1 "
		"mlx5_0\"",
		listing_name(builder, "%s", label));
}

/* "200000", "200,000", "200", "200G", "HDR" or "2xHDR". All 0 for anything else. */
static struct link_rate read_speed(const char *cell)
{
	g_autofree char *named = g_strconcat("4x", cell, NULL);
	struct link_rate rate = { 0 };

	if (rate_parse(cell, &rate) || rate_parse(named, &rate))
		return rate;
	double number = g_ascii_strtod(cell, NULL);

	/* Where digits are grouped, this has stopped at Gb/s. */
	return listing_rate(LANES, (number < MBPS_MIN ? number : number / 1000) / LANES);
}

static int read_row(struct builder *builder, const struct sheet *sheet, const GPtrArray *row,
		    unsigned line)
{
	struct listed_cable cable = { .once = true, .line = line };
	const char *cells[COLUMN_COUNT];
	bool cut = false;

	for (enum column column = 0; column < COLUMN_COUNT; column++) {
		bool present = (unsigned)sheet->columns[column] < row->len;

		cells[column] = present ? row->pdata[sheet->columns[column]] : "";
		cut |= !present && column != SPEED;
	}
	cable.empty = !*cells[END_DEVICE] && !*cells[END_PORT];
	/* Titles, notes, and the headings again. */
	if ((cable.empty && !*cells[START_PORT]) || is_heading(cells[START_DEVICE], START_DEVICE))
		return 0;
	if (cut)
		return builder_incomplete(builder, line, "sheet");
	if (cable.empty)
		return 0;
	cable.rate = read_speed(cells[SPEED]);
	/* A speed that a plan gives must not go unchecked. */
	if (builder->plan && !cable.rate.speed && strpbrk(cells[SPEED], "123456789"))
		return builder_error(builder, line,
				     "\"%s\" is no speed of a link; write it as 200000, 200G or "
				     "4xHDR, or leave it out",
				     listing_name(builder, "%s", cells[SPEED]));
	return read_port(builder, line, cells[START_DEVICE], cells[START_PORT], &cable.near)	?:
		       read_port(builder, line, cells[END_DEVICE], cells[END_PORT], &cable.far) ?:
		       listing_add(builder, &cable);
}

static bool recognises(struct scan line)
{
	return find_columns(line, &(struct sheet){ 0 });
}

static int read_ndt(struct builder *builder, const char *text)
{
	struct scan scan = scan_start(text);
	struct sheet sheet = { 0 };
	int result = 0;

	builder_note_totals(builder);
	while (scan_next_line(&scan) && !find_columns(scan, &sheet))
		continue;
	for (enum column column = 0; column < SPEED; column++)
		if (sheet.columns[column] == NO_COLUMN)
			return builder_error(builder, scan.line,
					     "the sheet has no column headed %s; add it",
					     headings[column]);
	while (!result && scan_next_line(&scan)) {
		unsigned line = scan.line;

		/* "#3" is a rack or a row, and no comment. */
		if (*scan.at == '#' && !g_ascii_isdigit(scan.at[1]))
			continue;
		g_autoptr(GPtrArray) row = scan_row(&scan, sheet.separator);

		result =
			row ? read_row(builder, &sheet, row, line) :
			      builder_error(builder, line, "a quote here is never closed; mend it");
	}
	return result;
}

const struct topology_format ndt_format = { recognises, read_ndt };
