/*
 * transfers: multi-packet (RMPP) replies, and a limit on what one port can make the kernel hold.
 *
 * Linux keeps a copy of a reply until its last packet is acknowledged, or none has been for 8 s. A
 * peer that acknowledges one packet at a time can so keep a long reply there for weeks. The kernel
 * does not say when a transfer has ended, but until then it refuses another reply with that TID.
 * So a reply counts as held until a second, empty one is taken. That is tried only at the limit,
 * and a peer that has had its answer discards it.
 */
#pragma once

#include <mai.h>

#include "ib/types.h"

/* With this much held for it, a port gets no further reply. */
enum { TRANSFERS_PER_PORT = 256, TRANSFER_BYTES_PER_PORT = 64 << 20 };

struct transfers;

struct transfers *transfers_new(IBhandle_t channel);
void transfers_free(struct transfers *transfers);

/* Ask before building a reply. `port` is the asker's first LID. */
bool transfers_have_room(struct transfers *transfers, lid_t port, uint64_t now);
/* Sends a reply that has the RMPP Active flag, and counts it against the port. */
Status_t transfers_send(struct transfers *transfers, lid_t port, const Mai_t *reply, uint64_t now);
