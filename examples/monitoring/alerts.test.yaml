rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: leader_election_master_status{job="kube-ccm",name="main",instance="a"}
        values: 1x20 0x30
      - series: leader_election_master_status{job="kube-ccm",name="main",instance="b"}
        values: 0x51
    alert_rule_test:
      - { alertname: KubeCcmNoLeader, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmNoLeader
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No replica holds the Lease, so load balancers follow neither Services nor Nodes.
  - interval: 1m
    input_series:
      - series: kube_ccm_services_not_ready{job="kube-ccm"}
        values: 0x10 2x40
    alert_rule_test:
      - { alertname: KubeCcmServicesNotReady, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmServicesNotReady
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Some Services have a False LoadBalancerReady condition, whose message gives the cause.
  - interval: 1m
    input_series:
      - series: nodesync_error_rate{job="kube-ccm"}
        values: 0.05x20 0.5x30
    alert_rule_test:
      - { alertname: KubeCcmNodeSyncsFailing, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmNodeSyncsFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: More than a tenth of node updates fail, so balancers may point at old nodes.
  - interval: 1m
    input_series:
      - series: kube_ccm_provider_calls_overdue{job="kube-ccm"}
        values: 0x20 1x30
    alert_rule_test:
      - { alertname: KubeCcmProviderCallStuck, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmProviderCallStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A provider call ignores its deadline. Its Service waits until it returns or the leader restarts.
  - interval: 1m
    input_series:
      - series: kube_ccm_watch_restarts_total{job="kube-ccm",reason="error"}
        values: 0+1x20 32+12x30
    alert_rule_test:
      - { alertname: KubeCcmWatchesFailing, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmWatchesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The manager cannot follow the API server. Its log gives the cause.
  - interval: 1m
    input_series:
      - series: kube_ccm_services_degraded{job="kube-ccm",reason="StaleBackends"}
        values: 0x10 1x40
    alert_rule_test:
      - { alertname: KubeCcmBackendsStale, eval_time: 12m, exp_alerts: [] }
      - alertname: KubeCcmBackendsStale
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Some load balancers no longer follow their nodes. The LoadBalancerDegraded condition gives the cause.
  - interval: 1m
    input_series:
      - series: kube_ccm_services_degraded{job="kube-ccm",reason="NoNodes"}
        values: 0x10 1x40
    alert_rule_test:
      - { alertname: KubeCcmNoNodes, eval_time: 12m, exp_alerts: [] }
      - alertname: KubeCcmNoNodes
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Some load balancers have no nodes. The LoadBalancerDegraded condition says which rule left them out.
  - interval: 1m
    input_series:
      - series: kube_ccm_services_degraded{job="kube-ccm",reason="UnknownAnnotation"}
        values: 0x10 1x40
    alert_rule_test:
      - { alertname: KubeCcmServicesDegraded, eval_time: 12m, exp_alerts: [] }
      - alertname: KubeCcmServicesDegraded
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, reason: UnknownAnnotation }
            exp_annotations:
              summary: The provider cannot do all that some Services ask. Their LoadBalancerDegraded condition says what.
  - interval: 1m
    input_series:
      - series: kube_ccm_services_readiness{job="kube-ccm",reason="Updating"}
        values: 0x10 1x40
    alert_rule_test:
      - { alertname: KubeCcmEditsStuck, eval_time: 12m, exp_alerts: [] }
      - alertname: KubeCcmEditsStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Edits of some Services take long. Their LoadBalancerReady condition says what they wait for.
  - interval: 1m
    input_series:
      - series: kube_ccm_orphaned_load_balancers{job="kube-ccm"}
        values: 0x10 1x40
    alert_rule_test:
      - { alertname: KubeCcmOrphanedLoadBalancers, eval_time: 12m, exp_alerts: [] }
      - alertname: KubeCcmOrphanedLoadBalancers
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Some load balancers have no Service, and still cost money. The log gives their IDs.
  - interval: 1m
    input_series:
      - series: kube_ccm_orphan_deletion_refused{job="kube-ccm"}
        values: 0x10 1x40
    alert_rule_test:
      - { alertname: KubeCcmOrphanDeletionRefused, eval_time: 12m, exp_alerts: [] }
      - alertname: KubeCcmOrphanDeletionRefused
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The manager refuses to delete orphaned load balancers. Its log says why.
  - interval: 1m
    input_series:
      - series: kube_ccm_nodes_without_routes{job="kube-ccm"}
        values: 0x10 1x45
    alert_rule_test:
      - { alertname: KubeCcmNodesWithoutRoutes, eval_time: 22m, exp_alerts: [] }
      - alertname: KubeCcmNodesWithoutRoutes
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Pods on some Nodes cannot be reached. The Event FailedToCreateRoute or the log gives the cause.
  - interval: 1m
    input_series:
      - series: kube_ccm_provider_call_duration_seconds_count{job="kube-ccm",operation="list_routes",result="error"}
        values: 0 1x20 1+0.2x35
    alert_rule_test:
      - { alertname: KubeCcmRouteCallsFailing, eval_time: 22m, exp_alerts: [] }
      - alertname: KubeCcmRouteCallsFailing
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The routes cannot be listed or deleted, so drift is not mended and old routes stay. The log gives the cause.
  - interval: 1m
    input_series:
      - series: kube_ccm_nodes_uninitialized{job="kube-ccm",cause="not_found"}
        values: 2x6 0x8 1x30
    alert_rule_test:
      - { alertname: KubeCcmNodesUninitialized, eval_time: 6m, exp_alerts: [] }
      - { alertname: KubeCcmNodesUninitialized, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmNodesUninitialized
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, cause: not_found }
            exp_annotations:
              summary: Some Nodes stay uninitialized, so no pod starts on them. Their Events give the cause.
  - interval: 1m
    input_series:
      - series: kube_ccm_ready_nodes_not_found{job="kube-ccm"}
        values: 2x6 0x8 1x30
    alert_rule_test:
      - { alertname: KubeCcmCloudCannotFindNodes, eval_time: 6m, exp_alerts: [] }
      - { alertname: KubeCcmCloudCannotFindNodes, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmCloudCannotFindNodes
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The cloud cannot find the machines of Ready Nodes. Check its account and region, or label them kube-ccm/unmanaged.
  - interval: 1m
    input_series:
      - series: kube_ccm_holds{job="kube-ccm",controller="node-route-controller",cause="cloud_blind"}
        values: 2x6 0x8 1x30
    alert_rule_test:
      - { alertname: KubeCcmHolds, eval_time: 6m, exp_alerts: [] }
      - { alertname: KubeCcmHolds, eval_time: 20m, exp_alerts: [] }
      - alertname: KubeCcmHolds
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, controller: node-route-controller, cause: cloud_blind }
            exp_annotations:
              summary: A controller leaves something as it is, for want of evidence. Events, the log and --dry-run name the way out.
  - interval: 1m
    input_series:
      - series: kube_ccm_nodes_held{job="kube-ccm",cause="rate_limit"}
        values: 0x10 7x30
      - series: kube_ccm_node_deletions_total{job="kube-ccm",evidence="not-found"}
        values: 0x4 1x5 6x30
    alert_rule_test:
      - { alertname: KubeCcmNodeDeletionsLimited, eval_time: 8m, exp_alerts: [] }
      - alertname: KubeCcmNodeDeletionsLimited
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: So many Nodes are being deleted as not found that the limit holds the rest. Check now that their machines are really gone.
      - { alertname: KubeCcmNodeDeletionsLimited, eval_time: 30m, exp_alerts: [] }
