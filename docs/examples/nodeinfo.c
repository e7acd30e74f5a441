/*
 * Prints the GUID of the first port's own node, which it asks for with a directed SMP.
 *
 *     cc -Iinclude docs/examples/nodeinfo.c -Lbuild/lib -lmai -o nodeinfo
 */
#include <mai.h>
#include <stdio.h>
#include <string.h>

/* Offsets in a directed SMP, from the end of the common header. */
enum { DR_LIDS = 8, ATTRIBUTE = 40, NODE_GUID = ATTRIBUTE + 12 };

static Status_t ask(IBhandle_t fd, Mai_t *mad)
{
	Status_t status;

	*mad = (Mai_t){
		.active = MAI_ACT_BASE | MAI_ACT_DATASIZE,
		.datasize = IB_MAD_PAYLOAD_SIZE,
		.base = { .bversion = 1,
			  .mclass = 0x81,
			  .cversion = 1,
			  .method = 0x01,
			  .aid = 0x11 },
	};
	memset(mad->data + DR_LIDS, 0xff, 4);
	status = mai_request(fd, mad, 200000, 3);
	if (!status)
		status = mai_recv(fd, mad, 2000000);
	return !status && mad->type == MAI_TYPE_ERROR ? VSTATUS_TIMEOUT : status;
}

int main(void)
{
	MaiPortSpec_t any_port = { 0 };
	MaiPortInfo_t port;
	IBhandle_t fd;
	Status_t status;
	char why[512];
	Mai_t mad;

	mai_init();
	if (mai_attach(&any_port, &port, why, sizeof(why))) {
		fprintf(stderr, "nodeinfo: %s\n", why);
		return 1;
	}
	status = mai_open(MAI_SMI_QP, port.dev, port.port, &fd);
	if (!status)
		status = ask(fd, &mad);
	mai_shut_down();
	if (status) {
		fprintf(stderr, "nodeinfo: %s\n", mai_status_text(status));
		return 1;
	}
	printf("%s port %u is on node 0x", port.device, port.number);
	for (int i = 0; i < 8; i++)
		printf("%02x", mad.data[NODE_GUID + i]);
	putchar('\n');
	return 0;
}
