/* Credentials and requests, without a server. */
#include <crypt.h>
#include <glib.h>

#include "ib/base/time.h"
#include "sm/api/logins.h"
#include "sm/api/routes.h"
#include "sm/policy/file/load.h"
#include "tests/support/suite.h"

static struct policy *policy_with_hash(const char *hash, struct error *err)
{
	g_autofree char *keys = g_strdup_printf("api_users: {robot: {password_hash: '%s'}}", hash);
	FAULTS(faults);
	struct policy *policy = policy_read_text("version: 1", "policy.yaml", keys, &faults);

	faults_summarize(&faults, err);
	return policy;
}

static enum login_verdict try(struct logins *logins, struct login login, const char *credentials,
			      bool may_hash)
{
	g_autofree char *code = g_base64_encode((const guchar *)credentials, strlen(credentials));
	g_autofree char *header = g_strconcat("basic ", code, NULL);

	login.authorization = header;
	return logins_check(logins, &login, may_hash);
}

START_TEST(a_password_is_hashed_once)
{
	static const char *const methods[] = { "$y$", "$2b$", "$5$", "$6$" };

	for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
		struct logins *logins = logins_new();
		struct login login = {
			policy_with_hash(crypt("a:b", crypt_gensalt(methods[i], 0, NULL, 0)), NULL),
			.address = "192.0.2.1"
		};

		ck_assert_uint_eq(login.policy->secrets.api_users.at[0].role, API_VIEWER);
		ck_assert_int_eq(try(logins, login, "robot:a:b", false), LOGIN_UNPROVEN);
		ck_assert_int_eq(try(logins, login, "robot:a:b", true), LOGIN_GOOD);
		ck_assert_int_eq(try(logins, login, "robot:a:b", false), LOGIN_GOOD);
		ck_assert_int_eq(try(logins, login, "robot:a", true), LOGIN_WRONG);
		ck_assert_int_eq(try(logins, login, "other:a:b", true), LOGIN_WRONG);
		ck_assert_int_eq(try(logins, login, "robot", true), LOGIN_MISSING);
		shared_release(login.policy);
		logins_free(logins);
	}
}
END_TEST

START_TEST(a_weak_hash_is_refused_and_not_shown)
{
	static const char *const hashes[] = { "hunter2hunter", "$1$salt$qJH7.N4xYta3aEG/dfqo/0",
					      "$6$salt$", "" };
	struct error err;

	for (size_t i = 0; i < G_N_ELEMENTS(hashes); i++) {
		ck_assert_ptr_null(policy_with_hash(hashes[i], &err));
		ck_assert_contains(err.text, "password_hash");
		ck_assert(!*hashes[i] || !strstr(err.text, hashes[i]));
	}
}
END_TEST

START_TEST(guesses_are_barred_for_a_minute_and_there_alone)
{
	struct logins *logins = logins_new();
	struct login here = { policy_with_hash(crypt("right", "$5$rounds=1000$salt$"), NULL),
			      .address = "2001:db8::1" };
	struct login neighbour = here, later = here, elsewhere = here;

	neighbour.address = "2001:db8::2";
	elsewhere.address = "2001:db8:1::1";
	later.now = SECONDS(LOGIN_WINDOW_SECONDS);
	ck_assert_int_eq(try(logins, here, "robot:right", true), LOGIN_GOOD);
	for (unsigned i = 0; i < LOGIN_FAILURES_PER_USER; i++)
		ck_assert_int_eq(try(logins, here, "robot:wrong", true), LOGIN_WRONG);
	ck_assert_int_eq(try(logins, neighbour, "robot:right", true), LOGIN_BARRED);
	ck_assert_int_eq(try(logins, elsewhere, "robot:right", true), LOGIN_GOOD);
	ck_assert_int_eq(try(logins, later, "robot:right", true), LOGIN_GOOD);
	shared_release(here.policy);
	logins_free(logins);
}
END_TEST

/* The queue for hashing may be full, or long. */
START_TEST(a_guess_counts_once_whether_it_is_hashed_or_not)
{
	struct logins *logins = logins_new();
	struct login login = { policy_with_hash(crypt("right", "$5$rounds=1000$salt$"), NULL),
			       .address = "192.0.2.1" };
	struct login queued = login;

	queued.is_counted = true;
	ck_assert_int_eq(try(logins, login, "robot:right", true), LOGIN_GOOD);
	for (unsigned i = 0; i < LOGIN_FAILURES_PER_USER; i++) {
		ck_assert_int_eq(try(logins, login, "robot:wrong", false), LOGIN_UNPROVEN);
		if (i % 2)
			ck_assert_int_eq(try(logins, queued, "robot:wrong", true), LOGIN_WRONG);
	}
	ck_assert_int_eq(try(logins, login, "robot:right", false), LOGIN_BARRED);
	shared_release(login.policy);
	logins_free(logins);
}
END_TEST

START_TEST(a_bad_request_is_refused_with_the_cause)
{
	static const struct {
		const char *method, *target, *body;
		unsigned status;
		const char *why;
	} cases[] = {
		{ "DELETE", "/ufmRest/resources/pkeys/0x10%00/guids/1", "", 400, "bad escape" },
		{ "DELETE", "/api/v1/partitions/red/members/", "", 405, "POST, PUT" },
		{ "DELETE", "/ufmRest/resources/pkeys/0x10/guids/", "", 404, "no such path" },
		{ "GET", "/api/v1/top?count=1&count=2", "", 400, "count is given twice" },
		{ "GET", "/api/v1/top?count=-1", "", 400, "count must be a whole number" },
		{ "GET", "/api/v1/trace?from=%ff", "", 400, "UTF-8" },
		{ "POST", "/api/v1/drain", "{\"caller\": \"root\"}", 400, "takes target, force" },
		{ "POST", "/api/v1/drain", "{\"force\": \"maybe\"}", 400, "true or false" },
		{ "POST", "/api/v1/drain", "{\n\"target\" 1}", 400, "line 2" },
		{ "POST", "/api/v1/drain", "[]", 400, "JSON object" },
		{ "POST", "/api/v1/partitions/a/members", "{\"partition\": \"b\"}", 400, "twice" },
		{ "PUT", "/api/v1/partitions/a/members", "", 400, "give members" },
		{ "PUT", "/ufmRest/resources/pkeys", "{\"pkey\": \"0x1\"}", 400, "give guids" },
		{ "POST", "/ufmRest/resources/pkeys", "{\"pkey\": \"0x1\", \"guids\": [\"0x2\"]}",
		  400, "no GUID" },
		{ "POST", "/ufmRest/resources/pkeys/add", "{\"pkey\": \"0x10000\"}", 400,
		  "in hex" },
		{ "POST", "/api/v1/drain/", "\xef\xbb\xbf{\"target\": \"[[[[[[[[[\\\"\"}\r\n", 0,
		  "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct error err = { "" };
		struct api_call call;
		unsigned status = api_parse(cases[i].method, cases[i].target, cases[i].body,
					    strlen(cases[i].body), &call, &err);

		ck_assert_msg(status == cases[i].status && strstr(err.text, cases[i].why),
			      "case %zu: %u %s", i, status, err.text);
		json_decref(call.arguments);
	}
}
END_TEST

SUITE("API requests", a_password_is_hashed_once, a_weak_hash_is_refused_and_not_shown,
      guesses_are_barred_for_a_minute_and_there_alone,
      a_guess_counts_once_whether_it_is_hashed_or_not, a_bad_request_is_refused_with_the_cause)
