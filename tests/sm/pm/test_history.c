#include <inttypes.h>
#include <math.h>

#include "sm/core/json.h"
#include "sm/pm/history/chunk.h"
#include "tests/support/annals.h"
#include "tests/support/suite.h"

enum { MINUTE = SPAN_MINUTE, HOUR = SPAN_HOUR, DAY = SPAN_DAY, MIDNIGHT = ANNALS_MIDNIGHT };

static struct annals *annals;

static void start(const char *topology)
{
	annals = annals_new(topology, DIALECT_INFINIBAND, NULL);
}

/* Each port sends 4,000 bytes a second times its index, and the first host has one error. */
static int pass(unsigned seconds)
{
	for (port_id port = 0; port < annals->fabric->port_count; port++) {
		port_id peer = annals->fabric->ports[port].peer;

		if (peer == NO_PORT)
			continue;
		annals->next->ports[port].totals[COUNTER_XMIT_DATA] += 1000 * port * seconds;
		annals->next->ports[peer].totals[COUNTER_RCV_DATA] += 1000 * port * seconds;
	}
	annals->next->ports[1].totals[COUNTER_SYMBOL_ERRORS]++;
	return annals_pass(annals, seconds);
}

static json_t *periods_of(const char *port, const char *span)
{
	g_autofree char *arguments =
		g_strdup_printf("{'port': '%s', 'by': '%s', 'count': 9999}", port, span);
	json_auto_t *history = annals_ask(annals, answer_history, arguments, NULL);

	ck_assert(history && !annals->sql.status);
	return json_incref(json_object_get(history, "periods"));
}

static size_t count_by(const char *span)
{
	json_auto_t *periods = periods_of("node00000", span);

	return json_array_size(periods);
}

static json_int_t start_of(const char *span, size_t index)
{
	json_auto_t *periods = periods_of("node00000", span);

	return json_integer_at(json_array_get(periods, index), "start");
}

static json_int_t errors_by(const char *span)
{
	json_auto_t *periods = periods_of("node00000", span);
	json_int_t sum = 0;

	for (size_t i = 0; i < json_array_size(periods); i++)
		sum += json_integer_at(json_object_get(json_array_get(periods, i), "errors"),
				       "symbol_errors");
	return sum;
}

static int64_t number(const char *query)
{
	int64_t value = sql_run(&annals->sql, query, NO_VALUES);

	ck_assert_msg(!annals->sql.status, "%s", sqlite3_errmsg(annals->sql.db));
	return value;
}

START_TEST(a_chunk_is_exact_or_close)
{
	GRand *random = g_rand_new_with_seed(1);

	for (unsigned round = 0; round < 300; round++) {
		uint64_t values[CHUNK_SLOTS] = { 0 }, read[CHUNK_SLOTS] = { 0 };
		double most = exp2(g_rand_int_range(random, 1, 61)), fill = g_rand_double(random);
		unsigned widest = (unsigned[]){ 1, 2, CHUNK_EXACT }[round % 3];
		uint8_t data[CHUNK_SIZE_MAX];

		for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++)
			if (g_rand_double(random) < fill)
				values[slot] = (uint64_t)(most * g_rand_double(random));

		struct chunk chunk = chunk_plan(values, widest);

		chunk_write(&chunk, values, data);
		chunk.data = data;
		ck_assert(chunk.size <= widest * CHUNK_SLOTS && chunk_open(&chunk));
		for (unsigned i = 0; i < chunk.count; i++)
			read[chunk.sparse ? chunk_offset(&chunk, i) : i] = chunk_value(&chunk, i);
		double slack = widest == 1 ? most * .006 + 1 : widest == 2 ? most * 2.3e-5 + 1 : 0;
		bool close = true;

		for (unsigned slot = 0; slot < CHUNK_SLOTS; slot++)
			close &= (double)(MAX(read[slot], values[slot]) -
					  MIN(read[slot], values[slot])) <= slack;
		ck_assert_msg(close, "round %u", round);
	}
	g_rand_free(random);
}
END_TEST

START_TEST(minutes_add_up_to_hours)
{
	start("fattree2:4");
	ck_assert_uint_eq(count_by("day"), 0);
	for (int minute = 0; minute < 90; minute++)
		ck_assert_int_eq(pass(MINUTE), SQLITE_OK);
	ck_assert_uint_eq(count_by("minute"), 90);
	ck_assert_uint_eq(count_by("day"), 1);
	ck_assert_int_eq(errors_by("day"), 90);

	json_auto_t *hours = periods_of("node00000", "hour");
	const json_t *first = json_array_get(hours, 0);

	ck_assert_int_eq(json_integer_at(first, "start"), MIDNIGHT);
	ck_assert_int_eq(json_integer_at(first, "xmit_bytes"), 4000 * HOUR);
	ck_assert_int_eq(json_integer_at(json_object_get(first, "errors"), "symbol_errors"), 60);
	ck_assert_double_eq(json_number_at(json_array_get(hours, 1), "seconds"), 30 * MINUTE);

	/* As any SQLite client sees it. */
	ck_assert_int_eq(number("SELECT sum(count) FROM port_errors WHERE span = 3600"
				" AND counter = 'symbol_errors' AND port = 1"),
			 90);
	ck_assert_int_eq(number("SELECT min(xmit_bytes) FROM port_traffic WHERE span = 86400"),
			 4000 * 90 * MINUTE);
	ck_assert_int_eq(number("SELECT seconds + ports FROM port_periods WHERE span = 86400"),
			 90 * MINUTE + 32);
	annals_free(annals);
}
END_TEST

START_TEST(a_range_and_a_list_are_summed)
{
	g_autofree char *arguments = g_strdup_printf(
		"{'hosts': 'node0000[0-1]', 'by': 'minute', 'count': 99, 'since': %" PRIu64
		", 'until': %" PRIu64 "}",
		SECONDS(MIDNIGHT + 2 * MINUTE), SECONDS(MIDNIGHT + 4 * MINUTE + 1));

	start("fattree2:4");
	for (int minute = 0; minute < 9; minute++)
		pass(MINUTE);

	json_auto_t *history = annals_ask(annals, answer_history, arguments, NULL);
	json_auto_t *top = annals_ask(annals, answer_top, arguments, NULL);
	const json_t *periods = json_object_get(history, "periods");

	ck_assert_str_eq(json_text_at(history, "hosts"), "node[00000-00001]");
	ck_assert_uint_eq(json_array_size(periods), 3);
	ck_assert_int_eq(json_integer_at(json_array_get(periods, 0), "start"),
			 MIDNIGHT + 2 * MINUTE);
	ck_assert_int_eq(json_integer_at(json_array_get(periods, 0), "xmit_bytes"),
			 4000 * MINUTE * (1 + 3));
	ck_assert_msg(!top, "paths cannot be known without a chart");

	annals_chart(annals);
	top = annals_ask(annals, answer_top, arguments, NULL);

	const json_t *sickest =
		json_object_get(json_array_get(json_object_get(top, "sickest"), 0), "from");

	ck_assert_uint_eq(json_array_size(json_object_get(top, "busiest")), 2);
	ck_assert_int_eq(json_integer_at(json_object_get(sickest, "reading"), "recent_errors"), 3);
	ck_assert_int_eq(
		json_integer_at(json_object_get(sickest, "reading"), "xmit_bytes_per_second"),
		4000);
	annals_free(annals);
}
END_TEST

START_TEST(a_minute_that_is_written_again_counts_once)
{
	start("fattree2:4");
	annals->next->time += SECONDS(10);
	annals->next->ports[1].totals[COUNTER_SYMBOL_ERRORS] = 5;
	history_add(&annals->sql, annals->latest, annals->next, annals->size);
	ck_assert_int_eq(errors_by("hour"), 5);
	pass(MINUTE);
	ck_assert_int_eq(errors_by("hour"), 6);
	annals_free(annals);
}
END_TEST

/* Each new minute costs the oldest one, whatever its date. */
START_TEST(a_jump_of_the_clock_deletes_nothing)
{
	static const int days[] = { 20000, 24000, 3, 20001 };

	start("fattree2:4");
	sql_run(&annals->sql,
		"WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1440)"
		" INSERT INTO pieces SELECT i, 60, (?1 + 60 * i - 60) * 1000000,"
		" (?1 + 60 * i) * 1000000, 60000000, i, i, 0, 1, 24 FROM n",
		VALUES(MIDNIGHT - DAY));
	for (int i = 0; i < 4; i++) {
		annals->latest->time = SECONDS((uint64_t)days[i] * DAY);
		ck_assert_int_eq(pass(MINUTE), SQLITE_OK);
		ck_assert_uint_eq(count_by("day"), i + 1);
		ck_assert_uint_eq(count_by("hour"), i + 1);
		ck_assert_int_eq(start_of("minute", 0), MIDNIGHT - DAY + (i + 1) * MINUTE);
		ck_assert_int_eq(start_of("minute", 1439), (json_int_t)days[i] * DAY);
	}
	annals_free(annals);
}
END_TEST

/* Whichever kinds of period are left, each error counts once. */
START_TEST(the_cap_takes_minutes_and_keeps_their_sums)
{
	start("fattree2:8");
	annals->size = 80000;
	for (int minute = 1; minute <= 200; minute++) {
		ck_assert_int_eq(pass(MINUTE), SQLITE_OK);
		ck_assert_int_le(
			number("SELECT (page_count - freelist_count) * page_size FROM"
			       " pragma_page_count, pragma_freelist_count, pragma_page_size"),
			80000);
		if (minute % 23)
			continue;
		json_auto_t *top = annals_ask(annals, answer_top, "{'count': 1}", NULL);

		ck_assert_double_eq(json_number_at(top, "interval"), minute * MINUTE);
	}
	ck_assert(count_by("minute") > 5 && count_by("minute") < 190);
	ck_assert_uint_eq(count_by("hour"), 4);
	ck_assert_int_eq(errors_by("day"), 200);
	annals->size = 1;
	ck_assert_int_eq(pass(MINUTE), SQLITE_OK);
	ck_assert_uint_eq(count_by("day"), 0);
	annals_free(annals);
}
END_TEST

START_TEST(a_tight_cap_rounds_traffic_and_no_error)
{
	start("fattree2:8");
	annals->size = 500000;
	annals->next->ports[1].totals[COUNTER_SYMBOL_ERRORS] = 123456788;
	pass(MINUTE);
	ck_assert_int_eq(number("SELECT lean FROM pieces"), 1);
	ck_assert_int_eq(errors_by("minute"), 123456789);

	json_auto_t *minutes = periods_of("node00000", "minute");
	double received = 4000. * MINUTE * annals->fabric->ports[1].peer;

	ck_assert_double_eq_tol(json_number_at(json_array_get(minutes, 0), "rcv_bytes"), received,
				received / 100);
	ck_assert_int_eq(number("SELECT min(xmit_bytes) FROM port_traffic"),
			 json_integer_at(json_array_get(minutes, 0), "xmit_bytes"));
	annals_free(annals);
}
END_TEST

START_TEST(a_moved_cable_keeps_each_ports_history_until_that_expires)
{
	start("fattree2:4");
	annals_chart(annals);
	pass(MINUTE);
	annals_edit(annals);

	port_id first = annals->fabric->ports[1].peer, second = annals->fabric->ports[3].peer;

	fabric_connect(annals->fabric, 1, second);
	fabric_connect(annals->fabric, 3, first);
	pass(MINUTE);
	ck_assert_int_eq(errors_by("day"), 2);
	ck_assert_int_eq(number("SELECT count(*) FROM cables"), 16 + 2);
	pass(MINUTE);
	piece_delete(&annals->sql, 1);
	piece_delete(&annals->sql, 2);
	pass(MINUTE);
	ck_assert_int_eq(number("SELECT count(*) FROM cables"), 16);
	ck_assert_int_eq(number("SELECT count(*) FROM nodes"), 14);
	ck_assert_int_eq(errors_by("minute"), 2);
	annals_free(annals);
}
END_TEST

START_TEST(a_full_disk_is_an_error_and_no_more)
{
	int status = SQLITE_OK;

	start("fattree2:8");
	number("PRAGMA max_page_count = 20");
	for (int minute = 0; minute < 100 && !status; minute++)
		status = pass(MINUTE);
	ck_assert_int_eq(status, SQLITE_FULL);
	annals->sql.status = SQLITE_OK;
	ck_assert_uint_gt(count_by("minute"), 0);
	annals_free(annals);
}
END_TEST

SUITE("history", a_chunk_is_exact_or_close, minutes_add_up_to_hours, a_range_and_a_list_are_summed,
      a_minute_that_is_written_again_counts_once, a_jump_of_the_clock_deletes_nothing,
      the_cap_takes_minutes_and_keeps_their_sums, a_tight_cap_rounds_traffic_and_no_error,
      a_moved_cable_keeps_each_ports_history_until_that_expires,
      a_full_disk_is_an_error_and_no_more)
