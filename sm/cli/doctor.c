/* maism doctor: checks this host and our beliefs about the fabric's devices, and saves a twin. */
#include "sm/doctor/doctor.h"

#include <argp.h>
#include <unistd.h>

#include "ib/base/time.h"
#include "ib/names.h"
#include "sm/cli/command.h"
#include "sm/core/json.h"

#define PROGRESS_INTERVAL MILLISECONDS(500)

enum { JSON = 0x100, OUT, ANONYMIZE, POLICY, DEVICE, PORT };

struct options {
	bool json, anonymize;
	const char *out, *policy;
	MaiPortSpec_t port;
};

static const struct argp_option option_table[] = {
	{ "json", JSON, NULL, 0, "Print JSON", 0 },
	{ "out", OUT, "FILE", 0,
	  "Save all that was read, for `maism sim serve FILE`. It holds no keys", 0 },
	{ "anonymize", ANONYMIZE, NULL, 0, "Replace names and GUIDs, in the file and the report",
	  0 },
	{ "policy", POLICY, "FILE", 0, "Take the M_Keys and the port from this policy", 0 },
	{ "device", DEVICE, "NAME", 0, "Ask through this adapter", 0 },
	{ "port", PORT, "N", 0, "Ask through this port of it", 0 },
	{ 0 },
};

static error_t parse_option(int key, char *text, struct argp_state *state)
{
	struct options *options = state->input;
	guint64 number = 0;

	switch (key) {
	case JSON:
		options->json = true;
		return 0;
	case OUT:
		options->out = text;
		return 0;
	case ANONYMIZE:
		options->anonymize = true;
		return 0;
	case POLICY:
		options->policy = text;
		return 0;
	case DEVICE:
		options->port.device = text;
		return 0;
	case PORT:
		if (!g_ascii_string_to_unsigned(text, 10, 1, PORT_NUMBER_MAX, &number, NULL))
			argp_error(state, "--port takes a number from 1 to %u", PORT_NUMBER_MAX);
		options->port.port = number;
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void read_fabric(struct doctor *doctor)
{
	uint64_t next, show_at = isatty(STDERR_FILENO) ? 0 : NEVER;

	while (doctor_step(doctor, &next)) {
		const struct twin *twin = doctor_twin(doctor);

		if (twin && (uint64_t)g_get_monotonic_time() >= show_at) {
			fprintf(stderr, "\r%u nodes, %u answers", twin->fabric->node_count,
				twin->answers->len);
			show_at = g_get_monotonic_time() + PROGRESS_INTERVAL;
		}
		doctor_wait(doctor, next);
	}
	if (show_at && show_at != NEVER)
		fputs("\r\033[K", stderr);
}

static void print_belief(const json_t *belief)
{
	json_int_t against = json_integer_at(belief, "contradicted");
	const char *note = json_text_at(belief, "note"), *remedy = json_text_at(belief, "remedy");

	printf("%-12s  %s", json_text_at(belief, "verdict"), json_text_at(belief, "belief"));
	if (*note)
		printf(" (%s)", note);
	if (against)
		printf(": %s", json_text_at(belief, "example"));
	if (against > 1)
		printf(" (the first of %lld cases)", against);
	printf("%s%s\n", *remedy ? ". " : "", remedy);
}

static void print_report(const json_t *report, bool as_json)
{
	json_t *belief;
	size_t index;

	if (as_json) {
		json_print(report);
		return;
	}
	json_array_foreach(json_object_get(report, "beliefs"), index, belief)
		print_belief(belief);
}

static int conclude(struct doctor *doctor, const struct options *options)
{
	struct twin *twin = doctor_twin(doctor);
	struct error err;

	if (twin && options->anonymize)
		twin_disguise(twin);

	json_auto_t *report = doctor_report(doctor);

	print_report(report, options->json);
	fflush(stdout);
	if (doctor_check_whole(doctor, &err))
		return command_fail("%s%s", options->out ? "nothing is saved: " : "", err.text);
	if (options->out && twin_save(twin, options->out, &err))
		return command_fail("%s", err.text);
	fprintf(stderr, "Read %s%s%s\n",
		size_in_words(fabric_size(doctor_twin(doctor)->fabric)).text,
		options->out ? ", and saved them in " : "", options->out ?: "");
	return json_is_true(json_object_get(report, "ok")) ? EXIT_DONE : EXIT_FAULT;
}

static int run_doctor(int argc, char **argv)
{
	static const struct argp argp = {
		option_table, parse_option,
		.doc = "Check this host, and test whether the fabric's devices answer as maism "
		       "expects.\vIt sends only Gets, and runs beside any manager. Each line says "
		       "confirmed, contradicted or not seen. The exit status is 1 if anything is "
		       "contradicted. Another manager on this port is reported, but does not count."
	};
	struct options options = { 0 };
	struct error err;

	argp_parse(&argp, argc, argv, 0, NULL, &options);
	if (options.out && twin_check_place(options.out, &err))
		return command_fail("%s", err.text);

	struct policy *policy =
		options.policy ? policy_load(options.policy, &err) : policy_default();

	if (!policy)
		return command_fail("%s", err.text);
	mai_init();

	struct doctor *doctor = doctor_new(&options.port, policy);

	read_fabric(doctor);

	int status = conclude(doctor, &options);

	doctor_free(doctor);
	mai_shut_down();
	shared_release(policy);
	return status;
}

COMMAND("doctor", run_doctor, "Check this host and the fabric's devices, and save a twin");
