/* Which M_Key a port may hold, and the rule that a key is stored before it is set. */
#include "sm/sweep/smp/private.h"

/* Each wrong guess at a protected port costs a timeout. */
enum { POLICY_GUESSES_MAX = 8, OLD_KEYS_MAX = 8 };
enum { RECORD_LEVEL = FIELD(0, 6, 2), RECORD_LEASE = FIELD(1, 0, 16), RECORD_SIZE = 3 };

static void recall(void *context, const struct ledger_record *record)
{
	struct exchange *exchange = context;

	if (record->key_size != sizeof(uint64_t))
		return;
	uint64_t key = field_get(record->key, FIELD(0, 0, 64));

	g_array_prepend_val(exchange->old_keys, key);
	if (record->value_size >= RECORD_SIZE)
		exchange->last_set =
			(struct protection){ key, field_get(record->value, RECORD_LEVEL),
					     field_get(record->value, RECORD_LEASE) };
}

static void recall_all(struct exchange *exchange)
{
	g_array_set_size(exchange->old_keys, 0);
	exchange->last_set = (struct protection){ 0 };
	ledger_each(exchange->model->ledger, LEDGER_M_KEY, recall, exchange);
}

static struct protection protection_of(const struct policy *policy, uint64_t key)
{
	return key ? (struct protection){ key, policy->keys.m_key_level,
					  policy->keys.m_key_lease / SECONDS(1) } :
		     (struct protection){ 0 };
}

static void store_key(struct exchange *exchange)
{
	struct ledger *ledger = exchange->model->ledger;
	struct protection next =
		protection_of(exchange->model->policy, exchange->model->policy->secrets.m_key);
	uint64_t key = htobe64(next.key), last = htobe64(exchange->last_set.key),
		 before = ledger_sequence(ledger);
	uint8_t record[RECORD_SIZE] = { 0 };

	field_put(record, RECORD_LEVEL, next.level);
	field_put(record, RECORD_LEASE, next.lease);
	if (last && last != key)
		ledger_put(ledger, LEDGER_M_KEY, &last, sizeof(last), "", 0);
	if (key)
		ledger_put(ledger, LEDGER_M_KEY, &key, sizeof(key), record, sizeof(record));
	if (key && key != last && ledger_sequence(ledger) != before)
		exchange->keys_sequence = ledger_sequence(ledger);
	recall_all(exchange);
}

void m_keys_register(struct exchange *exchange)
{
	const struct model *model = exchange->model;
	GArray *old_keys = exchange->old_keys;

	recall_all(exchange);
	if (model->term && model->policy->secrets.m_key_given)
		store_key(exchange);
	/* The ledger gives the oldest first, so they are last here. */
	while (old_keys->len > OLD_KEYS_MAX) {
		uint64_t oldest = htobe64(g_array_index(old_keys, uint64_t, old_keys->len - 1));

		if (oldest != htobe64(exchange->last_set.key))
			ledger_delete(model->ledger, LEDGER_M_KEY, &oldest, sizeof(oldest));
		g_array_set_size(old_keys, old_keys->len - 1);
	}
}

static struct protection protection_held(const struct model *model, port_id port)
{
	const uint8_t *info = port_info_of(model, port);

	return (struct protection){ field_get(info, model->layout->port.m_key),
				    field_get(info, model->layout->port.m_key_protection),
				    field_get(info, model->layout->port.m_key_lease) };
}

/* Keys are not replicated, so a new master may know the fabric's only from its own port. */
static void note_unstated_key(struct exchange *exchange)
{
	const struct model *model = exchange->model;
	const struct policy_secrets *secrets = &model->policy->secrets;

	if (!secrets->m_key_given && !secrets->port_m_keys.count && !exchange->last_set.key &&
	    protection_held(model, model->self).key)
		exchange->last_set = protection_held(model, model->self);
	if (!secrets->m_key_given && exchange->last_set.key)
		journal_open_problem(
			model->journal, SEVERITY_WARNING, "m_key_unstated", "",
			"the policy gives no m_key, so ports keep the one that the fabric has. Put "
			"it in the keys file, or write `m_key: 0` there to remove it");
	else
		journal_close_problem(model->journal, "m_key_unstated", "");
}

bool m_keys_check_stored(struct exchange *exchange)
{
	note_unstated_key(exchange);
	exchange->keys_were_stored =
		!exchange->keys_sequence ||
		ledger_is_stored(exchange->model->ledger, exchange->keys_sequence);
	return exchange->keys_were_stored;
}

uint64_t m_key_likely(const struct exchange *exchange)
{
	return exchange->likely_key;
}

struct protection m_key_wanted(const struct exchange *exchange, port_id port)
{
	const struct policy *policy = exchange->model->policy;
	struct protection held = protection_held(exchange->model, port);
	uint64_t key = policy_m_key(policy, exchange->fabric->ports[port].guid);

	if (!key && !policy->secrets.m_key_given)
		return held.key && held.key != exchange->last_set.key ? held : exchange->last_set;
	return protection_of(policy, held.key && !exchange->keys_were_stored ? held.key : key);
}

/* The end port that will check the key, or NO_PORT if that is not known yet. */
static port_id checker_of(const struct model *model, const struct operation *operation)
{
	port_id port = asked_port(model, operation);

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
	bool hidden = !shown && !operation->type->set &&
		      field_get(data, exchange->model->layout->port.m_key_protection);

	if (operation->type->set)
		*key = exchange->likely_key = shown ?: m_key_wanted(exchange, checker).key;
	else if (!hidden)
		*key = shown;
	exchange->model->ports[checker].key_unknown = hidden;
	return !hidden;
}
