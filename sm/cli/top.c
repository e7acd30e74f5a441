#include <curses.h>
#include <glib.h>
#include <locale.h>
#include <unistd.h>
#include <wchar.h>

#include "sm/cli/command.h"
#include "sm/cli/range.h"
#include "sm/cli/readout.h"
#include "sm/cli/table.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"
#include "sm/pm/ranking.h"
#include "sm/view/words.h"

enum { OPTION_ONCE = 0x100, DEFAULT_COUNT = 10, REFRESH_MILLISECONDS = 2000 };
enum { BUSIEST = 1, SICKEST = 2 };

struct options {
	struct client_options client;
	struct range_options range;
	guint64 count; /* 0 if not given */
	bool once;
};

/* What is shown: lines of text, and for each its attributes on a terminal. */
struct page {
	GPtrArray *lines;
	GArray *looks;
};

static const struct argp_option flags[] = {
	{ "once", OPTION_ONCE, NULL, 0, "Print one report, as when the output is no terminal", 0 },
	{ "count", 'n', "N", 0, "Show N cables of each kind (default: 10, or what fits)", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->client;
		state->child_inputs[1] = &options->range;
		return 0;
	case OPTION_ONCE:
		options->once = true;
		return 0;
	case 'n':
		if (!g_ascii_string_to_unsigned(value, 10, 1, RANKING_MAX, &options->count, NULL))
			argp_error(state, "--count takes a number from 1 to %d", RANKING_MAX);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static struct page page_new(void)
{
	return (struct page){ g_ptr_array_new_with_free_func(g_free),
			      g_array_new(FALSE, FALSE, sizeof(attr_t)) };
}

static void page_free(struct page *page)
{
	g_ptr_array_unref(page->lines);
	g_array_unref(page->looks);
}

static void add_line(struct page *page, attr_t look, const char *text)
{
	g_ptr_array_add(page->lines, g_strdup(text));
	g_array_append_val(page->looks, look);
}

static const json_t *reading_at(const json_t *cable, const char *end)
{
	return json_object_get(json_object_get(cable, end), "reading");
}

static void add_ends(struct table *table, const json_t *cable)
{
	table_cell(table, "%s", words_port(json_object_get(cable, "from")).text);
	table_cell(table, "%s", words_port(json_object_get(cable, "to")).text);
}

static void add_busy_cable(struct table *table, const json_t *cable)
{
	const json_t *reading = reading_at(cable, "from");

	table_cell(table, "%.0f%%", json_number_at(reading, "load") * 100);
	table_cell(table, "%s",
		   readout_amount(json_number_at(reading, "xmit_bytes_per_second")).text);
	table_cell(table, "%s",
		   readout_amount(json_number_at(reading, "rcv_bytes_per_second")).text);
	table_cell(table, "%.0f%%", json_number_at(reading, "congestion") * 100);
	table_cell(table, "%s", json_text_at(cable, "rate"));
	add_ends(table, cable);
}

static void add_sick_cable(struct table *table, const json_t *cable)
{
	const json_t *reading = reading_at(cable, "from");
	g_autofree char *findings = readout_list(json_object_get(reading, "findings"));

	table_cell(table, "%s", json_text_at(reading, "health"));
	table_cell(table, "%s", readout_amount(json_number_at(reading, "recent_errors")).text);
	add_ends(table, cable);
	table_cell(table, "%s", findings);
}

static const char busy_headings[] = ">LOAD\t>OUT B/s\t>IN B/s\t>WAIT\tRATE\tFROM\tTO";

static const struct section {
	unsigned view;
	const char *key, *title;
	const char *empty[2], *headings[2]; /* for now, and for the past */
	void (*add_cable)(struct table *table, const json_t *cable);
} sections[] = {
	{ SICKEST,
	  "sickest",
	  "Sickest cables",
	  { "No cable has a finding, or an error in the last hour.",
	    "No cable had errors or congestion." },
	  { "HEALTH\t>ERRORS/h\tAT\tOTHER END\tFINDINGS",
	    "HEALTH\t>ERRORS\tAT\tOTHER END\tFINDINGS" },
	  add_sick_cable },
	{ BUSIEST,
	  "busiest",
	  "Busiest cables",
	  { "No cable has been polled.", "Nothing is recorded for that time." },
	  { busy_headings, busy_headings },
	  add_busy_cable },
};

static void add_section(struct page *page, const struct section *section, const json_t *report,
			size_t count)
{
	const json_t *cables = json_object_get(report, section->key);
	bool is_past = json_object_get(report, "since");
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;
	struct table *table;

	add_line(page, A_NORMAL, "");
	add_line(page, A_BOLD, section->title);
	if (!json_array_size(cables)) {
		add_line(page, A_NORMAL, section->empty[is_past]);
		return;
	}
	table = table_new(section->headings[is_past]);
	for (size_t i = 0; i < MIN(count, json_array_size(cables)); i++)
		section->add_cable(table, json_array_get(cables, i));
	text = table_text(table);
	table_free(table);
	lines = g_strsplit(g_strchomp(text), "\n", 0);
	for (unsigned i = 0; lines[i]; i++)
		add_line(page, i ? A_NORMAL : A_REVERSE, lines[i]);
}

static void add_summary(struct page *page, const json_t *report)
{
	struct name time = range_time(json_number_at(report, "time"));
	g_autofree char *when =
		json_object_get(report, "since") ?
			g_strdup_printf("From %s to %s",
					range_time(json_number_at(report, "since")).text,
					time.text) :
			g_strconcat("Polled at ", time.text, NULL);
	g_autofree char *line = g_strdup_printf(
		"%s   ports: %d   unanswered: %d   findings: %d   host traffic: %sB/s", when,
		(int)json_integer_at(report, "ports"),
		(int)json_integer_at(report, "unanswered_ports"),
		(int)json_integer_at(report, "findings"),
		readout_amount(json_number_at(report, "bytes_per_second")).text);

	add_line(page, A_NORMAL, line);
}

static json_t *ask(const struct options *options, unsigned count, struct error *err)
{
	return client_call(&options->client, "top",
			   range_add(&options->range, json_pack("{si}", "count", count)), err);
}

static int print_once(const struct options *options)
{
	unsigned count = options->count ?: DEFAULT_COUNT;
	struct error err;
	json_auto_t *report = ask(options, count, &err);
	struct page page;

	if (!report)
		return command_fail("%s", err.text);
	if (options->client.json) {
		json_print(report);
		return EXIT_DONE;
	}
	page = page_new();
	add_summary(&page, report);
	for (size_t i = 0; i < G_N_ELEMENTS(sections); i++)
		add_section(&page, &sections[i], report, count);
	for (unsigned i = 0; i < page.lines->len; i++)
		puts(page.lines->pdata[i]);
	page_free(&page);
	return EXIT_DONE;
}

/* Cut at the screen's edge. What the terminal's locale cannot show becomes '?'. */
static void draw_line(int row, attr_t look, const char *text)
{
	move(row, 0);
	attrset(look);
	for (int column = 0; column < COLS && (*text || look == A_REVERSE);) {
		wchar_t character = *text ? (wchar_t)g_utf8_get_char(text) : L' ';

		if (wcwidth(character) < 0)
			character = L'?';
		column += wcwidth(character);
		if (column <= COLS)
			addnwstr(&character, 1);
		text = *text ? g_utf8_next_char(text) : text;
	}
}

/* With both views, the sickest get up to half of the screen, and the busiest the rest. */
static void fill_screen(struct page *page, const json_t *report, unsigned views, unsigned most)
{
	add_summary(page, report);
	for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
		int rows = LINES - 1 - (int)page->lines->len;

		if (!(views & sections[i].view))
			continue;
		views &= ~sections[i].view;
		add_section(page, &sections[i], report,
			    CLAMP((views ? rows / 2 : rows) - 3, 1, (int)most));
	}
}

static void draw(const struct options *options, unsigned views)
{
	unsigned count = options->count ?: (unsigned)CLAMP(LINES, 1, RANKING_MAX);
	struct page page = page_new();
	struct error err;
	json_auto_t *report = ask(options, count, &err);

	erase();
	attrset(A_NORMAL);
	if (report)
		fill_screen(&page, report, views, count);
	else
		mvaddstr(0, 0, err.text);
	for (int row = 0; row < MIN((int)page.lines->len, LINES - 1); row++)
		draw_line(row, g_array_index(page.looks, attr_t, row), page.lines->pdata[row]);
	draw_line(LINES - 1, A_REVERSE, "q quit   s sickest   b busiest   a both");
	refresh();
	page_free(&page);
}

static int run_live(const struct options *options)
{
	unsigned views = BUSIEST | SICKEST;
	struct error err;
	json_auto_t *status = client_call(&options->client, "status", NULL, &err);
	SCREEN *screen;

	/* Once there has been a daemon, the screen stays through its restarts. */
	if (!status)
		return command_fail("%s", err.text);
	setlocale(LC_CTYPE, "");
	screen = newterm(NULL, stdout, stdin);
	if (!screen)
		return command_fail(
			"this terminal cannot show a live view; set TERM, or use --once");
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, TRUE);
	timeout(REFRESH_MILLISECONDS);
	for (int key = 0; key != 'q' && isatty(STDIN_FILENO); key = getch()) {
		views = key == 'b' ? BUSIEST : key == 's' ? SICKEST : views;
		views |= key == 'a' ? BUSIEST | SICKEST : 0;
		draw(options, views);
	}
	endwin();
	delscreen(screen);
	return EXIT_DONE;
}

static int run_top(int argc, char **argv)
{
	const struct argp parser = {
		.options = flags,
		.parser = parse_option,
		.doc = "Watch the sickest and the busiest cables.\vEach cable is shown from its "
		       "worse or busier end. WAIT is the share of the time that this end had data "
		       "but could not send. --hosts shows only the cables on those hosts' paths. "
		       "With --since it prints the means and sums of that time, from history. "
		       "Keys: q quits; s, b and a show the sickest, the busiest or both.",
		.children = (const struct argp_child[]){ { .argp = &client_argp },
							 { .argp = &range_argp },
							 { 0 } },
	};
	struct options options = { 0 };

	argp_parse(&parser, argc, argv, 0, NULL, &options);
	if (options.once || options.range.has_since || options.range.has_until ||
	    options.client.json || !isatty(STDOUT_FILENO) || !isatty(STDIN_FILENO))
		return print_once(&options);
	return run_live(&options);
}

COMMAND("top", run_top, "Watch the sickest and the busiest cables");
