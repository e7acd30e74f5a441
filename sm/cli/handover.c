#include "sm/cli/command.h"
#include "sm/core/json.h"
#include "sm/daemon/client.h"

static int handover(int argc, char **argv)
{
	static const struct argp_child children[] = { { .argp = &client_argp }, { 0 } };
	static const struct argp argp = {
		.children = children,
		.doc = "Make the master hand the fabric to its best standby, whatever their "
		       "priorities.\vIt stays on as a standby, and takes the fabric back only if "
		       "it "
		       "is handed back, if no other manager is left, or by priority after a "
		       "restart. Once partitions are declared, another kind of manager that is not "
		       "in manager.allowed is chosen only if there is no other standby.",
	};
	struct client_options options = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &options);

	json_auto_t *result = client_call(&options, "handover", NULL, &err);

	if (!result)
		return command_fail("%s", err.text);
	if (options.json)
		json_print(result);
	else
		printf("Handed the fabric over to %s.\n", json_text_at(result, "name"));
	return EXIT_DONE;
}

COMMAND("handover", handover, "Hand the fabric over to a standby");
