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
	ledger_mirror(ledger, source, ledger_is_replicated);
	ck_assert_ledgers_eq(ledger, source);
	ledger_each(ledger, LEDGER_M_KEY, append_value, keys);
	ck_assert_str_eq(keys->str, "ours");
	ledger_free(ledger);
	ledger_free(source);
}
END_TEST

SUITE("ledger", only_differences_count_as_changes, a_follower_stays_equal_or_is_told_to_start_again,
      a_mirror_keeps_its_own_keys)
