#include "sm/core/transfers.h"

#include <glib.h>
#include <infiniband/umad_sa.h>

#include "ib/base/time.h"

enum { REFUSALS_PER_CHECK = 8 };

/* The kernel's four tries of 2 s, and a margin. */
#define PACKET_PATIENCE SECONDS(10)

struct transfer {
	uint32_t active, size;
	Mad_t base;
	MaiAddrInfo_t address;
	MaiPath_t path;
	uint64_t latest_end;
};

struct account {
	GQueue held;
	uint64_t bytes;
};

struct transfers {
	IBhandle_t channel;
	GHashTable *accounts; /* by LID */
	uint64_t next_expiry;
};

static void free_account(void *account)
{
	g_queue_clear_full(&((struct account *)account)->held, g_free);
	g_free(account);
}

struct transfers *transfers_new(IBhandle_t channel)
{
	struct transfers *transfers = g_new0(struct transfers, 1);

	transfers->channel = channel;
	transfers->accounts = g_hash_table_new_full(NULL, NULL, NULL, free_account);
	return transfers;
}

void transfers_free(struct transfers *transfers)
{
	g_hash_table_destroy(transfers->accounts);
	g_free(transfers);
}

/* Forgets the first transfer if it has ended, and else moves it to the back. */
static void rotate(struct account *account, bool ended)
{
	GList *first = g_queue_pop_head_link(&account->held);

	if (!ended) {
		g_queue_push_tail_link(&account->held, first);
		return;
	}
	account->bytes -= ((struct transfer *)first->data)->size;
	g_list_free_full(first, g_free);
}

static gboolean expire(void *lid G_GNUC_UNUSED, void *value, void *now)
{
	struct account *account = value;

	for (unsigned count = account->held.length; count; count--) {
		const struct transfer *first = g_queue_peek_head(&account->held);

		rotate(account, first->latest_end <= *(uint64_t *)now);
	}
	return !account->held.length;
}

static bool has_ended(const struct transfers *transfers, const struct transfer *transfer)
{
	Mai_t probe = {
		.active = transfer->active | MAI_ACT_BASE | MAI_ACT_DATA | MAI_ACT_DATASIZE,
		.datasize = IB_MAD_PAYLOAD_SIZE,
		.addrInfo = transfer->address,
		.base = transfer->base,
		.path = transfer->path,
	};

	/* Should the peer still wait, this makes it ask again. */
	probe.base.status = UMAD_STATUS_BUSY;
	return mai_send(transfers->channel, &probe) != VSTATUS_ILLPARM;
}

static bool is_full(const struct account *account)
{
	return account && (account->held.length >= TRANSFERS_PER_PORT ||
			   account->bytes >= TRANSFER_BYTES_PER_PORT);
}

bool transfers_have_room(struct transfers *transfers, lid_t port, uint64_t now)
{
	struct account *account = g_hash_table_lookup(transfers->accounts, GUINT_TO_POINTER(port));

	for (unsigned refusals = 0; is_full(account) && refusals < REFUSALS_PER_CHECK;) {
		const struct transfer *first = g_queue_peek_head(&account->held);
		bool ended = first->latest_end <= now || has_ended(transfers, first);

		rotate(account, ended);
		refusals += !ended;
	}
	return !is_full(account);
}

Status_t transfers_send(struct transfers *transfers, lid_t port, const Mai_t *reply, uint64_t now)
{
	Status_t status = mai_send(transfers->channel, reply);

	if (status)
		return status;
	if (now >= transfers->next_expiry) {
		g_hash_table_foreach_remove(transfers->accounts, expire, &now);
		transfers->next_expiry = now + PACKET_PATIENCE;
	}
	struct account *account = g_hash_table_lookup(transfers->accounts, GUINT_TO_POINTER(port));
	uint32_t size = mai_data_size(reply);
	struct transfer transfer = {
		.active = reply->active & (MAI_ACT_ADDRINFO | MAI_ACT_PATH | MAI_ACT_GRH),
		.size = size,
		.base = reply->base,
		.address = reply->addrInfo,
		.path = reply->path,
		.latest_end = now + (size / UMAD_LEN_SA_DATA + 1) * PACKET_PATIENCE,
	};

	if (!account) {
		account = g_new0(struct account, 1);
		g_hash_table_insert(transfers->accounts, GUINT_TO_POINTER(port), account);
	}
	g_queue_push_tail(&account->held, g_memdup2(&transfer, sizeof(transfer)));
	account->bytes += size;
	return VSTATUS_OK;
}
