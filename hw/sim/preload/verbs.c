/*
 * A verbs device that only reports changes to its ports, which is all that management tools ask of
 * it. It has no queue pairs, and every way to begin making one fails.
 */
#include <dirent.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "hw/sim/preload/preload.h"

#undef ibv_query_port

#define UNUSED __attribute__((unused))

struct device_list {
	struct ibv_device *pointers[2];
	struct ibv_device device;
};

struct opened {
	struct ibv_context context;
	struct ibv_device device;
};

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

EXPORT struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct device_list *list = calloc(1, sizeof(*list));
	struct dirent **names;
	int count;

	if (!list)
		return NULL;
	count = scandir(SYS_INFINIBAND, &names, is_visible, alphasort);
	if (count > 0) {
		list->pointers[0] = &list->device;
		list->device.node_type = IBV_NODE_CA;
		list->device.transport_type = IBV_TRANSPORT_IB;
		snprintf(list->device.name, sizeof(list->device.name), "%.63s", names[0]->d_name);
		snprintf(list->device.ibdev_path, sizeof(list->device.ibdev_path),
			 SYS_INFINIBAND "/%s", list->device.name);
	}
	for (int i = 0; i < count; i++)
		free(names[i]);
	if (count >= 0)
		free(names);
	if (num_devices)
		*num_devices = count > 0;
	return list->pointers;
}

EXPORT void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

EXPORT __be64 ibv_get_device_guid(struct ibv_device *device)
{
	char path[sizeof(device->ibdev_path) + sizeof(SYS_CA_NODE_GUID)], text[32] = "";
	uint64_t guid = 0;
	FILE *file;

	snprintf(path, sizeof(path), "%s/" SYS_CA_NODE_GUID, device->ibdev_path);
	file = fopen(path, "re");
	if (!file)
		return 0;
	if (fgets(text, sizeof(text), file))
		for (size_t at = 0; at < strlen(text); at += strlen("0000:"))
			guid = guid << 16 | strtoul(text + at, NULL, 16);
	fclose(file);
	return htobe64(guid);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct opened *opened = calloc(1, sizeof(*opened));

	if (!opened)
		return NULL;
	opened->device = *device;
	opened->context.device = &opened->device;
	opened->context.cmd_fd = -1;
	if (!server_call((struct link_call){ .verb = LINK_EVENTS }, &opened->context.async_fd))
		return &opened->context;
	free(opened);
	errno = ENODEV;
	return NULL;
}

EXPORT int ibv_close_device(struct ibv_context *context)
{
	close(context->async_fd);
	free(context);
	return 0;
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	static const enum ibv_event_type types[LINK_CHANGE_COUNT] = {
		[LINK_PORT_ACTIVE] = IBV_EVENT_PORT_ACTIVE,
		[LINK_PORT_DOWN] = IBV_EVENT_PORT_ERR,
		[LINK_LID_CHANGE] = IBV_EVENT_LID_CHANGE,
		[LINK_PKEY_CHANGE] = IBV_EVENT_PKEY_CHANGE,
		[LINK_SM_CHANGE] = IBV_EVENT_SM_CHANGE,
	};
	struct link_event news;
	ssize_t size = read(context->async_fd, &news, sizeof(news));

	if (size != sizeof(news) || news.change >= LINK_CHANGE_COUNT) {
		errno = size < 0 ? errno : EIO;
		return -1;
	}
	*event = (struct ibv_async_event){ .element.port_num = news.port,
					   .event_type = types[news.change] };
	return 0;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event UNUSED)
{
}

static void *unsupported(void)
{
	errno = EOPNOTSUPP;
	return NULL;
}

EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context UNUSED)
{
	return unsupported();
}

EXPORT struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context UNUSED)
{
	return unsupported();
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context UNUSED, int cqe UNUSED,
				    void *cq_context UNUSED,
				    struct ibv_comp_channel *channel UNUSED, int comp_vector UNUSED)
{
	return unsupported();
}

EXPORT int ibv_query_device(struct ibv_context *context UNUSED,
			    struct ibv_device_attr *device_attr UNUSED)
{
	return EOPNOTSUPP;
}

EXPORT int ibv_query_port(struct ibv_context *context UNUSED, uint8_t port_num UNUSED,
			  struct _compat_ibv_port_attr *port_attr UNUSED)
{
	return EOPNOTSUPP;
}

EXPORT int ibv_query_gid(struct ibv_context *context UNUSED, uint8_t port_num UNUSED,
			 int index UNUSED, union ibv_gid *gid UNUSED)
{
	errno = EOPNOTSUPP;
	return -1;
}

EXPORT int ibv_query_pkey(struct ibv_context *context UNUSED, uint8_t port_num UNUSED,
			  int index UNUSED, __be16 *pkey UNUSED)
{
	errno = EOPNOTSUPP;
	return -1;
}
