// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The verbs that datagrams need: address handles, completion queues and queue pairs. */
#include <asm/unaligned.h>
#include <linux/interrupt.h>

#include "simhca.h"

enum { GROUPS_MAX = 32, GRH_VERSION = 6, GRH_NEXT_HEADER = 0x1b, MULTICAST_QP = 0xffffff };

#define QKEY_OWN BIT(31)

struct address {
	struct ib_ah ah;
	struct rdma_ah_attr attr;
};

/* A posted receive, or a completion. */
struct work {
	struct list_head link;
	struct ib_wc wc;
	struct ib_sge buffer;
};

struct completions {
	struct ib_cq cq;
	struct list_head done;
	bool armed;
	struct tasklet_struct interrupt;
};

struct group {
	union ib_gid gid;
	u16 lid; /* 0 in a free entry */
};

struct queue_pair {
	struct ib_qp qp;
	struct list_head link, receives;
	enum ib_qp_state state;
	u32 qkey;
	u16 pkey_index;
	bool signals_all;
	struct group groups[GROUPS_MAX];
};

static struct address *address_of(struct ib_ah *ah)
{
	return container_of(ah, struct address, ah);
}

static struct completions *completions_of(struct ib_cq *cq)
{
	return container_of(cq, struct completions, cq);
}

static struct queue_pair *pair_of(struct ib_qp *qp)
{
	return container_of(qp, struct queue_pair, qp);
}

static void free_all(struct list_head *list)
{
	struct work *work, *next;

	list_for_each_entry_safe(work, next, list, link)
		kfree(work);
	INIT_LIST_HEAD(list);
}

/* ib_core binds no client to a device that lacks these. */

struct domain {
	struct ib_pd pd;
};

static int keep_nothing(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
				 struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	address_of(ah)->attr = *init->ah_attr;
	address_of(ah)->attr.grh.sgid_attr = NULL;
	return 0;
}

/* ib_mad matches replies to requests by this. */
static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = address_of(ah)->attr;
	return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

static void interrupt(struct tasklet_struct *tasklet)
{
	struct completions *queue = from_tasklet(queue, tasklet, interrupt);

	queue->cq.comp_handler(&queue->cq, queue->cq.cq_context);
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct ib_udata *udata)
{
	cq->cqe = attr->cqe;
	INIT_LIST_HEAD(&completions_of(cq)->done);
	tasklet_setup(&completions_of(cq)->interrupt, interrupt);
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	tasklet_kill(&completions_of(cq)->interrupt);
	free_all(&completions_of(cq)->done);
	return 0;
}

static void finish(struct ib_cq *cq, struct work *work, enum ib_wc_status status)
{
	struct completions *queue = completions_of(cq);

	work->wc.status = status;
	list_move_tail(&work->link, &queue->done);
	if (queue->armed)
		tasklet_schedule(&queue->interrupt);
	queue->armed = false;
}

static int poll_cq(struct ib_cq *cq, int room, struct ib_wc *wc)
{
	struct list_head *done = &completions_of(cq)->done;
	unsigned long flags;
	int count;

	spin_lock_irqsave(&simhca_lock, flags);
	for (count = 0; count < room && !list_empty(done); count++) {
		struct work *work = list_first_entry(done, struct work, link);

		wc[count] = work->wc;
		list_del(&work->link);
		kfree(work);
	}
	spin_unlock_irqrestore(&simhca_lock, flags);
	return count;
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags how)
{
	unsigned long flags;
	bool missed;

	spin_lock_irqsave(&simhca_lock, flags);
	completions_of(cq)->armed = true;
	missed = how & IB_CQ_REPORT_MISSED_EVENTS && !list_empty(&completions_of(cq)->done);
	spin_unlock_irqrestore(&simhca_lock, flags);
	return missed;
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	struct adapter *adapter = adapter_of(qp->device);
	struct queue_pair *pair = pair_of(qp);

	if (qp->qp_type != IB_QPT_SMI && qp->qp_type != IB_QPT_GSI && qp->qp_type != IB_QPT_UD)
		return -EOPNOTSUPP;
	pair->signals_all = init->sq_sig_type == IB_SIGNAL_ALL_WR;
	INIT_LIST_HEAD(&pair->receives);
	spin_lock_irq(&simhca_lock);
	qp->qp_num = qp->qp_type == IB_QPT_UD ? ++adapter->last_qp : qp->qp_type == IB_QPT_GSI;
	list_add(&pair->link, &adapter->queue_pairs);
	spin_unlock_irq(&simhca_lock);
	return 0;
}

static void flush_if_broken(struct queue_pair *pair)
{
	while (pair->state == IB_QPS_ERR && !list_empty(&pair->receives))
		finish(pair->qp.recv_cq, list_first_entry(&pair->receives, struct work, link),
		       IB_WC_WR_FLUSH_ERR);
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct queue_pair *pair = pair_of(qp);

	spin_lock_irq(&simhca_lock);
	if (mask & IB_QP_STATE)
		pair->state = attr->qp_state;
	if (mask & IB_QP_QKEY)
		pair->qkey = attr->qkey;
	if (mask & IB_QP_PKEY_INDEX)
		pair->pkey_index = attr->pkey_index;
	if (pair->state == IB_QPS_RESET)
		free_all(&pair->receives);
	flush_if_broken(pair);
	spin_unlock_irq(&simhca_lock);
	return 0;
}

static int query_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	attr->qp_state = attr->cur_qp_state = pair_of(qp)->state;
	attr->qkey = pair_of(qp)->qkey;
	attr->pkey_index = pair_of(qp)->pkey_index;
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	spin_lock_irq(&simhca_lock);
	list_del(&pair_of(qp)->link);
	spin_unlock_irq(&simhca_lock);
	free_all(&pair_of(qp)->receives);
	return 0;
}

static struct group *find_group(struct queue_pair *pair, const void *gid, u16 lid)
{
	struct group *group;

	for (group = pair->groups; group < pair->groups + GROUPS_MAX; group++)
		if (group->lid == lid && (!lid || !memcmp(&group->gid, gid, sizeof(group->gid))))
			return group;
	return NULL;
}

static int change_group(struct ib_qp *qp, const union ib_gid *gid, u16 old_lid, u16 new_lid)
{
	struct group *group;

	spin_lock_irq(&simhca_lock);
	group = find_group(pair_of(qp), gid, old_lid | new_lid) ?:
			find_group(pair_of(qp), gid, old_lid);
	if (group)
		*group = (struct group){ *gid, new_lid };
	spin_unlock_irq(&simhca_lock);
	return group ? 0 : -EINVAL;
}

static int attach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	return change_group(qp, gid, 0, lid);
}

static int detach_mcast(struct ib_qp *qp, union ib_gid *gid, u16 lid)
{
	return change_group(qp, gid, lid, 0);
}

static struct work *new_work(struct ib_qp *qp, u64 id, enum ib_wc_opcode opcode)
{
	struct work *work = kzalloc(sizeof(*work), GFP_ATOMIC | __GFP_NOWARN);

	if (work) {
		INIT_LIST_HEAD(&work->link);
		work->wc = (struct ib_wc){ .wr_id = id, .opcode = opcode, .qp = qp, .port_num = 1 };
	}
	return work;
}

static u16 path_bits(const struct adapter *adapter, u16 lid)
{
	return lid & (BIT(adapter->facts.lmc) - 1);
}

static struct frame_route route_of(struct queue_pair *pair, const struct ib_ud_wr *wr)
{
	const struct adapter *adapter = adapter_of(pair->qp.device);
	const struct rdma_ah_attr *to = &address_of(wr->ah)->attr;
	bool is_ud = pair->qp.qp_type == IB_QPT_UD;
	struct frame_route route = {
		.source_qp = pair->qp.qp_num,
		.destination_qp = wr->remote_qpn,
		.qkey = wr->remote_qkey & QKEY_OWN ? pair->qkey : wr->remote_qkey,
		.slid = adapter->facts.lid | path_bits(adapter, rdma_ah_get_path_bits(to)),
		.dlid = rdma_ah_get_dlid(to),
		.pkey = adapter_pkey(adapter, is_ud ? pair->pkey_index : wr->pkey_index),
		.sl = to->sl,
		.has_grh = !!(to->ah_flags & IB_AH_GRH),
		.flow_label = to->grh.flow_label,
		.hop_limit = to->grh.hop_limit,
		.traffic_class = to->grh.traffic_class,
	};

	put_unaligned_be64(adapter->facts.gid_prefix, route.sgid);
	put_unaligned_be64(adapter->facts.port_guid, route.sgid + 8);
	memcpy(route.dgid, &to->grh.dgid, sizeof(route.dgid));
	return route;
}

/* A datagram that cannot go is lost, as on a wire. */
static int send_one(struct queue_pair *pair, const struct ib_send_wr *wr)
{
	const struct adapter *adapter = adapter_of(pair->qp.device);
	struct frame frame = { FRAME_PACKET, adapter->number, .route = route_of(pair, ud_wr(wr)) };
	struct work *work = new_work(&pair->qp, wr->wr_id, IB_WC_SEND);
	bool works = pair->state == IB_QPS_RTS && !adapter->unplugged;

	if (!work)
		return -ENOMEM;
	if (works)
		channel_send(&frame, wr->sg_list, wr->num_sge);
	if (!works || pair->signals_all || wr->send_flags & IB_SEND_SIGNALED)
		finish(pair->qp.send_cq, work, works ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR);
	else
		kfree(work);
	return 0;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	unsigned long flags;

	spin_lock_irqsave(&simhca_lock, flags);
	while (wr && !send_one(pair_of(qp), wr))
		wr = wr->next;
	spin_unlock_irqrestore(&simhca_lock, flags);
	*bad = wr;
	return wr ? -ENOMEM : 0;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	unsigned long flags;
	struct work *work;

	spin_lock_irqsave(&simhca_lock, flags);
	for (; wr && (work = new_work(qp, wr->wr_id, IB_WC_RECV)); wr = wr->next) {
		work->buffer = wr->sg_list[0];
		list_add_tail(&work->link, &pair_of(qp)->receives);
	}
	flush_if_broken(pair_of(qp));
	spin_unlock_irqrestore(&simhca_lock, flags);
	*bad = wr;
	return wr ? -ENOMEM : 0;
}

static bool accepts(struct queue_pair *pair, const struct frame_route *route)
{
	u16 own = adapter_pkey(adapter_of(pair->qp.device), pair->pkey_index);

	if (pair->state != IB_QPS_RTR && pair->state != IB_QPS_RTS)
		return false;
	/* The simulator has checked a MAD's keys. */
	if (pair->qp.qp_type != IB_QPT_UD)
		return route->destination_qp == pair->qp.qp_num;
	if (route->qkey != pair->qkey || (own ^ route->pkey) & PKEY_BASE ||
	    !((own | route->pkey) & PKEY_FULL))
		return false;
	if (route->destination_qp == MULTICAST_QP)
		return route->has_grh && find_group(pair, route->dgid, route->dlid);
	return route->destination_qp == pair->qp.qp_num;
}

static void write_grh(struct ib_grh *grh, const struct frame *frame)
{
	const struct frame_route *route = &frame->route;

	grh->version_tclass_flow =
		cpu_to_be32(GRH_VERSION << 28 | route->traffic_class << 20 | route->flow_label);
	grh->paylen = cpu_to_be16(frame->length);
	grh->next_hdr = GRH_NEXT_HEADER;
	grh->hop_limit = route->hop_limit;
	memcpy(&grh->sgid, route->sgid, sizeof(grh->sgid));
	memcpy(&grh->dgid, route->dgid, sizeof(grh->dgid));
}

/* Every buffer begins with room for a GRH. */
static void receive(struct queue_pair *pair, const struct frame *frame, const void *body)
{
	const struct adapter *adapter = adapter_of(pair->qp.device);
	struct work *work = list_first_entry_or_null(&pair->receives, struct work, link);
	struct ib_grh *grh;

	if (!work || work->buffer.length < sizeof(*grh) + frame->length)
		return;
	grh = (struct ib_grh *)(uintptr_t)work->buffer.addr;
	if (frame->route.has_grh) {
		write_grh(grh, frame);
		work->wc.wc_flags = IB_WC_GRH;
	}
	memcpy(grh + 1, body, frame->length);
	work->wc.byte_len = sizeof(*grh) + frame->length;
	work->wc.src_qp = frame->route.source_qp;
	work->wc.slid = frame->route.slid;
	work->wc.sl = frame->route.sl;
	work->wc.pkey_index = adapter_pkey_index(adapter, frame->route.pkey);
	work->wc.dlid_path_bits = path_bits(adapter, frame->route.dlid);
	finish(pair->qp.recv_cq, work, IB_WC_SUCCESS);
}

void queues_receive(struct adapter *adapter, const struct frame *frame, const void *body)
{
	struct queue_pair *pair;

	list_for_each_entry(pair, &adapter->queue_pairs, link)
		if (accepts(pair, &frame->route))
			receive(pair, frame, body);
}

const struct ib_device_ops queue_ops = {
	.alloc_pd = keep_nothing,
	.dealloc_pd = keep_nothing,
	.get_dma_mr = get_dma_mr,
	.reg_user_mr = reg_user_mr,
	.dereg_mr = dereg_mr,
	.create_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.query_qp = query_qp,
	.destroy_qp = destroy_qp,
	.attach_mcast = attach_mcast,
	.detach_mcast = detach_mcast,
	.post_send = post_send,
	.post_recv = post_recv,
	INIT_RDMA_OBJ_SIZE(ib_pd, domain, pd),
	INIT_RDMA_OBJ_SIZE(ib_ah, address, ah),
	INIT_RDMA_OBJ_SIZE(ib_cq, completions, cq),
	INIT_RDMA_OBJ_SIZE(ib_qp, queue_pair, qp),
};
