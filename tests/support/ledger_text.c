#include "tests/support/ledger_text.h"

static bool add_line(void *lines, const struct ledger_record *record)
{
	g_autofree char *key = g_base64_encode(record->key, record->key_size);
	g_autofree char *value = g_base64_encode(record->value, record->value_size);

	if (!record->deleted && ledger_is_replicated(record->kind))
		g_ptr_array_add(lines, g_strdup_printf("%u %s %s", record->kind, key, value));
	return true;
}

static int by_text(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char *ledger_text(struct ledger *ledger)
{
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	struct ledger_cursor cursor = ledger_rewind(ledger);

	ledger_follow(ledger, &cursor, add_line, lines);
	g_ptr_array_sort(lines, by_text);
	g_ptr_array_add(lines, NULL);
	return g_strjoinv("\n", (char **)lines->pdata);
}

void ledger_change_at_random(struct ledger *ledger, enum ledger_kind kind, unsigned keys,
			     GRand *random)
{
	uint32_t key[LEDGER_KEY_MAX / 4] = { g_rand_int_range(random, 0, keys) };
	size_t key_size = key[0] ? 4 + key[0] % (LEDGER_KEY_MAX - 3) : 0;
	size_t longest = g_rand_int_range(random, 0, 8) ? 24 : LEDGER_VALUE_MAX;
	size_t value_size = g_rand_int_range(random, 0, longest + 1);
	uint8_t value[LEDGER_VALUE_MAX];

	for (size_t i = 0; i < value_size; i++)
		value[i] = g_rand_int(random);
	if (g_rand_int_range(random, 0, 3))
		ledger_put(ledger, kind, key, key_size, value, value_size);
	else
		ledger_delete(ledger, kind, key, key_size);
}
