#include "sm/sweep/m_keys.h"

#include "sm/core/ledger.h"

/* Each wrong guess at a protected port costs a timeout. */
enum { POLICY_GUESSES_MAX = 8, OLD_KEYS_MAX = 8 };

static void recall(void *context, const struct ledger_record *record)
{
	GArray *keys = context;

	if (record->key_size == sizeof(uint64_t)) {
		uint64_t key = field_get(record->key, FIELD(0, 0, 64));

		g_array_prepend_val(keys, key);
	}
}

void m_keys_register(struct sweep *sweep)
{
	struct ledger *ledger = sweep->subnet->ledger;
	uint64_t key = htobe64(sweep->policy->secrets.m_key), before = ledger_sequence(ledger);

	if (key && sweep->term)
		ledger_put(ledger, LEDGER_M_KEY, &key, sizeof(key), "", 0);
	if (ledger_sequence(ledger) != before)
		sweep->keys_sequence = ledger_sequence(ledger);
	g_array_set_size(sweep->old_keys, 0);
	ledger_each(ledger, LEDGER_M_KEY, recall, sweep->old_keys);
	/* The ledger gives the oldest first, so they are last here. */
	while (sweep->old_keys->len > OLD_KEYS_MAX) {
		uint64_t oldest =
			htobe64(g_array_index(sweep->old_keys, uint64_t, sweep->old_keys->len - 1));

		if (oldest != key)
			ledger_delete(ledger, LEDGER_M_KEY, &oldest, sizeof(oldest));
		g_array_set_size(sweep->old_keys, sweep->old_keys->len - 1);
	}
}

bool m_keys_are_stored(const struct sweep *sweep)
{
	return !sweep->keys_sequence ||
	       ledger_is_stored(sweep->subnet->ledger, sweep->keys_sequence);
}

uint64_t m_key_wanted(const struct sweep *sweep, port_id port)
{
	if (!sweep->keys_were_stored)
		return field_get(port_info_of(sweep, port), sweep->layout->port.m_key);
	return policy_m_key(sweep->policy, sweep->fabric->ports[port].guid);
}

/* The end port that will check the key, or NO_PORT if that is not known yet. */
static port_id checker_of(const struct sweep *sweep, const struct operation *operation)
{
	port_id port = operation->port;

	if (port != NO_PORT && operation->type->probe)
		port = sweep->fabric->ports[port].peer;
	return port == NO_PORT ? NO_PORT : end_port_of(sweep->fabric, port);
}

/* The policy's keys, then those set earlier, counted from 1. */
static bool candidate(const struct sweep *sweep, port_id checker, unsigned guess, uint64_t *key)
{
	uint64_t guid = checker == NO_PORT ? 0 : sweep->fabric->ports[checker].guid;
	unsigned count = 0;

	while (count < POLICY_GUESSES_MAX && policy_m_key_guess(sweep->policy, guid, count, key))
		if (++count == guess)
			return true;
	if (guess - count > sweep->old_keys->len)
		return false;
	*key = g_array_index(sweep->old_keys, uint64_t, guess - count - 1);
	return true;
}

uint64_t m_key_for(const struct sweep *sweep, const struct operation *operation)
{
	port_id checker = checker_of(sweep, operation);
	uint64_t key;

	if (operation->guess && candidate(sweep, checker, operation->guess, &key))
		return key;
	return checker == NO_PORT ? sweep->likely_key : sweep->ports[checker].m_key;
}

bool m_key_next_guess(const struct sweep *sweep, struct operation *operation)
{
	struct operation first = { .type = operation->type, .port = operation->port };
	uint64_t key;

	/* A port that holds no key checks none, so 0 is never worth a try. */
	while (candidate(sweep, checker_of(sweep, operation), ++operation->guess, &key))
		if (key && key != operation->m_key && key != m_key_for(sweep, &first))
			return true;
	return false;
}

bool m_key_learn(struct sweep *sweep, const struct operation *operation, const uint8_t *data)
{
	port_id checker = checker_of(sweep, operation);

	if (operation->guess)
		sweep->likely_key = operation->m_key;
	if (checker == NO_PORT)
		return true;
	uint64_t *key = &sweep->ports[checker].m_key;

	if (operation->guess)
		*key = operation->m_key;
	if (operation->attribute != UMAD_SM_ATTR_PORT_INFO || checker != operation->port)
		return true;
	uint64_t shown = field_get(data, sweep->layout->port.m_key);

	if (operation->type->set)
		*key = sweep->likely_key = shown ?: m_key_wanted(sweep, checker);
	else if (shown || !field_get(data, sweep->layout->port.m_key_protection))
		*key = shown;
	else
		return false;
	return true;
}
