#include "sm/daemon/protocol.h"

#include <errno.h>
#include <glib.h>
#include <sys/socket.h>

int protocol_address(const char *path, struct sockaddr_un *address, struct error *err)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!*path || g_strlcpy(address->sun_path, path, sizeof(address->sun_path)) >=
			      sizeof(address->sun_path))
		return error_set(err, -ENAMETOOLONG,
				 "\"%s\" cannot be a socket: give a path of 1 to %zu bytes", path,
				 sizeof(address->sun_path) - 1);
	return 0;
}

static int append(const char *text, size_t size, void *line)
{
	g_string_append_len(line, text, size);
	return 0;
}

char *protocol_line(const json_t *message)
{
	json_t *result = json_object_get(message, "result");
	const char *body = json_string_value(json_object_get(result, "body"));
	json_auto_t *head = NULL;
	GString *line = g_string_new(NULL);

	if (body) {
		json_t *rest = json_copy(result);

		json_object_del(rest, "body");
		head = json_pack("{so sI}", "result", rest, "body_bytes", (json_int_t)strlen(body));
	}
	json_dump_callback(head ?: message, append, line, JSON_COMPACT);
	g_string_append_c(line, '\n');
	return g_string_free(g_string_append(line, body ?: ""), FALSE);
}

json_t *protocol_result(const json_t *answer, struct error *err)
{
	json_t *result = json_object_get(answer, "result");

	if (!result)
		error_set(err, -EINVAL, "%s",
			  json_string_value(json_object_get(answer, "error")) ?:
				  "the answer is not maism's; check --socket");
	return json_incref(result);
}
