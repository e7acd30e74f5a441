// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An adapter's life, its port's facts and events, and the way to its firmware. */
#include <rdma/ib_mad.h>
#include <rdma/ib_smi.h>

#include "simhca.h"

enum { PORT = 1, SUBNET_TIMEOUT = 18 };

/* Registering and unregistering both call the bridge, so they cannot run where its answers come. */
static struct workqueue_struct *plugs;
/* IPoIB takes it that an adapter sits on some bus. */
static struct device *bus;

u16 adapter_pkey(const struct adapter *adapter, unsigned int index)
{
	return index < adapter->facts.pkey_count ? adapter->facts.pkeys[index] : 0;
}

static int find_pkey(const struct adapter *adapter, u16 pkey)
{
	int index;

	for (index = 0; index < adapter->facts.pkey_count; index++)
		if (adapter->facts.pkeys[index] == pkey)
			return index;
	return -1;
}

u16 adapter_pkey_index(const struct adapter *adapter, u16 pkey)
{
	int full = find_pkey(adapter, pkey | PKEY_FULL);

	return full >= 0 ? full : max(find_pkey(adapter, pkey & PKEY_BASE), 0);
}

static void raise_events(struct adapter *adapter)
{
	struct ib_event event = { .device = &adapter->device, .element.port_num = PORT };

	while (adapter->registered && adapter->events) {
		event.event = __ffs(adapter->events);
		adapter->events &= ~BIT(event.event);
		ib_dispatch_event(&event);
	}
}

void adapter_raise(struct adapter *adapter, enum ib_event_type event)
{
	adapter->events |= BIT(event);
	raise_events(adapter);
}

void adapter_update(struct adapter *adapter, const struct frame_facts *is)
{
	const struct frame_facts *was = &adapter->facts;

	if ((is->state == IB_PORT_ACTIVE) != (was->state == IB_PORT_ACTIVE))
		adapter->events |=
			BIT(is->state == IB_PORT_ACTIVE ? IB_EVENT_PORT_ACTIVE : IB_EVENT_PORT_ERR);
	if (is->lid != was->lid || is->lmc != was->lmc)
		adapter->events |= BIT(IB_EVENT_LID_CHANGE);
	if (is->gid_prefix != was->gid_prefix || is->port_guid != was->port_guid)
		adapter->events |= BIT(IB_EVENT_GID_CHANGE);
	if (memcmp(is->pkeys, was->pkeys, sizeof(is->pkeys)))
		adapter->events |= BIT(IB_EVENT_PKEY_CHANGE);
	/* mlx5 never raises this, so its clients find a new manager by ClientReregister alone. */
	if (is->omnipath && (is->sm_lid != was->sm_lid || is->sm_sl != was->sm_sl))
		adapter->events |= BIT(IB_EVENT_SM_CHANGE);
	adapter->facts = *is;
	raise_events(adapter);
}

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	const struct frame_facts *facts = &adapter_of(device)->facts;

	attr->sys_image_guid = cpu_to_be64(facts->system_guid);
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
	attr->max_pkeys = facts->pkey_count;
	attr->max_send_sge = 2;
	attr->max_recv_sge = 1;
	attr->max_qp_wr = attr->max_cqe = SZ_64K;
	return 0;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	const struct frame_facts *facts = &adapter_of(device)->facts;
	unsigned long flags;

	spin_lock_irqsave(&simhca_lock, flags);
	*attr = (struct ib_port_attr){
		.subnet_prefix = facts->gid_prefix,
		.state = facts->state,
		.phys_state = facts->physical_state,
		.port_cap_flags = facts->capabilities,
		.lid = facts->lid,
		.lmc = facts->lmc,
		.sm_lid = facts->sm_lid,
		.sm_sl = facts->sm_sl,
		.pkey_tbl_len = facts->pkey_count,
		.gid_tbl_len = 1,
		.max_mtu = IB_MTU_4096,
		.active_mtu = IB_MTU_4096,
		.phys_mtu = FRAME_BODY_MAX,
		.active_width = IB_WIDTH_4X,
		.active_speed = IB_SPEED_EDR,
		.subnet_timeout = SUBNET_TIMEOUT,
	};
	spin_unlock_irqrestore(&simhca_lock, flags);
	return 0;
}

static int query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	unsigned long flags;

	spin_lock_irqsave(&simhca_lock, flags);
	*pkey = adapter_pkey(adapter_of(device), index);
	spin_unlock_irqrestore(&simhca_lock, flags);
	return 0;
}

static int query_gid(struct ib_device *device, u32 port, int index, union ib_gid *gid)
{
	const struct frame_facts *facts = &adapter_of(device)->facts;
	unsigned long flags;

	spin_lock_irqsave(&simhca_lock, flags);
	gid->global.subnet_prefix = cpu_to_be64(facts->gid_prefix);
	gid->global.interface_id = cpu_to_be64(facts->port_guid);
	spin_unlock_irqrestore(&simhca_lock, flags);
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port, struct ib_port_immutable *fixed)
{
	const struct frame_facts *facts = &adapter_of(device)->facts;

	fixed->pkey_tbl_len = facts->pkey_count;
	fixed->gid_tbl_len = 1;
	fixed->max_mad_size = facts->omnipath ? OPA_MGMT_MAD_SIZE : IB_MGMT_MAD_SIZE;
	fixed->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	if (facts->omnipath)
		fixed->core_cap_flags |= RDMA_CORE_CAP_OPA_MAD | RDMA_CORE_CAP_OPA_AH;
	if (facts->is_virtual)
		fixed->core_cap_flags &= ~RDMA_CORE_CAP_IB_SMI;
	if (facts->grh_required)
		fixed->core_cap_flags |= RDMA_CORE_CAP_IB_GRH_REQUIRED;
	return 0;
}

static int modify_port(struct ib_device *device, u32 port, int mask, struct ib_port_modify *change)
{
	bool set = change->set_port_cap_mask & IB_PORT_SM;
	struct frame frame = { .kind = set ? FRAME_SET_IS_SM : FRAME_CLEAR_IS_SM };

	if (set || change->clr_port_cap_mask & IB_PORT_SM)
		channel_call(adapter_of(device), &frame, NULL, 0, NULL, 0);
	return 0;
}

static bool is_for_firmware(const struct ib_mad_hdr *mad)
{
	bool smp = mad->mgmt_class == IB_MGMT_CLASS_SUBN_LID_ROUTED ||
		   mad->mgmt_class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;

	if (mad->method == IB_MGMT_METHOD_TRAP_REPRESS)
		return smp;
	if (mad->method != IB_MGMT_METHOD_GET && mad->method != IB_MGMT_METHOD_SET)
		return false;
	return smp ? mad->attr_id != IB_SMP_ATTR_SM_INFO :
		     mad->mgmt_class == IB_MGMT_CLASS_PERF_MGMT;
}

/* `wc` is NULL when sysfs reads counters. */
static int process_mad(struct ib_device *device, int flags, u32 port, const struct ib_wc *wc,
		       const struct ib_grh *grh, const struct ib_mad *in, struct ib_mad *out,
		       size_t *size, u16 *reply_pkey_index)
{
	struct adapter *adapter = adapter_of(device);
	bool exact = wc && in->mad_hdr.base_version == OPA_MGMT_BASE_VERSION;
	size_t length = exact ? min(wc->byte_len - sizeof(*grh), *size) : IB_MGMT_MAD_SIZE;
	struct frame frame = { .kind = FRAME_MAD, .route.slid = wc ? wc->slid : 0 };

	spin_lock_irq(&simhca_lock);
	frame.route.pkey = wc ? adapter_pkey(adapter, wc->pkey_index) : PKEY_BASE;
	/* As hfi1 does, whoever will answer. */
	if (adapter->facts.omnipath)
		*reply_pkey_index = max(find_pkey(adapter, PKEY_BASE), 0);
	spin_unlock_irq(&simhca_lock);
	if (!is_for_firmware(&in->mad_hdr)) {
		*size = length;
		return IB_MAD_RESULT_SUCCESS;
	}
	length = channel_call(adapter, &frame, in, length, out, *size);
	if (in->mad_hdr.method == IB_MGMT_METHOD_TRAP_REPRESS)
		return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_CONSUMED;
	if (!length)
		return IB_MAD_RESULT_FAILURE;
	*size = length;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

static const struct ib_device_ops adapter_ops = {
	.owner = THIS_MODULE,
	.query_device = query_device,
	.query_port = query_port,
	.query_pkey = query_pkey,
	.query_gid = query_gid,
	.get_port_immutable = get_port_immutable,
	.modify_port = modify_port,
	.process_mad = process_mad,
};

static void arrive(struct work_struct *work)
{
	struct adapter *adapter = container_of(work, struct adapter, arrival);
	char name[IB_DEVICE_NAME_MAX];

	snprintf(name, sizeof(name), "%s_%u", adapter->facts.omnipath ? "hfi1" : "hca",
		 adapter->number);
	if (WARN_ON(ib_register_device(&adapter->device, name, NULL)))
		return;
	spin_lock_irq(&simhca_lock);
	adapter->registered = true;
	raise_events(adapter);
	spin_unlock_irq(&simhca_lock);
}

static void depart(struct work_struct *work)
{
	struct adapter *adapter = container_of(work, struct adapter, departure);

	if (adapter->registered)
		ib_unregister_device(&adapter->device);
	ib_dealloc_device(&adapter->device);
}

struct adapter *adapter_plug(u8 number, const struct frame_facts *facts)
{
	struct adapter *adapter = ib_alloc_device(adapter, device);

	if (!adapter)
		return NULL;
	adapter->number = number;
	adapter->facts = *facts;
	adapter->last_qp = 1;
	INIT_LIST_HEAD(&adapter->queue_pairs);
	adapter->device.dev.parent = bus;
	adapter->device.node_type = RDMA_NODE_IB_CA;
	adapter->device.node_guid = cpu_to_be64(facts->node_guid);
	adapter->device.phys_port_cnt = 1;
	adapter->device.num_comp_vectors = 1;
	ib_set_device_ops(&adapter->device, &adapter_ops);
	ib_set_device_ops(&adapter->device, &queue_ops);
	INIT_WORK(&adapter->arrival, arrive);
	INIT_WORK(&adapter->departure, depart);
	queue_work(plugs, &adapter->arrival);
	return adapter;
}

void adapter_unplug(struct adapter *adapter)
{
	adapter->unplugged = true;
	queue_work(plugs, &adapter->departure);
}

int adapters_start(void)
{
	bus = root_device_register(KBUILD_MODNAME);
	if (IS_ERR(bus))
		return PTR_ERR(bus);
	plugs = alloc_ordered_workqueue(KBUILD_MODNAME, 0);
	if (!plugs)
		root_device_unregister(bus);
	return plugs ? 0 : -ENOMEM;
}

void adapters_stop(void)
{
	destroy_workqueue(plugs);
	root_device_unregister(bus);
}
