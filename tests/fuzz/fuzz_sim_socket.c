/*
 * What a client writes to the simulator's socket.
 *
 * The first byte chooses the dialect, and whether the client begins with an open umad device that
 * has agents. The rest is frames, each a 16-bit length and that many bytes.
 */
#include <glib.h>
#include <infiniband/umad_types.h>
#include <unistd.h>

#include "tests/support/served.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int open_device(const struct served *served)
{
	static const struct link_agent agents[] = {
		{ { UINT64_MAX }, .mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE, .version = 1 },
		{ { UINT64_MAX }, .mgmt_class = UMAD_CLASS_SUBN_ADM, .version = 2 },
		{ { UINT64_MAX },
		  .mgmt_class = UMAD_CLASS_SUBN_ADM,
		  .version = 0x80,
		  .kernel_rmpp = 1 },
	};
	struct link_call call = { .verb = LINK_REGISTER };
	int fd;

	call.token = served_call(served, (struct link_call){ .verb = LINK_UMAD }, &fd);
	for (size_t i = 0; i < G_N_ELEMENTS(agents); i++) {
		call.agent = agents[i];
		served_call(served, call, NULL);
	}
	return fd;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct served *served;
	char reply;
	int fd;

	if (!size)
		return 0;
	served = served_new(data[0] & 1);
	fd = data[0] & 2 ? open_device(served) : link_connect(served->socket);
	for (size_t at = 1, length; at + 2 < size; at += length) {
		length = data[at] << 8 | data[at + 1];
		at += 2;
		length = MIN(length, size - at);
		link_send(fd, NULL, 0, data + at, length, 0);
	}
	/* The server hangs up once it has dealt with it all. */
	shutdown(fd, SHUT_WR);
	while (recv(fd, &reply, sizeof(reply), 0) > 0)
		;
	close(fd);
	served_free(served);
	return 0;
}
