/* The options of opensm.conf, upstream's and NVIDIA's, that the policy has no counterpart for. */
#include "sm/policy/import/opensm.h"

#define AS_CABLED "link speeds and widths are left as they are"

static const struct leftover leftovers[] = {
	/* Losses that must be accepted. */
	{ "sharp_enabled", "0 1", "SHARP is not supported yet", true },
	{ "tenants_policy_enabled", NULL, "write the tenants as partitions", true },
	{ "service_name2key_map_file", NULL, "any host may register any service name", true },
	{ "sm_inactive", NULL, "use `maism run --observe`", true },

	/* Links and their health. */
	{ "ar_sl_mask", "0 65535", "adaptive routing is for every SL or for none", false },
	{ "ar_transport_mask", "10", "only RC and DC packets are routed adaptively", false },
	{ "shield_mode", NULL,
	  "a switch goes round its own failed links if routing.adaptive is set, and notifies no "
	  "neighbour",
	  false },
	{ "fast_recovery_enabled", "0 1", "switches do not take bad links down themselves", false },
	{ "hm_ports_health_policy_file held_back_sw_file", NULL,
	  "what it lists will carry traffic, until you run `maism drain` on it", false },
	{ "hm_*_manual_action", "*", NULL, false },
	{ "hm_*_action", "ignore report", "see the policy's damping section", false },
	{ "babbling_port_policy", NULL, "damping.trap_rate limits traps, and disables no port",
	  false },
	{ "avoid_throttled_links", NULL, "run `maism drain` on a slow link", false },
	{ "force_link_speed", "0 15", AS_CABLED, false },
	{ "force_link_speed_ext", "0 31", AS_CABLED, false },
	{ "force_link_speed_ext2", "0 7", AS_CABLED, false },
	{ "force_link_width", "0 255", AS_CABLED, false },
	{ "fdr10", "0 1 255", AS_CABLED, false },
	{ "mepi_enabled_speeds", "1", AS_CABLED, false },
	{ "max_op_vls_*", NULL, "subnet.max_vls holds for every port", false },
	{ "leaf_vl_stall_count", "7", "subnet.vl_stall_count holds for every port", false },
	{ "mlnx_congestion_control", "0 1", "NVIDIA's own congestion control is left as it is",
	  false },
	{ "*_key_enable", "0 1", "those keys are left as they are", false },
	{ "adaptive_timeout_sl_mask", "65535", "adaptive timeouts are left as they are", false },

	/* Addresses and routes. */
	{ "root_guid_file cn_guid_file io_guid_file ids_guid_file", NULL,
	  "maism finds the fabric's levels itself", false },
	{ "lfts_file lid_matrix_dump_file hop_weights_file port_prof_ignore_file dimn_ports_file "
	  "port_search_ordering_file guid_routing_order_file pgrp_policy_file topo_policy_file "
	  "rch_policy_file mc_*root_guid mc_roots_file",
	  NULL, "maism keeps the routes that it finds, and makes new ones its own way", false },
	{ "honor_guid2lid_file", NULL, "give the file with --guid2lid", false },
	{ "master_sm_lid", NULL, "use subnet.pinned_lids", false },
	{ "reassign_lids", NULL, "ports keep the LIDs that they have", false },
	{ "lmc_esp0", NULL, "a switch has one LID", false },
	{ "prefix_routes_file", "(null) */prefix-routes.conf",
	  "the first router serves every prefix", false },
	{ "rtr_pr_mtu rtr_pr_rate", "255", "a path to a router is like any other", false },
	{ "rtr_pr_*", NULL, "a path to a router is like any other", false },

	/* Other managers. */
	{ "master_sm_priority", "0", "a master keeps its own priority", false },
	{ "ignore_other_sm", NULL, "list the managers to heed in manager.allowed", false },
	{ "sminfo_polling_timeout", "10000", "a standby times its own polls", false },
	{ "polling_retry_number", "4", "a standby times its own polls", false },
	{ "standalone", "1 2", "maism always manages the fabric", false },

	/* The SA. */
	{ "allow_both_pkeys", NULL, "a port is either a full or a limited member", false },
	{ "disable_multicast", NULL, "multicast is always on", false },
	{ "sm_sl", NULL, "hosts reach the SA on SL 0", false },
	{ "max_rate_enum", "63", "give a QoS class a max_rate", false },
	{ "use_original_extended_sa_rates_only", NULL, "give a QoS class a max_rate", false },
	{ "enhanced_qos_policy_file", NULL, "ports get no rate limits", false },
	{ "consolidate_ipv4_mask", "4294967295", "IPv4 groups have MLIDs of their own", false },
	{ "override_create_mcg_sl", "255", "a group has the SL that its creator asks for", false },
	{ "default_mcg_*", NULL, "a group has the MTU and rate that its creator gets", false },
	{ "mcgroup_join_validation", "true", "a join must agree with its group", false },
	{ "no_clients_rereg", NULL, "hosts are asked to register again when that is needed",
	  false },
	{ "client_rereg_mode", "1 2", "hosts are asked to register again when that is needed",
	  false },
	{ "reports", "1 2", "subscribers are sent their notices", false },
	{ "sa_db_file", NULL, "maism keeps its own state", false },
	{ "sa_rate_threshold", NULL, "sa.rate limits each port", false },
	{ "sa_pr_full_world_queries_allowed", "true", "sa.reply_size limits such queries", false },
	{ "sa_check_sgid_spoofing sa_enhanced_trust_model", NULL,
	  "the SA checks P_Keys and the SA key only", false },
	{ "sweep_on_trap use_mfttop keep_pkey_indexes", "true", "maism always does this", false },
	{ "event_plugin_name plugin_name", "(null) armgr", "there are no plug-ins", false },

	/* Those that are read elsewhere, or that OpenSM itself does not act on. */
	{ "adv_routing_engine qos m_key_per_port ipoib_mcgroup_creation_validation qos_*max_vls "
	  "congestion_control cc_key cc_sw_* cc_ca_* cc_cct topo_config_enabled topo_config_file",
	  "*", NULL, false },
	/* The details of features that have a row above, or in routing_engine. */
	{ "ar_* *_ar *_ar_* pfrn_* hbf_* dfp_* virt_* *_virt_* aguid_* sm_assign_guid_func "
	  "cc_max_* ppcc_* *_key_lease_period *_protect_bit* "
	  "*_max_outstanding_mads sa_etm_* rtr_selection_* enhanced_qos_vport0_* hm_num_* "
	  "hm_*_secs hm_unhealthy_ports_checks fast_recovery_conf_file tenants_policy_file "
	  "torus_config lash_start_vl nue_* event_plugin_options",
	  "*", NULL, false },
	/* How OpenSM itself runs, logs, polls and computes: maism has its own ways. */
	{ "log_* *_log *_log_* *_logging* *dump* *subnet_lst* console* daemon exit_on_fatal "
	  "single_thread *_threads* max_msg_fifo_* max_wire_smps2 max_smps_timeout "
	  "long_transaction_timeout perfmgr* osm_stats_* enable_crashd fsync_* use_ucast_cache "
	  "use_optimized_* scatter_ports port_shifting connect_roots *find_roots* updn_lid_* "
	  "max_cas_on_spine calculate_missing_routes offsweep_* enable_queries_during_routing "
	  "force_heavy_sweep* max_seq_redisc m_key_lookup consolidate_ipv6_snm_req validate_smps "
	  "max_sa_reports_* drop_* load_inform_info_from_sadb *_change_action mepi_cache_enabled "
	  "support_mepi_speeds mlnx_enhanced_link_enable max_topologies_per_sw "
	  "auto_join_hca_wo_topo enable_inc_mc_routing improved_lmc_* sweep_every_hup_signal "
	  "get_mft_tables enable_vl_packing suppress_*",
	  "*", NULL, false },
	{ "*", NULL, "maism has no such setting", false },
};

void opensm_leftover(struct draft *draft, const struct opensm_option *option)
{
	draft_leftover(draft, leftovers, option->name, option->value, option->place);
}
