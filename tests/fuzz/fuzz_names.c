/* A first line that names nodes, and then the descriptions of a few. */
#include "ib/base/hostlist.h"
#include "ib/base/text.h"
#include "ib/models.h"
#include "ib/selection.h"
#include "ib/topology/topology.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct fabric *sample;
	g_autofree char *text = g_strndup((const char *)data, size);
	g_auto(GStrv) lines = g_strsplit(text, "\n", 0);
	struct error err = { "" };

	if (!sample && topology_load("fattree2:4,rails=2", DIALECT_INFINIBAND, &sample, &err))
		g_error("%s", err.text);
	if (!lines[0])
		return 0;
	struct fabric *fabric = fabric_copy(sample);

	for (unsigned at = 1; lines[at] && at <= fabric->node_count; at++) {
		struct node *node = &fabric->nodes[at * 5 % fabric->node_count];

		text_clean(node->description, lines[at], DESCRIPTION_SIZE);
		g_assert(g_utf8_validate(node_model_name(node).text, -1, NULL));
		g_assert(g_utf8_validate(node_short_name(node).text, -1, NULL));
	}
	names_mark_namesakes(fabric);

	g_autoptr(GArray) found =
		selection_find(fabric, lines[0], size % 2 ? SELECT_GONE_TOO : 0, &err);
	g_autoptr(GArray) ports = found ? selection_ports(fabric, found) : NULL;
	g_autofree char *words =
		found ? ports_in_words(fabric, (port_id *)ports->data, ports->len, size % 64 + 1) :
			NULL;

	g_free(hostlist_fold((const char **)lines, g_strv_length(lines)));

	g_assert(found ? found->len && g_utf8_validate(words, -1, NULL) :
			 *err.text && !strchr(err.text, '\033'));
	shared_release(fabric);
	return 0;
}
