/* What the exchange shares with its M_Keys. */
#pragma once

#include "sm/sweep/smp/smp.h"

struct exchange {
	struct model *model;
	struct fabric *fabric;
	const struct sweep_dialect *dialect;
	IBhandle_t channel;
	struct pipeline *pipeline;
	GArray *operations; /* a request's tag is the index of its first; a free one has no type */
	uint32_t first_free;
	bool yielding;
	node_id late_node; /* the last to have a Set sent again */
	GArray *set_aside; /* requests that wait until the others have ended */
	GArray *open_batches; /* by target */

	GArray *old_keys; /* M_Keys that we have set before */
	struct protection last_set;
	uint64_t likely_key;
	uint64_t keys_sequence; /* the ledger change that holds the present key */
	bool keys_were_stored; /* as of m_keys_check_stored() */
};

/* The port whose device is to answer, or NO_PORT if that is not known. */
static inline port_id asked_port(const struct model *model, const struct operation *operation)
{
	port_id port = operation->port;

	return port != NO_PORT && operation->type->probe ? model->fabric->ports[port].peer : port;
}

/* The key to send. Guess 0 is the one that worked last. */
uint64_t m_key_for(const struct exchange *exchange, const struct operation *operation);
/* Moves an operation on to a key that it has not tried. False if none is left. */
bool m_key_next_guess(const struct exchange *exchange, struct operation *operation);
/* Learns from a reply. False if it hides the key, so that another guess is needed. */
bool m_key_learn(struct exchange *exchange, const struct operation *operation, const uint8_t *data);
