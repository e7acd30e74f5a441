/*
 * hw: the operations that MAI needs from whatever carries its MADs.
 *
 * A back end plays the part of the kernel's MAD layer. It routes requests to whoever registered
 * their class, version and method, and responses by TID. It may overwrite the upper 32 bits of a
 * request's TID. It resends, times out, and splits and joins multi-packet (RMPP) messages, so that
 * a message crosses this boundary whole.
 *
 * Every operation may be called from any thread, but none on a port that is being closed. Unless
 * it says otherwise, an operation returns 0 or a negative errno. `err` may be NULL.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "ib/base/error.h"
#include "ib/types.h"

enum {
	HW_NAME_SIZE = 64,
	HW_PORTS_MAX = 256,
	HW_PKEYS_MAX = 1024,
	HW_MESSAGE_MAX = 1 << 30,
};

enum hw_capability {
	HW_CAP_IS_SM = 1 << 0, /* some process holds IsSM */
	HW_CAP_SM_DISABLED = 1 << 1,
	HW_CAP_ETHERNET = 1 << 2,
};

/* The unsolicited requests that a registration claims. */
enum hw_access {
	HW_ACCESS_GET = 1 << 0,
	HW_ACCESS_SET = 1 << 1,
	HW_ACCESS_SEND = 1 << 2,
	HW_ACCESS_TRAP = 1 << 3,
	HW_ACCESS_REPORT = 1 << 4,
	HW_ACCESS_GET_TABLE = 1 << 5,
	HW_ACCESS_GET_TRACE = 1 << 6,
	HW_ACCESS_GET_MULTI = 1 << 7,
	HW_ACCESS_DELETE = 1 << 8,
};

struct hw_port_info {
	char device[HW_NAME_SIZE];
	unsigned number; /* from 1 on an adapter, 0 on a switch */
	uint64_t guid;
	enum dialect dialect; /* certain only once the port is open */
	unsigned capabilities;
	bool link_up;
};

struct hw_class {
	uint8_t mgmt_class, version;
	bool rmpp;
	uint32_t oui; /* for the vendor classes 0x30 to 0x4f */
	unsigned access; /* 0 for a client, which gets only the answers to its own requests */
};

struct hw_grh {
	uint8_t gid[16]; /* the peer's */
	uint32_t flow_label;
	uint8_t gid_index, hop_limit, traffic_class;
};

/* The peer, in host order: where a MAD goes or came from. A reply reuses its request's. */
struct hw_address {
	lid_t lid;
	uint32_t qp, qkey;
	uint16_t pkey_index; /* into the local port's table */
	uint8_t sl, path_bits;
	bool has_grh;
	struct hw_grh grh;
};

struct hw_mad {
	const void
		*data; /* in wire order, from the 24-byte header on; valid during the call only */
	uint32_t length; /* exact; above one packet only for an RMPP message */
	struct hw_address address;
	/* Posted: the wait for each try, in microseconds. With 0, no response is ever delivered. */
	uint64_t timeout;
	unsigned retries;
	/* Delivered: 0, or a positive errno with the poster's own MAD, perhaps only its header. */
	int status;
};

/*
 * Where a port's arrivals go. The back end calls these from any thread, inside post() too, and may
 * hold its own locks meanwhile: they never block for long, and call only its now().
 */
struct hw_sink {
	void (*deliver)(void *context, const struct hw_mad *mads, size_t count);
	void (*pkeys_changed)(void *context); /* a back end that cannot tell never calls it */
	void (*removed)(void *context); /* the device has gone: only close() is of use now */
	void *context;
};

/* A back end embeds these two in structures of its own. */
struct hw_backend {
	const struct hw_ops *ops;
};

struct hw_port {
	struct hw_backend *backend;
	struct hw_port_info info;
};

struct hw_ops {
	/*
	 * Lists the ports present now, usable or not, device by device in a stable order. Returns
	 * how many it stored, or -ENODEV and the reason when there is none.
	 */
	int (*list)(struct hw_backend *backend, struct hw_port_info *ports, size_t room,
		    struct error *err);
	/* Microseconds on a clock that never goes back. It may be virtual. It takes no lock. */
	uint64_t (*now)(struct hw_backend *backend);

	/*
	 * Opens a listed port, and copies `sink`. A port may be open several times at once.
	 * -ENODEV: it has gone. -EACCES: no permission. -EPROTONOSUPPORT: it has no QP 0.
	 */
	int (*open)(struct hw_backend *backend, const struct hw_port_info *which,
		    const struct hw_sink *sink, struct hw_port **port, struct error *err);
	/* Drops IsSM and every registration. Once it returns, the sink is not in use. */
	void (*close)(struct hw_port *port);

	/* Once for each class and version. -EBUSY: one of the methods has another owner. */
	int (*register_class)(struct hw_port *port, const struct hw_class *class,
			      struct error *err);
	/* Sets IsSM until the port is closed. -EBUSY: another holds it. */
	int (*hold_sm)(struct hw_port *port, struct error *err);

	/*
	 * Sends in order, and returns how many went out. If the first cannot, it returns why:
	 * -ENODEV when the device has gone, -EINVAL for a wrong length or path, an unregistered
	 * class or a TID still in flight.
	 */
	int (*post)(struct hw_port *port, const struct hw_mad *mads, size_t count);
	/* The local P_Key table as it is now. Returns how many entries it stored. */
	int (*read_pkeys)(struct hw_port *port, uint16_t *pkeys, size_t room);
	/* Returns one entry, which is much quicker. NULL if the back end calls pkeys_changed(). */
	int (*read_pkey)(struct hw_port *port, unsigned index);

	/* Optional, and without effect: whether the kernel's part is there, and hold_sm() allowed.
	 */
	int (*check_driver)(struct hw_backend *backend, struct error *err);
	int (*check_sm_access)(struct hw_backend *backend, const struct hw_port_info *which,
			       struct error *err);
};

/* One row pairs a portable flag with a back end's own. A row of zeros ends a table. */
struct hw_flag {
	unsigned portable;
	uint64_t native;
};

uint64_t hw_flags_to_native(const struct hw_flag *table, unsigned portable);
unsigned hw_flags_from_native(const struct hw_flag *table, uint64_t native);

/* hw_access against the kernel's method mask, where bit n stands for method n. */
extern const struct hw_flag hw_method_flags[];
/* hw_capability against PortInfo's CapabilityMask. */
extern const struct hw_flag hw_capability_flags[];

/* Responses, TrapRepress among them, are routed by TID and sent without a timeout. */
static inline bool hw_is_response(uint8_t method)
{
	return method & 0x80 || method == 0x07;
}

static inline bool is_smp_class(uint8_t mgmt_class)
{
	return (mgmt_class & 0x7f) == 0x01;
}

/* Whether a manager could ever run on a listed port. -ENODEV or -EPROTONOSUPPORT if not. */
int hw_check_port(const struct hw_port_info *port, bool for_manager, struct error *err);

bool hw_class_has_oui(uint8_t mgmt_class);
bool hw_class_has_rmpp(uint8_t mgmt_class);
/* Whether a MAD in wire order is of a class that has RMPP, with the Active flag set. */
bool hw_is_rmpp(const void *mad, size_t length);

/* CLOCK_MONOTONIC in microseconds: now() for a back end that runs in real time. */
uint64_t hw_real_time(struct hw_backend *backend);
