#include "sm/sa/mgid.h"

#include <arpa/inet.h>
#include <infiniband/umad_sa_mcm.h>

#include "sm/policy/file/validate.h"
#include "sm/sa/state.h"

bool mgid_is_valid(const uint8_t *mgid, uint16_t pkey)
{
	unsigned signature = field_get(mgid, MGID_SIGNATURE);
	uint16_t named = pkey_base(field_get(mgid, MGID_PKEY));
	bool from_rdma_cm = signature == 0x4001 || signature == 0x6001;

	/* An IP group's name holds its partition, and no other tenant may take that name first. */
	if ((mgid_is_ip(mgid) || from_rdma_cm) && named && named != pkey_base(pkey))
		return false;
	return mgid[0] == GID_MULTICAST && field_get(mgid, MGID_FLAGS) <= MGID_TRANSIENT &&
	       !(signature == SIGNATURE_OF_SA &&
		 field_get(mgid, MGID_SCOPE) == UMAD_SA_MCM_ADDR_SCOPE_LINK_LOCAL);
}

bool mgid_is_ipoib(const uint8_t *mgid)
{
	return mgid[0] == GID_MULTICAST && mgid_is_ip(mgid);
}

void mgid_of_broadcast(const uint8_t *mgid, uint8_t *broadcast)
{
	multicast_mgid(&(struct policy_multicast){ .scope = field_get(mgid, MGID_SCOPE) },
		       field_get(mgid, MGID_PKEY), broadcast);
}

bool mgid_is_broadcast(const uint8_t *mgid)
{
	uint8_t broadcast[GID_SIZE];

	mgid_of_broadcast(mgid, broadcast);
	return memcmp(mgid, broadcast, GID_SIZE) == 0;
}

/* ff1S:601b:PKEY::1:ffXX:XXXX */
bool mgid_is_solicited_node(const uint8_t *mgid)
{
	static const uint8_t middle[] = { 0, 0, 0, 0, 0, 1, 0xff };

	return mgid[2] == 0x60 && mgid[3] == 0x1b && memcmp(mgid + 6, middle, sizeof(middle)) == 0;
}

struct name mgid_name(const uint8_t *mgid)
{
	struct name name;

	inet_ntop(AF_INET6, mgid, name.text, sizeof(name.text));
	return name;
}

static guint hash_mgid(gconstpointer mgid)
{
	return sa_hash_bytes(mgid, GID_SIZE);
}

static gboolean same_mgid(gconstpointer a, gconstpointer b)
{
	return memcmp(a, b, GID_SIZE) == 0;
}

GHashTable *mgid_set_new(GDestroyNotify free_object)
{
	return g_hash_table_new_full(hash_mgid, same_mgid, free_object, NULL);
}
