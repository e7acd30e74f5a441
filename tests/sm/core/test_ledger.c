#include "tests/support/ledger_text.h"
#include "tests/support/suite.h"

static bool copy_into(void *copy, const struct ledger_record *record)
{
	if (record->deleted)
		ledger_delete(copy, record->kind, record->key, record->key_size);
	else
		ledger_put(copy, record->kind, record->key, record->key_size, record->value,
			   record->value_size);
	return true;
}

static void append_value(void *text, const struct ledger_record *record)
{
	g_string_append_len(text, (const char *)record->value, record->value_size);
}

START_TEST(only_differences_count_as_changes)
{
	struct ledger *ledger = ledger_new();
	g_autoptr(GString) values = g_string_new(NULL);

	ledger_put(ledger, LEDGER_LID, "a", 1, "1", 1);
	ledger_put(ledger, LEDGER_LID, "a", 1, "1", 1);
	ledger_delete(ledger, LEDGER_LID, "b", 1);
	ck_assert_uint_eq(ledger_sequence(ledger), 1);
	ledger_put(ledger, LEDGER_LID, "a", 1, "2", 1);
	ledger_put(ledger, LEDGER_DRAIN, "a", 1, "3", 1);
	ledger_put(ledger, LEDGER_LID, "b", 1, "4", 1);
	ledger_put(ledger, LEDGER_LID, "c", 1, "5", 1);
	ledger_delete(ledger, LEDGER_LID, "b", 1);
	ledger_each(ledger, LEDGER_LID, append_value, values);
	ck_assert_str_eq(values->str, "25");
	ck_assert_uint_eq(ledger_count(ledger), 3);
	ck_assert(ledger_is_stored(ledger, 6));
	ledger_set_stored(ledger, 5);
	ck_assert(ledger_is_stored(ledger, 5) && !ledger_is_stored(ledger, 6));
	ledger_free(ledger);
}
END_TEST

START_TEST(a_follower_stays_equal_or_is_told_to_start_again)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct ledger *ledger = ledger_new(), *copy = ledger_new();
	struct ledger_cursor cursor = ledger_rewind(ledger);
	unsigned restarts = 0;

	for (uint32_t round = 0; round < 12; round++) {
		for (unsigned i = 0; i < 500; i++)
			ledger_change_at_random(ledger, LEDGER_GROUP, 300, random);
		for (uint32_t i = 0; round % 4 == 3 && i < 30000; i++) {
			ledger_put(ledger, LEDGER_MEMBER, (uint32_t[]){ round, i }, 8, NULL, 0);
			ledger_delete(ledger, LEDGER_MEMBER, (uint32_t[]){ round, i }, 8);
		}
		while (!ledger_follow(ledger, &cursor, copy_into, copy)) {
			ledger_free(copy);
			copy = ledger_new();
			cursor = ledger_rewind(ledger);
			restarts++;
		}
		ck_assert_ledgers_eq(ledger, copy);
	}
	ck_assert_uint_eq(restarts, 3);
	cursor.sequence = ledger_sequence(ledger) + 1;
	ck_assert(!ledger_follow(ledger, &cursor, copy_into, copy));
	ledger_free(ledger);
	ledger_free(copy);
}
END_TEST

START_TEST(a_mirror_keeps_its_own_keys)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(2);
	g_autoptr(GString) keys = g_string_new(NULL);
	struct ledger *ledger = ledger_new(), *source = ledger_new();

	for (unsigned i = 0; i < 400; i++)
		ledger_change_at_random(i % 2 ? ledger : source, LEDGER_GROUP, 100, random);
	ledger_put(ledger, LEDGER_M_KEY, "a", 1, "ours", 4);
	ledger_put(source, LEDGER_M_KEY, "b", 1, "theirs", 6);
	ledger_mirror(ledger, source, 1U << LANE_BULK);
	ck_assert_ledgers_eq(ledger, source);
	ledger_each(ledger, LEDGER_M_KEY, append_value, keys);
	ck_assert_str_eq(keys->str, "ours");
	ledger_free(ledger);
	ledger_free(source);
}
END_TEST

static void receive(void *ledger, const struct ledger_record *record)
{
	ledger_receive(ledger, record);
}

static void send_all(struct ledger *from, struct ledger *to)
{
	for (enum ledger_lane lane = 0; lane_is_merged(lane); lane++)
		ledger_extract(from, lane, &(uint64_t){ 0 }, receive, to);
}

static char *values_of(struct ledger *ledger, enum ledger_kind kind)
{
	GString *values = g_string_new(NULL);

	ledger_each(ledger, kind, append_value, values);
	return g_string_free(values, false);
}

static void set_to(struct ledger *ledger, enum ledger_kind kind, const char *value)
{
	if (value && *value)
		ledger_restate(ledger, kind, "", 1, value, strlen(value));
	else if (value)
		ledger_delete(ledger, kind, "", 1);
}

START_TEST(changes_made_apart_are_merged_and_conflicts_fail_closed)
{
	/* Both begin with "old". NULL is no change, and "" a deletion. */
	static const struct {
		enum ledger_kind kind;
		const char *first, *second, *merged, *rival;
	} cases[] = {
		{ LEDGER_DRAIN, "", NULL, "", "" },
		{ LEDGER_DRAIN, "", "old", "old", "" },
		{ LEDGER_ACK, "", "new", "", "" },
		{ LEDGER_NAME, "a", NULL, "a", "" },
		{ LEDGER_NAME, "a", "a", "a", "" },
		{ LEDGER_NAME, "a", "b", "(name in dispute)", "" },
		{ LEDGER_POLICY, "a", NULL, "a", "" },
		{ LEDGER_POLICY, "a", "b", "b", "a" },
	};

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
		struct ledger *ledgers[] = { ledger_new(), ledger_new() };
		enum ledger_kind kind = cases[i / 2].kind;

		ledger_presume(ledgers[1], kind, "", 1, "presumed", 8);
		set_to(ledgers[0], kind, "old");
		send_all(ledgers[0], ledgers[1]);
		set_to(ledgers[0], kind, cases[i / 2].first);
		set_to(ledgers[1], kind, cases[i / 2].second);
		send_all(ledgers[i % 2], ledgers[1 - i % 2]);
		send_all(ledgers[1 - i % 2], ledgers[i % 2]);
		ck_assert_ledgers_eq(ledgers[0], ledgers[1]);

		g_autofree char *merged = values_of(ledgers[0], kind);
		g_autofree char *rival = values_of(ledgers[0], LEDGER_RIVAL_POLICY);

		ck_assert_str_eq(merged, cases[i / 2].merged);
		ck_assert_str_eq(rival, cases[i / 2].rival);
		ledger_free(ledgers[0]);
		ledger_free(ledgers[1]);
	}
}
END_TEST

START_TEST(many_writers_come_to_one_state_and_then_to_rest)
{
	static const enum ledger_kind kinds[] = { LEDGER_DRAIN, LEDGER_ACK, LEDGER_NAME,
						  LEDGER_POLICY };
	g_autoptr(GRand) random = g_rand_new_with_seed(3);
	enum { COUNT = 12 };
	struct ledger *ledgers[COUNT];

	for (unsigned i = 0; i < COUNT; i++)
		ledgers[i] = ledger_new();
	for (unsigned i = 0; i < 1200; i++) {
		ledger_change_at_random(ledgers[g_rand_int(random) % COUNT], kinds[i % 4], 3,
					random);
		if (i % 5 == 0)
			send_all(ledgers[i % COUNT],
				 ledgers[(i + g_rand_int_range(random, 1, COUNT)) % COUNT]);
	}
	for (unsigned i = 0; i < 3 * COUNT; i++)
		send_all(ledgers[i % COUNT], ledgers[(i + 1) % COUNT]);

	uint64_t sequence = ledger_sequence(ledgers[0]);

	for (unsigned i = 1; i < COUNT; i++) {
		ck_assert_ledgers_eq(ledgers[0], ledgers[i]);
		send_all(ledgers[i], ledgers[0]);
		ledger_free(ledgers[i]);
	}
	ck_assert_uint_eq(ledger_sequence(ledgers[0]), sequence);
	ledger_free(ledgers[0]);
}
END_TEST

SUITE("ledger", changes_made_apart_are_merged_and_conflicts_fail_closed,
      many_writers_come_to_one_state_and_then_to_rest, only_differences_count_as_changes,
      a_follower_stays_equal_or_is_told_to_start_again, a_mirror_keeps_its_own_keys)
