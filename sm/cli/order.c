#include "sm/cli/order.h"

#include "sm/cli/command.h"
#include "sm/core/json.h"

int command_order(const struct client_options *client, const char *command, json_t *arguments)
{
	struct error err;
	json_auto_t *result = client_call(client, command, arguments, &err);

	if (!result)
		return command_fail("%s", err.text);
	if (client->json)
		json_print(result);
	else
		puts(json_text_at(result, "text"));
	if (!client->json && json_object_get(result, "note"))
		puts(json_text_at(result, "note"));
	return json_is_true(json_object_get(result, "complete")) ?
		       EXIT_DONE :
		       command_fail("%s", json_text_at(result, "warning"));
}
