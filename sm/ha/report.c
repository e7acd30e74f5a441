/* What HA adds to `status` and to the metrics. */
#include "sm/core/json.h"
#include "sm/core/metrics.h"
#include "sm/ha/state.h"

static const char *presence(const struct peer *peer)
{
	if (peer_is_alive(peer))
		return sm_state_name(peer->as.info.state);
	return peer->present ? "silent" : "gone";
}

static json_t *peer_json(const struct ha *ha, const struct peer *peer)
{
	json_t *json = json_pack("{ss so si ss}", "name", peer->name, "guid",
				 json_guid(peer->as.info.port_guid), "lid", peer->lid, "state",
				 presence(peer));

	if (peer->heard)
		json_object_update_new(
			json, json_pack("{si sb ss?}", "priority", peer->as.info.priority, "maism",
					peer->as.version > 0, "stranger",
					ha_distrust(ha, &peer->as.info) ?: stray_fault(ha, peer)));
	if (ha->subnet->role == SM_MASTER && peer_is(peer, SM_STANDBY))
		json_object_set_new(json, "in_sync", json_boolean(progress_is_in_step(ha, peer)));
	return json;
}

static unsigned count_hot_standbys(const struct ha *ha)
{
	unsigned count = 0;

	for_each_peer(ha, peer)
		count += progress_is_in_step(ha, peer);
	return count;
}

static json_t *master_json(const struct ha *ha)
{
	if (ha->subnet->role == SM_MASTER)
		return json_pack("{ss so sb}", "name", "this manager", "guid",
				 json_guid(ha->subnet->port_guid), "self", true);
	if (!ha->leader || !peer_is(ha->leader, SM_MASTER))
		return json_null();
	return json_pack("{ss so sb}", "name", ha->leader->name, "guid",
			 json_guid(ha->leader->as.info.port_guid), "self", false);
}

void report_status(void *state, json_t *status)
{
	struct ha *ha = state;
	json_t *managers = json_array();

	pthread_mutex_lock(&ha->lock);
	g_autofree char *reason = g_utf8_make_valid(ha->reason, -1);

	for_each_peer(ha, peer)
		if (peer->heard || peer->present)
			json_array_append_new(managers, peer_json(ha, peer));
	json_object_update_new(
		status,
		json_pack("{ss ss si so so s{sb sb si}}", "role", sm_state_name(ha->subnet->role),
			  "reason", reason, "priority", ha->policy->manager.priority, "master",
			  master_json(ha), "managers", managers, "replication", "authenticated",
			  copies_are_authenticated(ha->subnet), "in_sync", ha->replica.in_sync,
			  "standbys", count_hot_standbys(ha)));
	pthread_mutex_unlock(&ha->lock);
}

void report_metrics(void *state, struct metrics *metrics)
{
	struct ha *ha = state;
	unsigned answering = 0, lagging = 0;

	pthread_mutex_lock(&ha->lock);
	for_each_peer(ha, peer) {
		answering += peer_is_alive(peer);
		lagging += progress_lags(ha, peer);
	}
	metrics_family(metrics, METRIC_GAUGE, "maism_role",
		       "1 for the role that this manager has.");
	for (enum sm_state role = SM_NOT_ACTIVE; role <= SM_MASTER; role++)
		metrics_sample(metrics, role == ha->subnet->role, "role", sm_state_name(role),
			       NULL);
	metrics_counter(metrics, "maism_master_terms_total", "Times that it has become master.",
			ha->subnet->term);
	metrics_gauge(metrics, "maism_other_managers", "Other managers that answer.", answering);
	metrics_gauge(metrics, "maism_hot_standbys", "Standbys that have this master's state.",
		      count_hot_standbys(ha));
	metrics_gauge(metrics, "maism_standbys_out_of_step",
		      "Standbys that are maism and lack this master's state.", lagging);
	metrics_counter(metrics, "maism_traps_repressed_total", "Traps answered as master.",
			ha->traps_repressed);
	pthread_mutex_unlock(&ha->lock);
	metrics_family(metrics, METRIC_GAUGE, "maism_open_problems", "Problems in `maism status`.");
	for (enum severity severity = SEVERITY_ERROR; severity <= SEVERITY_WARNING; severity++)
		metrics_sample(metrics, journal_count_problems(ha->subnet->journal, severity),
			       "severity", severity_name(severity), NULL);
}
