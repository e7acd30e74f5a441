/* Any bytes on the control socket of a master get one line of JSON, or nothing. */
#include "tests/support/socket_client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct testbed_daemon *master;

static void finish(void)
{
	testbed_free(master->bed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!master) {
		master = testbed_start(testbed_new("fattree2:4", NULL),
				       &(struct testbed_options){ .socket = true });
		testbed_settle(master->bed);
		atexit(finish);
	}
	g_autofree char *line = socket_converse(master, socket_connect(master), data, size);
	json_auto_t *answer = json_loads(line, 0, NULL);

	g_assert(!*line || !json_object_get(answer, "result") != !json_object_get(answer, "error"));
	return 0;
}
