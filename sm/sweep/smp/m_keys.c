/* Which M_Key a port may hold, and the rule that a key is stored before it is set. */
#include "sm/sweep/smp/private.h"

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

void m_keys_register(struct exchange *exchange)
{
	struct ledger *ledger = exchange->model->ledger;
	uint64_t key = htobe64(exchange->model->policy->secrets.m_key),
		 before = ledger_sequence(ledger);

	if (key && exchange->model->term)
		ledger_put(ledger, LEDGER_M_KEY, &key, sizeof(key), "", 0);
	if (ledger_sequence(ledger) != before)
		exchange->keys_sequence = ledger_sequence(ledger);
	g_array_set_size(exchange->old_keys, 0);
	ledger_each(ledger, LEDGER_M_KEY, recall, exchange->old_keys);
	/* The ledger gives the oldest first, so they are last here. */
	while (exchange->old_keys->len > OLD_KEYS_MAX) {
		uint64_t oldest = htobe64(
			g_array_index(exchange->old_keys, uint64_t, exchange->old_keys->len - 1));

		if (oldest != key)
			ledger_delete(ledger, LEDGER_M_KEY, &oldest, sizeof(oldest));
		g_array_set_size(exchange->old_keys, exchange->old_keys->len - 1);
	}
}

bool m_keys_check_stored(struct exchange *exchange)
{
	exchange->keys_were_stored =
		!exchange->keys_sequence ||
		ledger_is_stored(exchange->model->ledger, exchange->keys_sequence);
	return exchange->keys_were_stored;
}

uint64_t m_key_likely(const struct exchange *exchange)
{
	return exchange->likely_key;
}

uint64_t m_key_wanted(const struct exchange *exchange, port_id port)
{
	if (!exchange->keys_were_stored)
		return field_get(port_info_of(exchange->model, port),
				 exchange->model->layout->port.m_key);
	return policy_m_key(exchange->model->policy, exchange->fabric->ports[port].guid);
}

/* The end port that will check the key, or NO_PORT if that is not known yet. */
static port_id checker_of(const struct model *model, const struct operation *operation)
{
	port_id port = operation->port;

	if (port != NO_PORT && operation->type->probe)
		port = model->fabric->ports[port].peer;
	return port == NO_PORT ? NO_PORT : end_port_of(model->fabric, port);
}

/* The policy's keys, then those set earlier, counted from 1. */
static bool candidate(const struct exchange *exchange, port_id checker, unsigned guess,
		      uint64_t *key)
{
	uint64_t guid = checker == NO_PORT ? 0 : exchange->fabric->ports[checker].guid;
	unsigned count = 0;

	while (count < POLICY_GUESSES_MAX &&
	       policy_m_key_guess(exchange->model->policy, guid, count, key))
		if (++count == guess)
			return true;
	if (guess - count > exchange->old_keys->len)
		return false;
	*key = g_array_index(exchange->old_keys, uint64_t, guess - count - 1);
	return true;
}

uint64_t m_key_for(const struct exchange *exchange, const struct operation *operation)
{
	port_id checker = checker_of(exchange->model, operation);
	uint64_t key;

	if (operation->guess && candidate(exchange, checker, operation->guess, &key))
		return key;
	return checker == NO_PORT ? exchange->likely_key : exchange->model->ports[checker].m_key;
}

bool m_key_next_guess(const struct exchange *exchange, struct operation *operation)
{
	struct operation first = { .type = operation->type, .port = operation->port };
	uint64_t key;

	/* A port that holds no key checks none, so 0 is never worth a try. */
	while (candidate(exchange, checker_of(exchange->model, operation), ++operation->guess,
			 &key))
		if (key && key != operation->m_key && key != m_key_for(exchange, &first))
			return true;
	return false;
}

bool m_key_learn(struct exchange *exchange, const struct operation *operation, const uint8_t *data)
{
	port_id checker = checker_of(exchange->model, operation);

	if (operation->guess)
		exchange->likely_key = operation->m_key;
	if (checker == NO_PORT)
		return true;
	uint64_t *key = &exchange->model->ports[checker].m_key;

	if (operation->guess)
		*key = operation->m_key;
	if (operation->attribute != UMAD_SM_ATTR_PORT_INFO || checker != operation->port)
		return true;
	uint64_t shown = field_get(data, exchange->model->layout->port.m_key);

	if (operation->type->set)
		*key = exchange->likely_key = shown ?: m_key_wanted(exchange, checker);
	else if (shown || !field_get(data, exchange->model->layout->port.m_key_protection))
		*key = shown;
	else
		return false;
	return true;
}
