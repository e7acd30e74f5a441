/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* frame: the stream between the guest's module and the host's bridge, in their common byte order.
 */
#pragma once

#include <linux/types.h>

enum { FRAME_ADAPTERS = 16, FRAME_BODY_MAX = 4096, FRAME_PKEYS = 256 };

enum frame_kind {
	/* Both ways. The body is the payload. */
	FRAME_PACKET,
	/* From the guest, which waits for the answer. */
	FRAME_MAD, /* for the adapter's own SMA or PMA */
	FRAME_SET_IS_SM,
	FRAME_CLEAR_IS_SM,
	/* From the host. */
	FRAME_ANSWER, /* the reply to a MAD, or empty if there is none */
	FRAME_FACTS, /* struct frame_facts. The first plugs the adapter in. */
	FRAME_REREGISTER,
	FRAME_UNPLUG,
};

struct frame_route {
	__u32 source_qp, destination_qp, qkey;
	__u16 slid, dlid, pkey;
	__u8 sl, has_grh;
	__u8 sgid[16], dgid[16];
	__u32 flow_label;
	__u8 hop_limit, traffic_class;
};

struct frame {
	__u8 kind, adapter;
	__u16 length; /* of the body, which follows */
	__u32 call; /* pairs an answer with its question */
	struct frame_route route;
};

struct frame_facts {
	__u64 node_guid, system_guid, port_guid, gid_prefix;
	__u32 capabilities;
	__u16 lid, sm_lid, pkey_count;
	__u8 lmc, sm_sl, state, physical_state;
	__u8 omnipath, is_virtual, grh_required;
	__u16 pkeys[FRAME_PKEYS];
};
