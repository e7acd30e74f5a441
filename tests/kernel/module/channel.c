// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* /dev/simhca: the frames to and from the bridge. Closing it unplugs every adapter. */
#include <linux/kfifo.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "simhca.h"

struct call {
	struct list_head link;
	u32 number;
	void *answer;
	size_t room, length;
	bool answered;
};

DEFINE_SPINLOCK(simhca_lock);
static DEFINE_KFIFO(outbox, u8, SZ_1M);
static DECLARE_WAIT_QUEUE_HEAD(outbox_filled);
static LIST_HEAD(calls);
static DECLARE_WAIT_QUEUE_HEAD(call_ended);
static u32 last_call;
static struct adapter *adapters[FRAME_ADAPTERS];

/* The frame that is coming in. */
static struct {
	struct frame frame;
	u8 body[FRAME_BODY_MAX];
} inbox;
static size_t inbox_length;

bool channel_send(struct frame *frame, const struct ib_sge *parts, int count)
{
	size_t length = 0;
	int i;

	for (i = 0; i < count; i++)
		length += parts[i].length;
	if (length > FRAME_BODY_MAX || kfifo_avail(&outbox) < sizeof(*frame) + length)
		return false;
	frame->length = length;
	kfifo_in(&outbox, (u8 *)frame, sizeof(*frame));
	for (i = 0; i < count; i++)
		kfifo_in(&outbox, (u8 *)(uintptr_t)parts[i].addr, parts[i].length);
	wake_up(&outbox_filled);
	return true;
}

size_t channel_call(struct adapter *adapter, struct frame *frame, const void *body, size_t length,
		    void *answer, size_t room)
{
	struct ib_sge part = { .addr = (uintptr_t)body, .length = length };
	struct call call = { .answer = answer, .room = room };

	spin_lock_irq(&simhca_lock);
	frame->adapter = adapter->number;
	frame->call = call.number = ++last_call;
	list_add(&call.link, &calls);
	if (!adapter->unplugged && channel_send(frame, &part, 1))
		wait_event_lock_irq(call_ended, call.answered || adapter->unplugged, simhca_lock);
	list_del(&call.link);
	spin_unlock_irq(&simhca_lock);
	return call.length;
}

static void take_answer(const struct frame *frame, const void *body)
{
	struct call *call;

	list_for_each_entry(call, &calls, link) {
		if (call->number == frame->call) {
			call->length = min_t(size_t, frame->length, call->room);
			call->answered = true;
			memcpy(call->answer, body, call->length);
		}
	}
	wake_up_all(&call_ended);
}

static void unplug(u8 number)
{
	adapter_unplug(adapters[number]);
	adapters[number] = NULL;
	wake_up_all(&call_ended);
}

static void take_frame(const struct frame *frame, const void *body)
{
	struct adapter *adapter = adapters[frame->adapter];

	if (!adapter) {
		if (frame->kind == FRAME_FACTS)
			adapters[frame->adapter] = adapter_plug(frame->adapter, body);
		return;
	}
	local_bh_disable(); /* so that completions are handled on the way out */
	spin_lock_irq(&simhca_lock);
	if (frame->kind == FRAME_PACKET)
		queues_receive(adapter, frame, body);
	else if (frame->kind == FRAME_ANSWER)
		take_answer(frame, body);
	else if (frame->kind == FRAME_FACTS)
		adapter_update(adapter, body);
	else if (frame->kind == FRAME_REREGISTER)
		adapter_raise(adapter, IB_EVENT_CLIENT_REREGISTER);
	else if (frame->kind == FRAME_UNPLUG)
		unplug(frame->adapter);
	spin_unlock_irq(&simhca_lock);
	local_bh_enable();
}

/* A write may end anywhere in a frame. */
static ssize_t channel_write(struct file *file, const char __user *from, size_t size, loff_t *at)
{
	const struct frame *frame = &inbox.frame;
	size_t done = 0;

	while (done < size) {
		size_t whole = sizeof(*frame) + (inbox_length < sizeof(*frame) ? 0 : frame->length);
		size_t step = min(size - done, whole - inbox_length);

		if (copy_from_user((u8 *)&inbox + inbox_length, from + done, step))
			return -EFAULT;
		done += step;
		inbox_length += step;
		if (inbox_length < sizeof(*frame))
			break;
		if (WARN_ON(frame->length > FRAME_BODY_MAX || frame->adapter >= FRAME_ADAPTERS)) {
			inbox_length = 0;
			return -EPROTO;
		}
		if (inbox_length == sizeof(*frame) + frame->length) {
			take_frame(frame, inbox.body);
			inbox_length = 0;
		}
	}
	return done;
}

/* A kfifo's one reader needs no lock. */
static ssize_t channel_read(struct file *file, char __user *to, size_t size, loff_t *at)
{
	unsigned int copied;

	if (wait_event_interruptible(outbox_filled, !kfifo_is_empty(&outbox)))
		return -ERESTARTSYS;
	return kfifo_to_user(&outbox, to, size, &copied) ?: copied;
}

static int channel_release(struct inode *inode, struct file *file)
{
	u8 number;

	spin_lock_irq(&simhca_lock);
	for (number = 0; number < FRAME_ADAPTERS; number++)
		if (adapters[number])
			unplug(number);
	spin_unlock_irq(&simhca_lock);
	return 0;
}

static const struct file_operations channel_ops = {
	.owner = THIS_MODULE,
	.open = stream_open,
	.read = channel_read,
	.write = channel_write,
	.release = channel_release,
};

static struct miscdevice channel = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &channel_ops,
};

static int __init simhca_init(void)
{
	int status = adapters_start();

	if (status)
		return status;
	status = misc_register(&channel);
	if (status)
		adapters_stop();
	return status;
}

static void __exit simhca_exit(void)
{
	misc_deregister(&channel);
	adapters_stop();
}

module_init(simhca_init);
module_exit(simhca_exit);
MODULE_DESCRIPTION("Adapters that are cabled to maism's simulator");
MODULE_LICENSE("Dual BSD/GPL");
