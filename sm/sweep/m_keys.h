/* m_keys: which M_Key a port may hold, and the rule that a key is stored before it is set. */
#pragma once

#include "sm/sweep/state.h"

/* At the start of a term, and when the policy changes: records its keys and recalls earlier ones.
 */
void m_keys_register(struct sweep *sweep);
/* The key to give this end port now: its present one, until the policy's is on disk. */
uint64_t m_key_wanted(const struct sweep *sweep, port_id port);
bool m_keys_are_stored(const struct sweep *sweep);

/* The key to send. Guess 0 is the one that worked last. */
uint64_t m_key_for(const struct sweep *sweep, const struct operation *operation);
/* Moves an operation on to a key that it has not tried. False if none is left. */
bool m_key_next_guess(const struct sweep *sweep, struct operation *operation);
/* Learns from a reply. False if it hides the key, so that another guess is needed. */
bool m_key_learn(struct sweep *sweep, const struct operation *operation, const uint8_t *data);
