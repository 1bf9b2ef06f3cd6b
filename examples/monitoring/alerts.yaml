# These assume that the scrape job is called kube-ccm.
groups:
  - name: kube-ccm
    rules:
      - alert: KubeCcmNoLeader
        expr: min(max by (name) (leader_election_master_status{job="kube-ccm"})) == 0 or absent(leader_election_master_status{job="kube-ccm"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica holds the Lease, so load balancers follow neither Services nor Nodes.
      - alert: KubeCcmServicesNotReady
        expr: max(kube_ccm_services_not_ready{job="kube-ccm"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some Services have a False LoadBalancerReady condition, whose message gives the cause.
      - alert: KubeCcmNodeSyncsFailing
        expr: max(nodesync_error_rate{job="kube-ccm"}) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than a tenth of node updates fail, so balancers may point at old nodes.
      - alert: KubeCcmProviderCallStuck
        expr: max(kube_ccm_provider_calls_overdue{job="kube-ccm"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A provider call ignores its deadline. Its Service waits until it returns or the leader restarts.
      - alert: KubeCcmWatchesFailing
        expr: sum(rate(kube_ccm_watch_restarts_total{job="kube-ccm", reason="error"}[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The manager cannot follow the API server. Its log gives the cause.
      - alert: KubeCcmBackendsStale
        expr: max(kube_ccm_services_degraded{job="kube-ccm", reason="StaleBackends"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Some load balancers no longer follow their nodes. The LoadBalancerDegraded condition gives the cause.
      - alert: KubeCcmNoNodes
        expr: max(kube_ccm_services_degraded{job="kube-ccm", reason="NoNodes"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Some load balancers have no nodes. The LoadBalancerDegraded condition says which rule left them out.
      - alert: KubeCcmServicesDegraded
        expr: max by (reason) (kube_ccm_services_degraded{job="kube-ccm", reason!~"StaleBackends|NoNodes"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The provider cannot do all that some Services ask. Their LoadBalancerDegraded condition says what.
      - alert: KubeCcmEditsStuck
        expr: max(kube_ccm_services_readiness{job="kube-ccm", reason="Updating"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Edits of some Services take long. Their LoadBalancerReady condition says what they wait for.
      - alert: KubeCcmOrphanedLoadBalancers
        expr: max(kube_ccm_orphaned_load_balancers{job="kube-ccm"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some load balancers have no Service, and still cost money. The log gives their IDs.
      - alert: KubeCcmOrphanDeletionRefused
        expr: max(kube_ccm_orphan_deletion_refused{job="kube-ccm"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The manager refuses to delete orphaned load balancers. Its log says why.
      - alert: KubeCcmNodesWithoutRoutes
        expr: max(kube_ccm_nodes_without_routes{job="kube-ccm"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Pods on some Nodes cannot be reached. The Event FailedToCreateRoute or the log gives the cause.
      - alert: KubeCcmRouteCallsFailing
        expr: sum(rate(kube_ccm_provider_call_duration_seconds_count{job="kube-ccm", operation=~"list_routes|delete_route", result="error"}[10m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: The routes cannot be listed or deleted, so drift is not mended and old routes stay. The log gives the cause.
      - alert: KubeCcmNodesUninitialized
        expr: max by (cause) (kube_ccm_nodes_uninitialized{job="kube-ccm"}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Some Nodes stay uninitialized, so no pod starts on them. Their Events give the cause.
      - alert: KubeCcmCloudCannotFindNodes
        expr: max(kube_ccm_ready_nodes_not_found{job="kube-ccm"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The cloud cannot find the machines of Ready Nodes. Check its account and region, or label them kube-ccm/unmanaged.
      - alert: KubeCcmHolds
        expr: max by (controller, cause) (kube_ccm_holds{job="kube-ccm"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A controller leaves something as it is, for want of evidence. Events, the log and --dry-run name the way out.
      - alert: KubeCcmNodeDeletionsLimited
        expr: max(kube_ccm_nodes_held{job="kube-ccm", cause="rate_limit"}) > 0 and sum(increase(kube_ccm_node_deletions_total{job="kube-ccm", evidence="not-found"}[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: So many Nodes are being deleted as not found that the limit holds the rest. Check now that their machines are really gone.
