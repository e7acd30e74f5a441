/* Choosing a back end's port, and taking up a client's or a manager's role on it. */
#include <errno.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_types.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ib/attr_opa.h"
#include "mai/state.h"

enum {
	CLASS_OPA_FM_SYNC = 0x31,
	CLASS_PA = 0x32,
	SM_ACCESS = HW_ACCESS_GET | HW_ACCESS_SET | HW_ACCESS_TRAP,
	PA_ACCESS = HW_ACCESS_GET | HW_ACCESS_SET | HW_ACCESS_GET_TABLE,
	SA_ACCESS = PA_ACCESS | HW_ACCESS_GET_MULTI | HW_ACCESS_DELETE,
	/* Where a vendor MAD's OUI is, counted from the end of the common header. */
	OUI_AT = offsetof(struct umad_vendor_packet, oui) - MAD_BASEHDR_SIZE,
};

/* What a manager registers. A client registers the same, with no access. */
static const struct hw_class manager_classes[DIALECT_COUNT][8] = {
	[DIALECT_INFINIBAND] = {
		{ UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, .access = SM_ACCESS },
		{ UMAD_CLASS_SUBN_LID_ROUTED, 1, .access = SM_ACCESS },
		{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, true, .access = SA_ACCESS },
		{ UMAD_CLASS_PERF_MGMT, 1, .access = 0 },
	},
	[DIALECT_OMNIPATH] = {
		{ UMAD_CLASS_SUBN_DIRECTED_ROUTE, OPA_VERSION, .access = SM_ACCESS },
		{ UMAD_CLASS_SUBN_LID_ROUTED, OPA_VERSION, .access = SM_ACCESS },
		{ UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, true, .access = SA_ACCESS },
		{ UMAD_CLASS_SUBN_ADM, OPA_VERSION, true, .access = SA_ACCESS | HW_ACCESS_GET_TRACE },
		{ UMAD_CLASS_PERF_MGMT, OPA_VERSION, .access = 0 },
		{ CLASS_OPA_FM_SYNC, OPA_VERSION, true, OPA_OUI, HW_ACCESS_GET_TABLE },
		{ CLASS_PA, OPA_VERSION, true, OPA_OUI, PA_ACCESS },
	},
};

Status_t status_from_errno(int code)
{
	switch (-code) {
	case 0:
		return VSTATUS_OK;
	case ENODEV:
		return VSTATUS_NODEV;
	case EINVAL:
		return VSTATUS_ILLPARM;
	case EBUSY:
		return VSTATUS_BUSY;
	case EACCES:
		return VSTATUS_DENIED;
	case EPROTONOSUPPORT:
		return VSTATUS_NOSUPPORT;
	default:
		return VSTATUS_NORESOURCE;
	}
}

bool port_has_class(const struct port *port, uint8_t mgmt_class, uint8_t version)
{
	for (unsigned i = 0; i < port->class_count; i++)
		if (port->classes[i] == (mgmt_class << 8 | version))
			return true;
	return false;
}

static int register_class(struct port *port, struct hw_port *hw, const struct hw_class *class,
			  struct error *err)
{
	int code = port->class_count < CLASSES_MAX ? 0 : -ENOSPC;

	if (!code)
		code = port->backend->ops->register_class(hw, class, err);
	if (code)
		return code;
	pthread_rwlock_wrlock(&port->use);
	port->classes[port->class_count++] = class->mgmt_class << 8 | class->version;
	pthread_rwlock_unlock(&port->use);
	return 0;
}

void port_register_client(const struct binding *binding, const Mai_t *mad)
{
	struct hw_class class = { .mgmt_class = mad->base.mclass, .version = mad->base.cversion };
	struct port *port = binding->hw;

	if (hw_class_has_oui(class.mgmt_class) && mai_data_size(mad) >= OUI_AT + 3) {
		const uint8_t *oui = mai_data(mad) + OUI_AT;

		class.oui = oui[0] << 16 | oui[1] << 8 | oui[2];
	}
	class.rmpp = class.oui || class.mgmt_class == UMAD_CLASS_SUBN_ADM;
	if (admin_lock())
		return;
	if (port_find(binding->dev, binding->port) == port && port->hw &&
	    !port_has_class(port, class.mgmt_class, class.version))
		register_class(port, port->hw, &class, NULL);
	pthread_mutex_unlock(&mai_instance.admin);
}

/* IsSM comes last: it tells the fabric that somebody will answer. */
static int take_role(struct port *port, struct hw_port *hw, struct error *err)
{
	for (const struct hw_class *row = manager_classes[hw->info.dialect]; row->version; row++) {
		struct hw_class class = *row;
		int code;

		if (!port->manager)
			class.access = 0;
		code = register_class(port, hw, &class, err);
		/* A client can still reach the SA from a virtual function, which has no QP 0. */
		if (code && (port->manager || code != -EPROTONOSUPPORT))
			return code;
	}
	return port->manager ? port->backend->ops->hold_sm(hw, err) : 0;
}

static void device_removed(void *context)
{
	struct port *port = context;

	port->present = false;
	channels_wake(port);
}

static void set_hw(struct port *port, struct hw_port *hw)
{
	pthread_rwlock_wrlock(&port->use);
	port->hw = hw;
	if (hw) {
		port->info.generation++;
		port->info.dialect = hw->info.dialect;
		port->info.guid = hw->info.guid;
		port->info.number = hw->info.number;
		memcpy(port->info.device, hw->info.device, sizeof(port->info.device));
	} else {
		port->class_count = 0;
	}
	pthread_rwlock_unlock(&port->use);
}

static int open_port(struct port *port, const struct hw_port_info *which, struct error *err)
{
	const struct hw_sink sink = { dispatch_arrivals, pkeys_forget, device_removed, port };
	struct hw_port *hw;
	int code;

	pkeys_forget(port);
	port->present = true; /* before the back end can say otherwise */
	code = port->backend->ops->open(port->backend, which, &sink, &hw, err);
	if (code)
		return code;
	code = take_role(port, hw, err);
	set_hw(port, code ? NULL : hw);
	if (code)
		port->backend->ops->close(hw);
	return code;
}

void port_disconnect(struct port *port)
{
	struct hw_port *hw = port->hw;

	set_hw(port, NULL);
	if (hw)
		port->backend->ops->close(hw);
}

/* An adapter's planes share a GUID, and each leads to other switches. */
static bool is_other_plane(const MaiPortInfo_t *wanted, const struct hw_port_info *found,
			   const struct hw_port_info *all, int count)
{
	for (int i = 0; wanted->generation && i < count; i++)
		if (all[i].guid == wanted->guid && all[i].number == wanted->number)
			return found->number != wanted->number;
	return false;
}

static bool is_wanted(const MaiPortInfo_t *wanted, const struct hw_port_info *found)
{
	if (wanted->generation)
		return found->guid == wanted->guid;
	return (!wanted->device[0] || !strcmp(found->device, wanted->device)) &&
	       (!wanted->number || found->number == wanted->number);
}

static int none_wanted(const MaiPortInfo_t *wanted, const struct hw_port_info *all, int count,
		       struct error *err)
{
	char names[512] = "", asked[128];
	size_t used = 0;

	if (wanted->generation)
		return error_set(err, -ENODEV,
				 "the port with GUID 0x%016" PRIx64
				 ", last seen as %s port %u, has "
				 "gone. Check the adapter and its driver",
				 wanted->guid, wanted->device, wanted->number);
	for (int i = 0; i < count && used < sizeof(names); i++)
		used += snprintf(names + used, sizeof(names) - used, "%s%s port %u", i ? ", " : "",
				 all[i].device, all[i].number);
	if (wanted->number)
		snprintf(asked, sizeof(asked), "port %u on %s", wanted->number,
			 wanted->device[0] ? wanted->device : "any device");
	else
		snprintf(asked, sizeof(asked), "device named %s", wanted->device);
	return error_set(err, -ENODEV, "there is no %s. Choose one of: %s", asked, names);
}

/* How much a failure tells about why no port could be used. */
static int weight(int code)
{
	return code == -ENODEV ? 1 : 2;
}

/*
 * Ports that can never serve are passed over. Any other failure ends the search, since the next
 * port may well lead to another fabric.
 */
static int open_first(struct port *port, const struct hw_port_info *all, int count,
		      struct error *err)
{
	int passed_over = 0;

	for (int i = 0; i < 2 * count; i++) {
		const struct hw_port_info *found = &all[i % count];
		struct error reason = { "" };
		int code;

		if (found->link_up != (i < count) || !is_wanted(&port->info, found) ||
		    is_other_plane(&port->info, found, all, count))
			continue;
		code = hw_check_port(found, port->manager, &reason);
		if (!code) {
			code = open_port(port, found, &reason);
			if (code != -EPROTONOSUPPORT)
				return code ? error_set(err, code, "%s", reason.text) : 0;
		}
		if (!passed_over || weight(code) > weight(passed_over))
			passed_over = error_set(err, code, "%s", reason.text);
	}
	return passed_over ? passed_over : none_wanted(&port->info, all, count, err);
}

int port_connect(struct port *port, struct error *err)
{
	struct hw_port_info *all = calloc(HW_PORTS_MAX, sizeof(*all));
	int count, code;

	if (!all)
		return error_set(err, -ENOMEM, "out of memory");
	count = port->backend->ops->list(port->backend, all, HW_PORTS_MAX, err);
	code = count < 0 ? count : open_first(port, all, count, err);
	free(all);
	return code;
}
